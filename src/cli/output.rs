//! Everything that hvo writes to stdout: JSON, or text for people.

use std::io::{self, Write};

use anyhow::{Context, Result};
use comfy_table::{CellAlignment, Table, presets};
use hvo_model::ordering::{PairScores, Scores, SubsetScores};
use serde::Serialize;

use crate::console::printable;

/// The reader has what it wanted, as `head` does. It is no failure.
#[derive(Debug, thiserror::Error)]
#[error("the pipe was closed")]
pub struct ClosedPipe;

pub struct Output {
    pub is_json: bool,
}

impl Output {
    /// Prints `value` under `--json`, and otherwise what `text` gives.
    pub fn result(&self, value: &impl Serialize, text: impl FnOnce() -> String) -> Result<()> {
        write_line(&if self.is_json { serde_json::to_string_pretty(value)? } else { printable(text().trim_end()) })
    }

    /// Prints one line of JSON Lines.
    pub fn record(&self, value: &impl Serialize) -> Result<()> {
        write_line(&serde_json::to_string(value)?)
    }
}

fn write_line(line: &str) -> Result<()> {
    match writeln!(io::stdout(), "{line}") {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Err(ClosedPipe.into()),
        written => written.context("cannot write the output"),
    }
}

/// Aligned columns: the first `text_columns` to the left, and the numbers after them to the right.
pub fn table<Row: IntoIterator<Item = impl ToString>>(
    text_columns: usize,
    rows: impl IntoIterator<Item = Row>,
) -> String {
    let mut table = Table::new();
    table.load_style(presets::NOTHING);
    table.add_rows(rows.into_iter().map(|row| row.into_iter().map(|cell| cell.to_string()).collect::<Vec<_>>()));
    for (number, column) in table.column_iter_mut().enumerate() {
        column.set_padding((2, 0));
        column.set_cell_alignment(if number < text_columns { CellAlignment::Left } else { CellAlignment::Right });
    }
    table.trim_fmt() + "\n"
}

/// Percentages as the papers print them, each with its 95% interval.
pub fn score_tables(scores: &Scores) -> String {
    let percent =
        |value: f64, [low, high]: [f64; 2]| format!("{:.1} [{:.1}, {:.1}]", 100.0 * value, 100.0 * low, 100.0 * high);
    let subset = |name: &str, SubsetScores { n, mean, intervals }: &SubsetScores| {
        let cell = |value: Option<f64>, interval| {
            value.zip(interval).map_or("-".into(), |(value, interval)| percent(value, interval))
        };
        let tau = mean
            .tau
            .zip(intervals.tau)
            .map_or("-".into(), |(tau, [low, high])| format!("{tau:.3} [{low:.3}, {high:.3}]"));
        [
            name.into(),
            n.to_string(),
            cell(mean.acc, intervals.acc),
            cell(mean.pmr, intervals.pmr),
            tau,
            cell(mean.lcs, intervals.lcs),
        ]
    };
    let header = ["", "n", "Acc", "PMR", "tau", "LCS"].map(String::from);
    let mut text =
        table(1, [header, subset("short", &scores.short), subset("long", &scores.long), subset("all", &scores.all)]);
    if let Some(pairs) = &scores.pairs {
        let row = |name: &str, PairScores { n, value, intervals }: &PairScores| {
            let [accuracy, precision] =
                [percent(value.accuracy, intervals.accuracy), percent(value.precision, intervals.precision)];
            [
                name.into(),
                n.to_string(),
                accuracy,
                precision,
                percent(value.recall, intervals.recall),
                percent(value.f1, intervals.f1),
            ]
        };
        let header = ["pairs", "n", "Accuracy", "Precision", "Recall", "F1"].map(String::from);
        text += &format!("\n{}", table(1, [header, row("adjacent", &pairs.adjacent), row("all", &pairs.all)]));
    }
    text + "\nShort is 3 steps or fewer. Brackets are 95% bootstrap intervals over procedures.\n"
}
