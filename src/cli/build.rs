use std::num::NonZeroUsize;

use anyhow::{Result, ensure};

use super::context::{Context, block_on, workers};
use super::stats::Report;
use crate::build::{Options, Spool, build, lock};
use crate::console::{count, note};
use crate::curate::{DatasetKind, Ratio, Reason, Requirement};
use crate::dataset::Manifest;
use crate::digest::Digest;
use crate::files::Lock;
use crate::pipeline::Settings;
use crate::release::Release;
use crate::stamps::{self, Stamp};
use crate::store::Store;
use crate::workspace::Workspace;

/// Sample frames, curate, split, and write the pipeline's datasets
#[derive(clap::Args)]
#[command(after_help = "Examples:
  hvo build --split 8:1:1
  hvo build --require image      (for steps with pictures and no clips)")]
pub struct Args {
    /// Shares of train, validation and test [default: 8:1:1]
    #[arg(long, value_name = "A:B:C")]
    split: Option<Ratio>,
    /// The seed of the split [default: 0]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(i64).range(0..))]
    seed: Option<i64>,
    /// What every step must have, in every dataset
    #[arg(long, value_name = "MEDIUM")]
    require: Option<Requirement>,
    /// A table of title or URL, and split, such as a published split
    #[arg(long, value_name = "FILE")]
    split_table: Option<String>,
    /// Split by the given groups alone, without looking for copies and translations
    #[arg(long)]
    groups_only: bool,
    /// Also store each step's clip as a playable MP4
    #[arg(long)]
    mp4: bool,
    /// Forget where groups were put before, and split afresh
    #[arg(long)]
    resplit: bool,
    /// Worker processes [default: one for each core]
    #[arg(long, value_name = "N")]
    jobs: Option<NonZeroUsize>,
}

impl Args {
    pub fn run(self, mut context: Context) -> Result<()> {
        context.set("split.ratio", self.split.map(String::from))?;
        context.set("split.seed", self.seed)?;
        context.set("split.table", self.split_table)?;
        context.set("split.duplicates", self.groups_only.then_some(false))?;
        context.set("media.mp4", self.mp4.then_some(true))?;
        context.require(self.require)?;
        let (workspace, settings) = (&context.workspace, &context.settings);
        let (spool, inputs, _lock) = block_on(procedures_of(workspace, settings))?;
        let manifests =
            build(spool, workspace, settings, &Options { workers: workers(self.jobs), resplit: self.resplit })?;

        let mut report = Report::of(&manifests);
        for manifest in &manifests {
            if let Some(release) = Release::imported(workspace, &manifest.name)? {
                let comparison = release.compare(manifest, &workspace.datasets.join(&manifest.name))?;
                report.releases.insert(&manifest.name, comparison);
            }
        }
        context.out.result(&report, || report.describe())?;
        let (filled, empty): (Vec<&Manifest>, _) = manifests.iter().partition(|manifest| manifest.stats.kept() > 0);
        empty.into_iter().for_each(explain_emptiness);
        let best = filled.iter().min_by_key(|manifest| manifest.stats.kind == DatasetKind::Pairs);
        let Some(Manifest { name, stats, .. }) = best else { anyhow::bail!("every dataset is empty") };
        Stamp::of_build(workspace, settings, inputs).put()?;
        let (model, usual) =
            if stats.kind == DatasetKind::Pairs { ("pairwise", "pairwise") } else { ("vota", "wikihvo") };
        let dataset = if name == usual { String::new() } else { format!(" --dataset {name}") };
        context.suggest(&format!("train {model}{dataset}"));
        Ok(())
    }
}

/// All that a build reads of the store, the hash of its inputs, and the right to write the datasets.
pub async fn procedures_of(workspace: &Workspace, settings: &Settings) -> Result<(Spool, Digest, Lock)> {
    let mut store = Store::read(workspace).await?;
    let stored: Vec<String> = store.collections().await?.into_iter().map(|(name, _)| name).collect();
    let is_rebuilding = !Release::pipelines(&workspace.root).is_empty();
    ensure!(is_rebuilding || !stored.is_empty(), "the store has no procedures: start with `hvo crawl` or `hvo import`");
    for (name, dataset) in settings.datasets.iter().filter(|(_, dataset)| dataset.enabled) {
        for collection in &dataset.collections {
            ensure!(
                stored.contains(collection),
                "dataset.{name} names the collection {collection}, but the store has {}",
                stored.join(", ")
            );
        }
    }
    let (lock, inputs) = (lock(workspace)?, stamps::inputs_of_build(&mut store, workspace, settings).await?);
    Ok((Spool::of_store(&mut store, workspace).await?, inputs, lock))
}

fn explain_emptiness(manifest: &Manifest) {
    let Some((reason, &procedures)) = manifest.stats.rejected.iter().max_by_key(|(_, procedures)| **procedures) else {
        return;
    };
    let remedy = match reason {
        Reason::MissingVideo => {
            "It requires a clip for every step; `--require image` and `--require text` ask for less."
        }
        Reason::MissingImage => "It requires a picture or a clip for every step; `--require text` asks for less.",
        Reason::MissingText => "For steps without text, set its filters.require_text to false.",
        Reason::UnavailableMedia => {
            "`hvo crawl` downloads remote media, and `hvo import --media DIR` finds local ones."
        }
        _ => "`hvo stats --rejected` gives the details.",
    };
    note!("{} is empty: {} rejected as {reason}. {remedy}", manifest.name, count(procedures, "procedure"));
}
