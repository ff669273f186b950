use std::path::PathBuf;

use anyhow::Result;
use serde_json::json;

use super::context::{Context, workers};
use super::eval::Runs;
use super::import::ReadFlags;
use crate::procedure::{Procedure, Step, tidy};
use crate::source;

/// Characters of a step's text that are shown.
const SHOWN_CHARS: usize = 100;

/// Put your own shuffled steps in order
#[derive(clap::Args)]
#[command(after_help = "Examples:
  hvo order vota shuffled.jsonl
  hvo order vota steps.txt       (a step to a line, for a run that reads only text)")]
pub struct Args {
    #[command(flatten)]
    runs: Runs,
    /// Records, or a text file with a step to a line; - is such text on standard input
    #[arg(required = true, value_name = "INPUT")]
    inputs: Vec<PathBuf>,
    #[command(flatten)]
    reading: ReadFlags,
}

impl Args {
    pub fn run(self, context: Context) -> Result<()> {
        let options = self.reading.options();
        let procedures =
            self.inputs.iter().map(|input| source::read_whole(input, &options)).collect::<Result<Vec<_>>>()?.concat();
        let orders = self.runs.open(&context)?.order(&procedures, workers(None))?;

        let results: Vec<_> = procedures
            .iter()
            .zip(&orders)
            .map(|(procedure, order)| json!({"id": procedure.id, "order": order}))
            .collect();
        context.out.result(&json!({"procedures": results}), || {
            procedures
                .iter()
                .zip(&orders)
                .map(|(procedure, order)| describe(procedure, order))
                .collect::<Vec<_>>()
                .join("\n")
        })
    }
}

fn describe(procedure: &Procedure, order: &[usize]) -> String {
    let line = |(place, &given): (usize, &usize)| {
        format!("{place:>4}. {}  (given as {})\n", label(&procedure.steps[given]), given + 1)
    };
    let title = if procedure.title.is_empty() { &procedure.id } else { &procedure.title };
    format!("{title}\n{}", (1..).zip(order).map(line).collect::<String>())
}

fn label(step: &Step) -> String {
    let file_name = step.media().next().and_then(|url| url.path_segments()?.next_back()).unwrap_or_default();
    let text =
        tidy([&step.headline, &step.text, file_name].into_iter().find(|text| !text.is_empty()).unwrap_or_default());
    match text.char_indices().nth(SHOWN_CHARS) {
        Some((cut, _)) => format!("{}…", &text[..cut]),
        None => text,
    }
}
