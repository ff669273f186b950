use std::path::PathBuf;

use anyhow::Result;
use hvo_model::ordering::Scores;
use serde::Serialize;

use super::context::Context;
use super::output::score_tables;
use crate::console::{count, note};
use crate::digest::Digest;
use crate::source::predictions;

/// Score anyone's predictions
#[derive(clap::Args)]
#[command(after_help = r#"Example:
  hvo score predictions.jsonl

Each line lists step ids, as strings or integers. Other valid orders are optional:
  {"predicted": ["b", "a", "c"], "truth": ["a", "b", "c"], "alternatives": [["b", "a", "c"]]}"#)]
pub struct Args {
    /// JSON Lines, or - for standard input
    file: PathBuf,
}

/// The JSON of `score` and `eval`.
#[derive(Serialize)]
pub struct ScoreReport<'a> {
    pub fingerprint: Digest,
    #[serde(flatten)]
    pub scores: &'a Scores,
    /// Procedures of the input that are in no score.
    pub unscored: usize,
}

impl ScoreReport<'_> {
    pub fn describe(&self, title: &str) -> String {
        format!("{title}, fingerprint {}\n\n{}", self.fingerprint.short(), score_tables(self.scores))
    }
}

impl Args {
    pub fn run(self, context: Context) -> Result<()> {
        let predictions::Predictions { outcomes, fingerprint, unscored } = predictions::read(&self.file)?;
        if unscored > 0 {
            note!("Left out {} of one step, which has no order.", count(unscored, "procedure"));
        }
        let report = ScoreReport { fingerprint, scores: &Scores::of(&outcomes), unscored };
        context.out.result(&report, || report.describe(&self.file.display().to_string()))
    }
}
