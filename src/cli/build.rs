use std::num::NonZeroUsize;

use anyhow::Result;
use hvo_data::build::{Options, build_store};
use hvo_data::curate::{Ratio, Requirement};
use hvo_media::workers;
use hvo_model::methods::{Category, Entry};
use hvo_run::settings::usual_dataset;

use super::context::Context;

/// Sample frames, curate, split, and write the pipeline's datasets
#[derive(clap::Args)]
#[command(after_help = "Examples:
  hvo build --split 8:1:1
  hvo build --require image      (for steps with images and no clips)")]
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
    /// Split by the given groups alone, without looking for duplicates and translations
    #[arg(long)]
    groups_only: bool,
    /// Keep training procedures that duplicate a given validation or test one
    #[arg(long)]
    keep_leaks: bool,
    /// Replace a dataset even if the new one has lost files, or most of its procedures
    #[arg(long)]
    allow_fewer: bool,
    /// Also store each step's clip as a playable MP4
    #[arg(long)]
    mp4: bool,
    /// Discard the stored split, and assign all groups again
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
        context.set("split.keep_leaks", self.keep_leaks.then_some(true))?;
        context.set("media.mp4", self.mp4.then_some(true))?;
        context.require(self.require)?;
        let options = Options { workers: workers(self.jobs), resplit: self.resplit, allows_fewer: self.allow_fewer };
        let built = build_store(&context.workspace, context.settings.data(), &options)?;
        context.out.show(&built)?;
        let name = built.first_nonempty()?;
        if let Some(method) = Entry::first_of(Category::Own) {
            let dataset =
                if name == usual_dataset(method.dataset) { String::new() } else { format!(" --dataset {name}") };
            context.suggest(&format!("train {}{dataset}", method.name));
        }
        Ok(())
    }
}
