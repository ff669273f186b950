//! Reads JSON and JSON Lines. Each element's dialect is detected from its keys, so a bad one affects no other.

mod dialects;
mod elements;
mod ifixit;
mod recipe_qa;
mod record;
mod repair;
mod segments;
mod tools;
mod wikihow_dumps;
mod wikihvo;
mod wu;

use std::collections::HashSet;
use std::path::Path;

use anyhow::{Context, Result};
use hvo_core::procedure::Procedure;
use itertools::Itertools;
use serde_json::value::RawValue;

use self::dialects::{DIALECTS, Element};
use self::elements::{Keys, keys_of};
pub use self::elements::{ensure_few_values, read_document};
pub use self::record::{Loose, Record, RecordStep};
pub use self::repair::repaired;
pub use self::tools::{chapters_in, segments_in};
pub use self::wu::WU;
use super::Source;
use super::names::extension_of;
use super::text::{for_each_line, head_of, open_text, parse_json};

/// Keys under which a document keeps its elements.
const CONTAINERS: [&str; 6] = ["database", "data", "procedures", "predictions", "answers", "results"];

pub fn read(source: &mut Source) -> Result<()> {
    let mut reader = Reader::default();
    for_each_record(source.path, &mut |location, name, json| reader.emit(source, location, name, json))
}

/// A callback that gets a record's location in the file, its key if its container is an object, and its text.
pub type EachRecord<'a> = dyn FnMut(String, &str, Result<&str>) -> Result<()> + 'a;

/// Records may be one to a line, in a list, or in an object under one of [`CONTAINERS`].
pub fn for_each_record(path: &Path, each: &mut EachRecord) -> Result<()> {
    if is_json_lines(&head_of(path)?, extension_of(path) != "json") {
        return for_each_line(open_text(path)?, |number, line| match line {
            Ok(line) if is_a_remark(line) => Ok(()),
            Ok(line) => {
                let line = repair::valid(line.trim_end_matches(','));
                records_in(line.trim(), &mut Lines { text: &line, line: number, at: 0 }, each)
            }
            Err(cause) => each(format!("line {number}"), "", Err(cause)),
        });
    }
    let text = read_document(path)?;
    let text = repair::valid(&text);
    let mut lines = Lines { text: &text, line: 1, at: 0 };
    for value in serde_json::Deserializer::from_str(&text).into_iter::<&RawValue>() {
        records_in(value.context("it is not valid JSON")?.get(), &mut lines, each)?;
    }
    Ok(())
}

/// Reads one top-level value, which is a record, a list of them, or an object that holds them.
fn records_in(json: &str, lines: &mut Lines, each: &mut EachRecord) -> Result<()> {
    let container = if json.starts_with('[') { Some(json) } else { elements::container_in(json, &CONTAINERS) };
    let Some(container) = container else { return each(format!("line {}", lines.of(json)), "", Ok(json)) };
    let mut number = 0;
    let read = elements::for_each(container, |name, json| {
        number += 1;
        each(format!("line {}, element {number}", lines.of(json)), name, Ok(json))
    })?;
    read.or_else(|cause| each(format!("line {}", lines.of(&json[json.len()..])), "", Err(cause)))
}

/// Whether the line is a comment or a Markdown code fence.
fn is_a_remark(line: &str) -> bool {
    ["//", "```", "# "].iter().any(|start| line.starts_with(start))
}

fn significant_lines(head: &str) -> impl Iterator<Item = &str> {
    head.split(['\n', '\r']).map(str::trim).filter(|line| !line.is_empty() && !is_a_remark(line))
}

pub fn is_json(head: &str) -> bool {
    let start: String = significant_lines(head).take(2).collect();
    start.strip_prefix('[').unwrap_or(&start).trim_start().starts_with('{')
}

/// The extension is only a hint: some .json files are JSON Lines, and some .jsonl files are one indented array.
fn is_json_lines(head: &str, is_named_so: bool) -> bool {
    let mut lines = significant_lines(head);
    match (lines.next().unwrap_or_default(), lines.next()) {
        (first, _) if first.starts_with('[') || first == "{" => false,
        (first, second) => is_named_so || (first.ends_with('}') && second.is_some_and(|line| line.starts_with('{'))),
    }
}

/// Finds the line number of a slice of `text`, counting on from the previous slice.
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

#[derive(Default)]
pub struct Reader {
    recipes_seen: HashSet<String>,
}

impl Reader {
    pub fn emit(&mut self, source: &mut Source, location: String, name: &str, json: Result<&str>) -> Result<()> {
        match json.and_then(|json| self.element(source, name, json, &keys_of(json)?)) {
            Ok(procedures) => {
                procedures.into_iter().try_for_each(|procedure| source.emit(location.clone(), Ok(procedure)))
            }
            Err(cause) => source.emit(location, Err(cause)),
        }
    }

    /// `name` is the element's key, where its container is an object.
    fn element(&mut self, source: &mut Source, name: &str, json: &str, keys: &Keys) -> Result<Vec<Procedure>> {
        if let Some(dialect) = DIALECTS.iter().find(|dialect| dialect.fits(keys)) {
            let procedures = (dialect.read)(Element { source, name, json, recipes_seen: &mut self.recipes_seen })?;
            source.read_as = dialect.name;
            Ok(procedures)
        } else if name.is_empty()
            && let Ok((video, inner)) = keys.iter().exactly_one()
            && let Ok(inner_keys) = parse_json::<Keys>(inner.get())
            && !video.is_empty()
        {
            // Some copies of COIN wrap each record in an object with one key.
            self.element(source, video, inner.get(), &inner_keys)
        } else {
            let names: Vec<&str> = keys.keys().map(String::as_str).take(8).collect();
            anyhow::bail!("it has no \"steps\", and its keys {names:?} are of no other format that hvo reads")
        }
    }
}
