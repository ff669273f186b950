//! Everything that hvo writes to stdout: JSON, or text for people.

use std::io::{self, Write};

use anyhow::{Context, Result};
use comfy_table::{CellAlignment, Table, presets};
use serde::Serialize;

use crate::console::{note, printable};

/// The reader has what it wanted, as `head` does. It is no failure.
#[derive(Debug, thiserror::Error)]
#[error("the pipe was closed")]
pub struct ClosedPipe;

pub struct Output {
    pub is_json: bool,
    /// For a stage of another command, which keeps stdout for its own result.
    pub is_aside: bool,
}

impl Output {
    /// Prints `value` under `--json`, and otherwise what `text` gives.
    pub fn result(&self, value: &impl Serialize, text: impl FnOnce() -> String) -> Result<()> {
        if self.is_aside {
            note!("{}", text().trim_end());
            return Ok(());
        }
        write_line(&if self.is_json { serde_json::to_string_pretty(value)? } else { printable(text().trim_end()) })
    }

    /// Prints one line of JSON Lines.
    pub fn record(&self, value: &impl Serialize) -> Result<()> {
        write_line(&serde_json::to_string(value)?)
    }
}

pub fn write_line(line: &str) -> Result<()> {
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
