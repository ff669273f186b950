//! Builds datasets from procedures: it samples their media, filters them, splits them and writes the shards.

mod empty_splits;
mod inputs;
mod marks;
mod outcome;
mod selection;
mod settings;
mod share;
mod shrinkage;
mod snapshot;
mod splitting;
mod spool;
mod temporary;
mod ties;

use std::path::Path;

use anyhow::{Result, ensure};
use hvo_core::console::{Progress, note};
use hvo_core::workspace::Workspace;
use hvo_core::workspace::files::{Lock, free_space, remove_folder};
use hvo_media::Cache;
use indicatif::HumanBytes;

use self::inputs::{BuildInputs, Coverage};
pub use self::outcome::Built;
use self::selection::Selection;
pub use self::settings::DataSettings;
pub use self::share::{SampledShare, sample_share};
pub use self::snapshot::{Snapshot, hash_inputs, stamp};
use self::splitting::Splitter;
use self::spool::Item;
pub use self::spool::{Share, Spool};
pub use self::temporary::TempDataset;
use crate::curate::Kept;
use crate::dataset::{BuildSettings, Manifest, PARTIAL, ensure_replaceable, publish};
use crate::release::Release;

#[derive(Default)]
pub struct Options {
    pub workers: usize,
    /// Forgets the stored split of this seed and ratio.
    pub resplit: bool,
    /// Lets a dataset be replaced by a much smaller one.
    pub allows_fewer: bool,
}

/// Takes the lock that keeps other builds from writing the datasets and the stored splits.
pub fn lock(workspace: &Workspace) -> Result<Lock> {
    Lock::take(&workspace.datasets.join(".lock"), &format!("the datasets in {}", workspace.datasets.display()))
}

pub fn build_store(workspace: &Workspace, settings: DataSettings, options: &Options) -> Result<Built> {
    build(Snapshot::take(workspace, settings)?, workspace, settings, options)
}

pub fn build(snapshot: Snapshot, workspace: &Workspace, settings: DataSettings, options: &Options) -> Result<Built> {
    let manifests = write_datasets(snapshot.spool, workspace, settings, options)?;
    if manifests.iter().any(|manifest| manifest.stats.kept() > 0) {
        stamp(workspace, settings, snapshot.inputs).put()?;
    }
    Built::of(&manifests, workspace)
}

fn write_datasets(
    spool: Spool,
    workspace: &Workspace,
    settings: DataSettings,
    options: &Options,
) -> Result<Vec<Manifest>> {
    let (names, configured): (Vec<_>, Vec<_>) = settings.datasets.iter().filter(|(_, dataset)| dataset.enabled).unzip();
    ensure!(!names.is_empty(), "the pipeline has no enabled dataset");
    let mut splitter = Splitter::new(settings.split)?;
    let mut inputs = BuildInputs::new(spool, Cache::new(&workspace.cache, settings.media));
    let mut datasets = Vec::new();
    for (name, configured) in names.iter().zip(configured) {
        if datasets.push_mut(inputs.settings_for(configured)?) != configured {
            note!("{name}: no step has any text, so it is built without text.");
        }
    }
    let datasets: Vec<_> = datasets.iter().collect();
    let coverages = inputs.sample(&datasets, options.workers)?;

    let mut selections = Vec::new();
    for ((name, dataset), Coverage { every, any }) in names.into_iter().zip(datasets.iter().copied()).zip(coverages) {
        let release = Release::imported(workspace, name)?;
        let (contents, partial) = match release.as_ref().map(|release| &release.recipe) {
            Some(released) => (every.within(released.contents), any.within(released.partial)),
            None => (every, any.without(every)),
        };
        if !partial.is_nothing() && release.is_none() {
            note!(
                "{name}: only some kept steps have {partial}, which most models then pass over; --require asks for all."
            );
        }
        let dataset = dataset.clone();
        let media = settings.media.clone();
        let split = settings.split.clone();
        let selection =
            selections.push_mut(Selection::new(name, BuildSettings { contents, partial, dataset, media, split }));
        selection.listed = release.map(Release::by_id);
        splitter.released.extend(selection.listed.iter().flatten().map(|(id, link)| (id.clone(), link.split)));
    }
    let mut collections = Vec::new();
    choose(&inputs, &mut selections, |number, item, kept| {
        if !collections.contains(&item.collection) {
            collections.push(item.collection.clone());
        }
        splitter.add(number, item, kept);
    })?;
    for selection in &selections {
        let target = workspace.datasets.join(&selection.name);
        ensure_replaceable(&target)?;
        if let Some(earlier) = Manifest::read(&target).ok().filter(|_| !options.allows_fewer) {
            shrinkage::ensure_no_shrinkage(&earlier, &selection.recipe, &selection.size(), &collections)?;
        }
    }
    ensure_room(&workspace.datasets, selections.iter().map(Selection::bytes).sum())?;
    let names: Vec<&str> = selections.iter().map(|selection| &*selection.name).collect();
    let splitting = splitter.assign(workspace, &inputs, &names, &datasets, options.resplit)?;
    splitting.store(workspace, settings.split)?;

    let write = |selection: &Selection| {
        let partial = workspace.datasets.join(PARTIAL);
        remove_folder(&partial)?;
        let written = selection.write(&inputs, &partial, &splitting.placed);
        let manifest = written.inspect_err(|_| drop(remove_folder(&partial)))?;
        publish(&partial, &workspace.datasets.join(&selection.name))?;
        Ok(manifest)
    };
    selections.iter().map(write).collect()
}

/// Runs every dataset's filters on every item, and passes `on_item` what each dataset keeps of it.
fn choose(
    inputs: &BuildInputs,
    selections: &mut [Selection],
    mut on_item: impl FnMut(usize, &Item, Vec<Option<Kept>>),
) -> Result<()> {
    let progress = Progress::new("curating", inputs.spool.count());
    for number in 0..inputs.spool.count() {
        let item = inputs.spool.get(number)?;
        let kept = selections.iter_mut().map(|selection| selection.consider(inputs, number, &item));
        on_item(number, &item, kept.collect::<Result<_>>()?);
        progress.advance(1);
    }
    Ok(())
}

fn ensure_room(folder: &Path, needed: u64) -> Result<()> {
    let free = free_space(folder)?;
    ensure!(
        needed <= free,
        "this needs about {} in {}, where {} is free. Free some space, or move the folder with the settings in [folders]",
        HumanBytes(needed),
        folder.display(),
        HumanBytes(free)
    );
    Ok(())
}
