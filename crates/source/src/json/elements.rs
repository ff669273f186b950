//! Iterates over a JSON document's elements within limits, since a two-byte value can take hundreds in memory.

use std::collections::BTreeMap;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use hvo_core::procedure::MAX_STEPS;
use serde::de::{Deserializer, Error, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

use crate::text::{MAX_TEXT_BYTES, NOT_UTF8, open_text, parse_json};

/// A document that is not JSON Lines is held in memory whole.
const MAX_DOCUMENT_BYTES: u64 = 1 << 30;
/// The most values in one record, at any depth.
const MAX_VALUES: usize = 100_000;

/// An object's values, not yet parsed.
pub type Keys<'a> = BTreeMap<String, &'a RawValue>;

pub fn read_document(path: &Path) -> Result<String> {
    const TOO_LARGE: &str = "it is over the limit of 1 GB for one JSON document; JSON Lines has no limit";
    ensure!(path.metadata()?.len() <= MAX_DOCUMENT_BYTES, TOO_LARGE);
    let mut bytes = Vec::new();
    open_text(path)?.take(MAX_DOCUMENT_BYTES + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() as u64 <= MAX_DOCUMENT_BYTES, TOO_LARGE);
    String::from_utf8(bytes).map_err(|_| anyhow!(NOT_UTF8))
}

/// Checks one record's size, and parses only its top level.
pub fn keys_of(json: &str) -> Result<Keys<'_>> {
    ensure_few_values(json)?;
    ensure!(json.len() <= MAX_TEXT_BYTES, "it is over the limit of {} MB for a record", MAX_TEXT_BYTES >> 20);
    parse_json(json)
}

/// Estimates the number of values by counting the commas outside strings.
pub fn ensure_few_values(json: &str) -> Result<()> {
    if json.len() < 2 * MAX_VALUES {
        return Ok(());
    }
    let mut bytes = json.bytes();
    let mut is_in_a_string = false;
    let mut commas = 0;
    while let Some(byte) = bytes.next() {
        match byte {
            b'\\' => drop(bytes.next()),
            b'"' => is_in_a_string = !is_in_a_string,
            b',' if !is_in_a_string => commas += 1,
            _ => {}
        }
        ensure!(commas < MAX_VALUES, "it holds over {MAX_VALUES} values; of steps, the limit is {MAX_STEPS}");
    }
    Ok(())
}

/// Returns the list or object under one of `keys`, unless `json` is itself a procedure or a prediction.
pub fn container_in<'a>(json: &'a str, keys: &[&str]) -> Option<&'a str> {
    let mut container = None;
    let look = |key: &str, value: &'a str| {
        ensure!(!["steps", "annotations", "truth", "labels"].contains(&key));
        container = container.or(Some(value).filter(|value| keys.contains(&key) && value.starts_with(['[', '{'])));
        Ok(())
    };
    for_each(json, look).ok()?.ok().and(container)
}

/// Calls `each` with the key and the text of every element of a list or an object, in the file's order. The outer error
/// is one that `each` returned, and the inner one says that `json` is not valid.
pub fn for_each<'a>(json: &'a str, each: impl FnMut(&str, &'a str) -> Result<()>) -> Result<Result<()>> {
    let mut walk = Walk { each, failure: None };
    let mut parser = serde_json::Deserializer::from_str(json);
    let parsed = parser.deserialize_any(&mut walk).and_then(|()| parser.end());
    walk.failure.map_or(Ok(parsed.context("it is not valid JSON")), Err)
}

struct Walk<F> {
    each: F,
    failure: Option<anyhow::Error>,
}

impl<'a, F: FnMut(&str, &'a str) -> Result<()>> Walk<F> {
    fn offer<E: Error>(&mut self, key: &str, element: &'a RawValue) -> Result<(), E> {
        self.failure = (self.each)(key, element.get()).err();
        self.failure.as_ref().map_or(Ok(()), |_| Err(E::custom("stopped")))
    }
}

impl<'a, F: FnMut(&str, &'a str) -> Result<()>> Visitor<'a> for &mut Walk<F> {
    type Value = ();

    fn expecting(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.write_str("a list or an object")
    }

    fn visit_seq<List: SeqAccess<'a>>(self, mut list: List) -> Result<(), List::Error> {
        while let Some(element) = list.next_element()? {
            self.offer("", element)?;
        }
        Ok(())
    }

    fn visit_map<Object: MapAccess<'a>>(self, mut object: Object) -> Result<(), Object::Error> {
        while let Some((key, element)) = object.next_entry::<String, _>()? {
            self.offer(&key, element)?;
        }
        Ok(())
    }
}
