//! JSON and JSON Lines. Each element is told by its keys, so one bad element costs only itself.

mod dialects;
mod elements;
mod recipe_qa;
mod record;
mod segments;
mod wikihow_dumps;
mod wikihvo;

use std::collections::HashSet;

use anyhow::{Context, Result};
use itertools::Itertools;
use serde_json::value::RawValue;

use self::dialects::{DIALECTS, Element};
use self::elements::{Keys, keys_of};
pub use self::elements::{ensure_few_values, read_document};
pub use self::record::{Loose, Record, RecordStep};
use super::Source;
use super::names::extension_of;
use super::text::{for_each_line, head_of, open_text, parse_json};
use crate::procedure::Procedure;

/// Keys under which a document keeps its elements.
const CONTAINERS: [&str; 3] = ["database", "data", "procedures"];

pub fn read(source: &mut Source) -> Result<()> {
    let path = source.path;
    let mut reader = Reader { recipes_seen: HashSet::new() };
    if is_json_lines(&head_of(path)?, extension_of(path) != "json") {
        return for_each_line(open_text(path)?, |number, line| match line {
            Ok(line) => {
                reader.document(source, line.trim_end_matches(','), &mut Lines { text: line, line: number, at: 0 })
            }
            Err(cause) => source.give(format!("line {number}"), Err(cause)),
        });
    }
    let text = read_document(path)?;
    let mut lines = Lines { text: &text, line: 1, at: 0 };
    for value in serde_json::Deserializer::from_str(&text).into_iter::<&RawValue>() {
        reader.document(source, value.context("it is not valid JSON")?.get(), &mut lines)?;
    }
    Ok(())
}

/// The name is a hint only: some .json files are lines, and some .jsonl files are one indented array.
fn is_json_lines(head: &str, is_named_so: bool) -> bool {
    let mut lines = head.lines().map(str::trim).filter(|line| !line.is_empty());
    match (lines.next().unwrap_or_default(), lines.next()) {
        (first, _) if first.starts_with('[') || first == "{" => false,
        (first, second) => is_named_so || (first.ends_with('}') && second.is_some_and(|line| line.starts_with('{'))),
    }
}

/// Finds the line on which a part of `text` starts, counting on from the last part asked about.
struct Lines<'a> {
    text: &'a str,
    line: usize,
    at: usize,
}

impl Lines<'_> {
    fn of(&mut self, part: &str) -> usize {
        let at = part.as_ptr().addr() - self.text.as_ptr().addr();
        self.line += memchr::memchr_iter(b'\n', &self.text.as_bytes()[self.at..at]).count();
        self.at = at;
        self.line
    }
}

struct Reader {
    recipes_seen: HashSet<String>,
}

impl Reader {
    /// One top-level value: an element, a list of them, or an object that holds them.
    fn document(&mut self, source: &mut Source, json: &str, lines: &mut Lines) -> Result<()> {
        let container = if json.starts_with('[') { Some(json) } else { elements::container_in(json, &CONTAINERS) };
        let Some(container) = container else {
            let procedures = keys_of(json).and_then(|keys| self.element(source, "", json, &keys));
            return give(source, format!("line {}", lines.of(json)), procedures);
        };
        let mut number = 0;
        let read = elements::for_each(container, |name, json| {
            number += 1;
            let procedures = keys_of(json).and_then(|keys| self.element(source, name, json, &keys));
            give(source, format!("line {}, element {number}", lines.of(json)), procedures)
        })?;
        read.or_else(|cause| give(source, format!("line {}", lines.of(&json[json.len()..])), Err(cause)))
    }

    /// `name` is the element's key, where its container is an object.
    fn element(&mut self, source: &mut Source, name: &str, json: &str, keys: &Keys) -> Result<Vec<Procedure>> {
        if let Some(dialect) = DIALECTS.iter().find(|dialect| dialect.keys.iter().any(|key| keys.contains_key(*key))) {
            let procedures = (dialect.read)(Element { source, name, json, recipes_seen: &mut self.recipes_seen })?;
            source.read_as = dialect.name;
            Ok(procedures)
        } else if name.is_empty()
            && let Ok((video, inner)) = keys.iter().exactly_one()
            && let Ok(inner_keys) = parse_json::<Keys>(inner.get())
            && !video.is_empty()
        {
            // Copies of COIN list objects of one key each.
            self.element(source, video, inner.get(), &inner_keys)
        } else {
            let names: Vec<&str> = keys.keys().map(String::as_str).take(8).collect();
            anyhow::bail!("it has no \"steps\", and its keys {names:?} are of no other format that hvo reads")
        }
    }
}

fn give(source: &mut Source, place: String, procedures: Result<Vec<Procedure>>) -> Result<()> {
    match procedures {
        Ok(procedures) => procedures.into_iter().try_for_each(|procedure| source.give(place.clone(), Ok(procedure))),
        Err(cause) => source.give(place, Err(cause)),
    }
}
