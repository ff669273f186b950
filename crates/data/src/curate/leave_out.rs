//! The procedures that a user has marked in the report, to be left out of a dataset.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use serde::Deserialize;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
struct Entry {
    id: String,
    /// `None` matches any collection.
    collection: Option<String>,
}

/// A `filters.leave_out` file. Each entry keeps its whole line, whose other keys, such as the title, are for people.
pub struct LeaveOutList(BTreeMap<Entry, String>);

impl LeaveOutList {
    pub fn parse(lines: &str) -> Result<Self> {
        let mark = |(line, number): (&str, usize)| {
            let mark = serde_json::from_str(line);
            Ok((mark.with_context(|| format!(r#"line {number} is no mark such as {{"id": "tea"}}"#))?, line.to_owned()))
        };
        lines.lines().zip(1..).filter(|(line, _)| !line.trim().is_empty()).map(mark).collect::<Result<_>>().map(Self)
    }

    pub fn lines(&self) -> impl Iterator<Item = &str> {
        self.0.values().map(String::as_str)
    }

    pub fn lines_of(&self, collection: &str, id: &str) -> Vec<&str> {
        let marks = [Some(collection.to_owned()), None].map(|collection| Entry { id: id.into(), collection });
        marks.iter().filter_map(|mark| self.0.get(mark)).map(String::as_str).collect()
    }
}
