use std::path::PathBuf;

use anyhow::{Result, ensure};
use hvo_core::console::scores::{score_tables, subset_table};
use hvo_core::console::{count, note};
use hvo_core::ordering::{Scores, SubsetScores};
use hvo_core::workspace::digest::Digest;
use hvo_source::predictions;
use serde::Serialize;

use super::context::Context;

/// Score predictions from any program
#[derive(clap::Args)]
#[command(after_help = r#"Examples:
  hvo score predictions.jsonl
  hvo score new.jsonl --against old.jsonl

Each line lists step ids, as strings or integers. Other valid orders are optional:
  {"predicted": ["b", "a", "c"], "truth": ["a", "b", "c"], "alternatives": [["b", "a", "c"]]}"#)]
pub struct Args {
    /// JSON Lines, or - for standard input
    file: PathBuf,
    /// Other predictions for the same procedures: also gives the paired difference from them
    #[arg(long, value_name = "FILE")]
    against: Option<PathBuf>,
}

#[derive(Serialize)]
struct Report<'a> {
    #[serde(flatten)]
    scores: ScoreReport<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    difference: Option<SubsetScores>,
}

/// The JSON of `score` and `eval`.
#[derive(Serialize)]
pub struct ScoreReport<'a> {
    pub fingerprint: Digest,
    #[serde(flatten)]
    pub scores: &'a Scores,
    /// The number of input procedures that were not scored.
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
        let difference = |other: &PathBuf| {
            let theirs = predictions::read(other)?;
            ensure!(theirs.fingerprint == fingerprint, "{} is of another test set: its truths differ", other.display());
            Ok(SubsetScores::paired_difference(outcomes.iter().zip(&theirs.outcomes)))
        };
        let difference = self.against.as_ref().map(difference).transpose()?;
        let report =
            Report { scores: ScoreReport { fingerprint, scores: &Scores::of(&outcomes), unscored }, difference };
        context.out.result(&report, || {
            let method = "A difference's interval inverts a sign-flip test over groups.";
            let table = |all| format!("\n{}\n{method}\n", subset_table([("difference", all)]));
            let difference = report.difference.iter().map(table);
            report.scores.describe(&self.file.display().to_string()) + &difference.collect::<String>()
        })
    }
}
