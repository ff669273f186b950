//! Everything that hvo writes to stdout: JSON, or text for people.

use std::io::{self, Write};

use anyhow::{Context, Result};
use hvo_core::console::{is_control_or_bidi, printable};
use hvo_core::procedure::without_secrets;
use serde::Serialize;

/// The reader closed the pipe early, as `head` does. This is not a failure.
#[derive(Debug, thiserror::Error)]
#[error("the pipe was closed")]
pub struct ClosedPipe;

pub struct Output {
    pub is_json: bool,
}

impl Output {
    /// Prints `value` under `--json`, and otherwise what `text` gives.
    pub fn result(&self, value: &impl Serialize, text: impl FnOnce() -> String) -> Result<()> {
        if self.is_json {
            write_line(&escaped(&without_secrets(&serde_json::to_string_pretty(value)?)))
        } else {
            write_line(&printable(text().trim_end()))
        }
    }

    pub fn show(&self, value: &(impl Serialize + std::fmt::Display)) -> Result<()> {
        self.result(value, || value.to_string())
    }

    /// Prints one line of JSON Lines.
    pub fn record(&self, value: &impl Serialize) -> Result<()> {
        write_line(&escaped(&serde_json::to_string(value)?))
    }
}

/// Escapes the characters that could control a terminal. The JSON keeps its value.
fn escaped(json: &str) -> String {
    let escape = |piece: &str| match piece.char_indices().next_back().filter(|&(_, last)| is_control_or_bidi(last)) {
        Some((at, last)) => format!("{}\\u{:04x}", &piece[..at], u32::from(last)),
        None => piece.to_owned(),
    };
    json.split_inclusive(is_control_or_bidi).map(escape).collect()
}

pub fn write_line(line: &str) -> Result<()> {
    match writeln!(io::stdout(), "{line}") {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Err(ClosedPipe.into()),
        written => written.context("cannot write the output"),
    }
}
