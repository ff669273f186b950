use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::Result;
use hvo_model::ordering::Prediction;
use itertools::Itertools;
use serde::Serialize;
use serde_json::json;

use super::eval::Runs;
use super::own_steps::{Inputs, label};
use crate::cli::context::{Context, WrongUsage};
use crate::console::table;
use crate::infer::Target;
use crate::media::workers;
use crate::procedure::Procedure;

/// Put your own shuffled steps in order
#[derive(clap::Args)]
#[command(after_help = "Examples:
  hvo order vota steps.txt --top 3
  hvo order vota clips/ --out sheet.jpg
  hvo order vota shuffled.jsonl --out ordered.jsonl")]
pub struct Args {
    #[command(flatten)]
    runs: Runs,
    #[command(flatten)]
    inputs: Inputs,
    /// Show the K best orders
    #[arg(long, value_name = "K", default_value_t = 1, value_parser = clap::value_parser!(u8).range(1..=100))]
    top: u8,
    /// Write the steps in order: records (.jsonl), a step to a line (.txt), or a contact sheet (.jpg or .png)
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
}

#[derive(Serialize)]
struct Ordered<'a> {
    id: &'a str,
    order: &'a [usize],
    confidence: Vec<f64>,
    /// Starts with the order itself.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    top: Vec<Candidate<'a>>,
}

#[derive(Serialize)]
struct Candidate<'a> {
    order: &'a [usize],
    /// Its probability over the best order's.
    relative: f64,
}

impl Args {
    pub fn run(self, context: Context) -> Result<()> {
        let procedures = self.inputs.read()?;
        let top = usize::from(self.top);
        let target =
            self.out.map(|file| Target::new(file, &self.inputs.paths, &procedures)).transpose().map_err(WrongUsage)?;
        let ensemble = self.runs.open(&context, NonZeroUsize::try_from(top)?)?;
        let predictions = ensemble.predict(&procedures, workers(None))?;
        if let Some(target) = target {
            target.write(procedures.iter().zip(predictions.iter().map(|prediction| &prediction.order)))?;
        }
        let results: Vec<_> =
            procedures.iter().zip(&predictions).map(|(one, best)| Ordered::of(one, best, top)).collect();
        context.out.result(&json!({"procedures": results}), || {
            results.iter().zip(&procedures).map(|(result, one)| result.describe(one)).join("\n")
        })
    }
}

impl<'a> Ordered<'a> {
    fn of(procedure: &'a Procedure, best: &'a Prediction, top: usize) -> Self {
        let others = best.runners_up.iter().map(|other| (&other.order, other.score));
        let candidates = [(&best.order, best.score)].into_iter().chain(others).take(if top > 1 { top } else { 0 });
        let top = candidates
            .map(|(order, score)| Candidate { order: order.positions(), relative: (score - best.score).exp() });
        Self { id: &procedure.id, order: best.order.positions(), confidence: best.confidence(), top: top.collect() }
    }

    fn describe(&self, procedure: &Procedure) -> String {
        let line = |(place, &given): (usize, &usize)| {
            let sure = self.confidence.get(place).map(|sure| format!("; {:.0}% before the next", 100.0 * sure));
            let label = label(&procedure.steps[given]);
            format!("{:>4}. {label}  (given as {}{})\n", place + 1, given + 1, sure.unwrap_or_default())
        };
        let mut text = format!("{}\n{}", procedure.name(), self.order.iter().enumerate().map(line).collect::<String>());
        if self.top.len() > 1 {
            let row = |candidate: &Candidate| {
                let given: Vec<String> = candidate.order.iter().map(|given| (given + 1).to_string()).collect();
                [given.join(" "), format!("{:.2}", candidate.relative)]
            };
            let header = ["Best orders, by the given numbers", "Likelihood, beside the best"].map(String::from);
            text += &format!("\n{}", table(1, [header].into_iter().chain(self.top.iter().map(row))));
        }
        text
    }
}
