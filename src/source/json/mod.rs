//! JSON and JSON Lines. Each element is told by its keys, so one bad element costs only itself.

mod dialects;
mod recipe_qa;
mod record;
mod segments;
mod wikihow_dumps;
mod wikihvo;

use std::collections::{BTreeMap, HashSet};
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use itertools::Itertools;
use serde_json::value::RawValue;

use self::dialects::{DIALECTS, Element};
pub use self::record::{Loose, Record, RecordStep};
use super::Source;
use super::names::extension_of;
use super::text::{NOT_UTF8, for_each_line, head_of, open_text, parse_json};
use crate::procedure::Procedure;

/// A document that is not JSON Lines is held in memory whole.
const MAX_DOCUMENT_BYTES: u64 = 1 << 30;
/// Keys under which a document keeps its elements.
const CONTAINERS: [&str; 3] = ["database", "data", "procedures"];

/// An object's values, not yet parsed.
type Keys<'a> = BTreeMap<String, &'a RawValue>;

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

pub fn read_document(path: &Path) -> Result<String> {
    let mut bytes = Vec::new();
    open_text(path)?.take(MAX_DOCUMENT_BYTES + 1).read_to_end(&mut bytes)?;
    ensure!(
        bytes.len() as u64 <= MAX_DOCUMENT_BYTES,
        "it is over the limit of 1 GB for one JSON document; JSON Lines has no limit"
    );
    String::from_utf8(bytes).map_err(|_| anyhow!(NOT_UTF8))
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
        let keys = parse_json::<Keys>(json);
        let inner = keys
            .as_ref()
            .ok()
            .filter(|keys| !keys.contains_key("steps"))
            .and_then(|keys| CONTAINERS.iter().find_map(|key| keys.get(*key)));
        let Some(elements) =
            inner.map(|inner| inner.get()).or(json.starts_with('[').then_some(json)).and_then(elements_of)
        else {
            let procedures = keys.and_then(|keys| self.element(source, "", json, &keys));
            return give(source, format!("line {}", lines.of(json)), procedures);
        };
        for (number, (name, json)) in (1..).zip(elements) {
            let procedures = parse_json::<Keys>(json).and_then(|keys| self.element(source, &name, json, &keys));
            give(source, format!("line {}, element {number}", lines.of(json)), procedures)?;
        }
        Ok(())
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

/// The elements of a list or an object in the file's order, each with its key. `None` for any other value.
fn elements_of(json: &str) -> Option<Vec<(String, &str)>> {
    if let Ok(list) = serde_json::from_str::<Vec<&RawValue>>(json) {
        return Some(list.into_iter().map(|element| (String::new(), element.get())).collect());
    }
    let mut named: Vec<_> =
        serde_json::from_str::<Keys>(json).ok()?.into_iter().map(|(name, element)| (name, element.get())).collect();
    named.sort_by_key(|(_, element)| element.as_ptr());
    Some(named)
}

fn give(source: &mut Source, place: String, procedures: Result<Vec<Procedure>>) -> Result<()> {
    match procedures {
        Ok(procedures) => procedures.into_iter().try_for_each(|procedure| source.give(place.clone(), Ok(procedure))),
        Err(cause) => source.give(place, Err(cause)),
    }
}
