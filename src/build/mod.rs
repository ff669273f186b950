//! From procedures to datasets: sample the media, curate, split, and write.

mod material;
mod scratch;
mod selection;
mod spool;

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use indicatif::HumanBytes;

use self::material::Material;
pub use self::scratch::Scratch;
use self::selection::Selection;
pub use self::spool::Spool;
use crate::console::{Progress, count, note};
use crate::curate::split::{Assignment, Member, StoredSplit};
use crate::dataset::{MANIFEST, Manifest, Recipe, publish};
use crate::files::{Lock, remove_folder};
use crate::media::Cache;
use crate::pipeline::Settings;
use crate::procedure::Split;
use crate::workspace::Workspace;

pub struct Options {
    pub workers: usize,
    /// Forgets the stored split of this seed and ratio.
    pub resplit: bool,
}

/// A procedure that at least one dataset keeps.
struct Candidate {
    item: usize,
    group: String,
    given: Option<Split>,
    kept_by: Vec<bool>,
}

/// Keeps other builds out of the datasets and the stored splits.
pub fn lock(workspace: &Workspace) -> Result<Lock> {
    Lock::take(&workspace.datasets.join(".lock"), &format!("the datasets in {}", workspace.datasets.display()))
}

/// Builds every enabled dataset of the pipeline. The caller holds [`lock`].
pub fn build(spool: Spool, workspace: &Workspace, settings: &Settings, options: &Options) -> Result<Vec<Manifest>> {
    let (names, datasets): (Vec<_>, Vec<_>) = settings.datasets.iter().filter(|(_, dataset)| dataset.enabled).unzip();
    ensure!(!names.is_empty(), "the pipeline has no enabled dataset");
    let mut material = Material::new(spool, Cache::new(&workspace.cache, &settings.media));
    let contents = material.sample(&datasets, options.workers)?;

    let select = |((name, dataset), contents): ((&&String, &&crate::curate::DatasetSettings), _)| {
        let (dataset, media, split) = ((*dataset).clone(), settings.media.clone(), settings.split.clone());
        Selection::new(name, Recipe { contents, dataset, media, split })
    };
    let mut selections: Vec<Selection> = names.iter().zip(&datasets).zip(contents).map(select).collect();
    let candidates = choose(&material, &mut selections)?;
    ensure_room(&workspace.datasets, selections.iter().map(Selection::bytes).sum())?;
    let splits = split(&candidates, workspace, settings, options.resplit)?;

    let write = |selection: &Selection| {
        let (target, partial) = (workspace.datasets.join(&selection.name), workspace.datasets.join(".partial"));
        let is_foreign =
            target.read_dir().is_ok_and(|mut entries| entries.next().is_some()) && !target.join(MANIFEST).exists();
        ensure!(!is_foreign, "{} is not a dataset, and hvo will not replace it: move it away", target.display());
        remove_folder(&partial)?;
        let manifest = selection
            .write(&material, &partial, |item| splits[&item])
            .inspect_err(|_| drop(remove_folder(&partial)))?;
        if selection.is_empty() && Manifest::read(&target).is_ok_and(|earlier| earlier.stats.kept() > 0) {
            note!("{} came out empty, so the dataset from the earlier build stays as it was.", selection.name);
            remove_folder(&partial)?;
        } else {
            publish(&partial, &target)?;
        }
        Ok(manifest)
    };
    selections.iter().map(write).collect()
}

fn choose(material: &Material, selections: &mut [Selection]) -> Result<Vec<Candidate>> {
    let (mut candidates, progress) = (Vec::new(), Progress::new("curating", material.spool.count()));
    for number in 0..material.spool.count() {
        let item = material.spool.get(number)?;
        let kept_by: Vec<bool> =
            selections.iter_mut().map(|selection| selection.consider(material, number, &item).is_some()).collect();
        if kept_by.contains(&true) {
            candidates.push(Candidate {
                item: number,
                group: item.procedure.group,
                given: item.procedure.split,
                kept_by,
            });
        }
        progress.advance(1);
    }
    Ok(candidates)
}

/// The split of each candidate, by its place in the spool.
fn split(
    candidates: &[Candidate],
    workspace: &Workspace,
    settings: &Settings,
    resplit: bool,
) -> Result<HashMap<usize, Split>> {
    let members: Vec<Member> = candidates
        .iter()
        .map(|one| Member { group: &one.group, given: one.given, kept_by: one.kept_by.clone() })
        .collect();
    let mut groups: BTreeMap<&str, Vec<usize>> = BTreeMap::new();
    members.iter().enumerate().for_each(|(at, member)| groups.entry(member.group).or_default().push(at));
    let families: Vec<Vec<usize>> = groups.into_values().collect();

    let path = StoredSplit::path(&workspace.splits(), &settings.split);
    let mut stored = if resplit { StoredSplit::default() } else { StoredSplit::read(&path)? };
    let Assignment { splits, moved, leaks } =
        stored.assign(&members, &families, settings.split.ratio, settings.split.seed);
    stored.write(&path)?;
    if !moved.is_empty() {
        note!("{} moved to another split.", count(moved.len(), "group"));
    }
    if !leaks.is_empty() {
        note!("The given splits leak in {}.", count(leaks.len(), "group"));
    }
    Ok(candidates.iter().map(|candidate| candidate.item).zip(splits).collect())
}

fn ensure_room(folder: &Path, needed: u64) -> Result<()> {
    let disk =
        rustix::fs::statvfs(folder).with_context(|| format!("cannot tell the free space in {}", folder.display()))?;
    let free = disk.f_bavail.saturating_mul(disk.f_frsize);
    ensure!(
        needed <= free,
        "this needs about {} in {}, where {} is free. Free some space, or move the folder with the settings in [folders]",
        HumanBytes(needed),
        folder.display(),
        HumanBytes(free)
    );
    Ok(())
}
