use std::path::PathBuf;

use anyhow::Result;

use super::context::{Context, workers};
use super::score::ScoreReport;
use super::train::DeviceFlag;
use crate::console::{count, note};
use crate::dataset::Dataset;
use crate::procedure::Split;
use crate::run::Predictor;
use crate::source::{self, ReadOptions};

/// Score a run on a dataset, or on a file of procedures in true order
#[derive(clap::Args)]
#[command(after_help = "Examples:
  hvo eval vota
  hvo eval pairwise --input mine.jsonl")]
pub struct Args {
    /// A run's name or path
    run: PathBuf,
    /// A dataset's name or path [default: the run's own]
    #[arg(long, value_name = "D")]
    dataset: Option<PathBuf>,
    /// The split to score [default: test]
    #[arg(long, value_name = "SPLIT")]
    on: Option<Split>,
    /// Score the records of this file: all of them, or with --on those given that split
    #[arg(long, value_name = "FILE", conflicts_with = "dataset")]
    input: Option<PathBuf>,
    #[command(flatten)]
    device: DeviceFlag,
}

#[derive(serde::Serialize)]
struct Report<'a> {
    #[serde(flatten)]
    scores: ScoreReport<'a>,
    seen_in_training: usize,
}

impl Args {
    pub fn run(self, context: Context) -> Result<()> {
        let (predictor, split) =
            (Predictor::open(&context.workspace, &self.run, self.device.choice)?, self.on.unwrap_or(Split::Test));
        let (evaluation, unscored, title) = if let Some(file) = &self.input {
            let mut procedures = source::read_whole(file, &ReadOptions::default())?;
            procedures.retain(|procedure| self.on.is_none() || procedure.split == self.on);
            let (evaluation, unscored) = predictor.evaluate_procedures(procedures, workers(None))?;
            (evaluation, unscored, file.display().to_string())
        } else {
            let wanted = self.dataset.clone().map_or_else(|| predictor.own_dataset(), Ok)?;
            let dataset = Dataset::open(&Dataset::locate(&context.workspace, &wanted)?)?;
            if self.dataset.is_none() && dataset.manifest.stats.fingerprint != predictor.trained_on() {
                note!(
                    "warning: {} has been rebuilt since this run was trained on {}.",
                    wanted.display(),
                    predictor.trained_on().short()
                );
            }
            let evaluation = predictor.evaluate(&dataset, split, &context.workspace.cache)?;
            (evaluation, 0, format!("the {split} split of {}", dataset.manifest.name))
        };
        if evaluation.seen_in_training > 0 && split != Split::Train {
            note!(
                "warning: the run was trained on the groups of {}, so these scores are too high.",
                count(evaluation.seen_in_training, "scored procedure")
            );
        }
        let scores = ScoreReport { fingerprint: evaluation.fingerprint, scores: &evaluation.scores, unscored };
        let report = Report { scores, seen_in_training: evaluation.seen_in_training };
        context.out.result(&report, || report.scores.describe(&format!("{} on {title}", self.run.display())))
    }
}
