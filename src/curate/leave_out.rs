//! The procedures that a user has marked in the report, to be left out of a dataset.

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use serde::Deserialize;

/// A line of the file. Its other keys, such as the title, are for people.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
struct Mark {
    id: String,
    /// `None` stands for any.
    collection: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Marked(BTreeSet<Mark>);

impl Marked {
    pub fn parse(lines: &str) -> Result<Self> {
        let mark = |(line, number): (&str, usize)| {
            serde_json::from_str(line).with_context(|| format!(r#"line {number} is no mark such as {{"id": "tea"}}"#))
        };
        lines.lines().zip(1..).filter(|(line, _)| !line.trim().is_empty()).map(mark).collect::<Result<_>>().map(Self)
    }

    pub fn has(&self, collection: &str, id: &str) -> bool {
        let is_marked =
            |collection: Option<&str>| self.0.contains(&Mark { id: id.into(), collection: collection.map(Into::into) });
        !self.0.is_empty() && (is_marked(Some(collection)) || is_marked(None))
    }
}
