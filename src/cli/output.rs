//! Everything that hvo writes to stdout: JSON, or text for people.

use std::io::{self, Write};

use anyhow::{Context, Result};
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

    pub fn show(&self, value: &(impl Serialize + std::fmt::Display)) -> Result<()> {
        self.result(value, || value.to_string())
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
