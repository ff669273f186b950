//! The table of JSON dialects that hvo reads.

use std::collections::HashSet;

use anyhow::{Result, ensure};
use hvo_core::procedure::Procedure;

use super::elements::Keys;
use super::{Loose, Record, ifixit, recipe_qa, segments, tools, wikihow_dumps, wikihvo};
use crate::text::parse_json;
use crate::{Source, schema};

pub struct Dialect {
    pub name: &'static str,
    /// An element with any of these keys is of this dialect, unless an earlier one matches. `a+b` requires both keys.
    keys: &'static [&'static str],
    pub read: fn(Element) -> Result<Vec<Procedure>>,
}

impl Dialect {
    pub fn fits(&self, keys: &Keys) -> bool {
        self.keys.iter().any(|wanted| wanted.split('+').all(|key| keys.contains_key(key)))
    }
}

pub struct Element<'a, 'file> {
    pub source: &'a mut Source<'file>,
    /// The element's key, if its container is an object.
    pub name: &'a str,
    pub json: &'a str,
    /// The ids of the file's RecipeQA recipes so far.
    pub recipes_seen: &'a mut HashSet<String>,
}

pub const DIALECTS: &[Dialect] = &[
    Dialect {
        name: "Zhang et al.'s wikiHow articles",
        keys: &["methods", "parts", "title_description", "category_hierarchy"],
        read: |element| wikihow_dumps::zhang(element.source, parse_json(element.json)?),
    },
    Dialect {
        name: "iFixit's guides",
        keys: &["Steps", "guideid"],
        read: |element| Ok(vec![ifixit::read(element.source, parse_json(element.json)?)?]),
    },
    Dialect { name: "schema.org's data", keys: &["@type", "@graph", "recipeInstructions"], read: read_schema },
    Dialect { name: "hvo's records", keys: &["steps"], read: read_record },
    Dialect {
        name: "WikiHVO's release",
        keys: &["task_name"],
        read: |element| Ok(vec![wikihvo::read(element.source, parse_json(element.json)?)?]),
    },
    Dialect { name: "RecipeQA", keys: &["recipe_id"], read: read_question },
    Dialect {
        name: "Wu et al.'s wikiHow articles",
        keys: &["sections"],
        read: |element| wikihow_dumps::wu(element.source, parse_json(element.json)?),
    },
    Dialect {
        name: "Label Studio's tasks",
        keys: &["annotations+data"],
        read: |element| Ok(vec![tools::read_task(element.source, parse_json(element.json)?)?]),
    },
    Dialect {
        name: "a video's chapters or transcript",
        keys: &["chapters", "segments", "chunks+text", "transcription+result"],
        read: |element| Ok(vec![tools::read_spans(element.source, parse_json(element.json)?)?]),
    },
    Dialect { name: "COIN", keys: &["annotation"], read: read_segments },
    Dialect { name: "YouCook2", keys: &["annotations"], read: read_segments },
    Dialect { name: "hvo's records, without steps", keys: &["video", "speech"], read: read_record },
];

fn read_record(Element { source, name, json, .. }: Element) -> Result<Vec<Procedure>> {
    let record = parse_json::<Record>(json)?;
    source.ignore(record.unknown.keys().chain(record.steps.iter().flat_map(|step| step.unknown.keys())));
    if record.steps.iter().any(|step| step.image.0.len() > 1) {
        source.remark_on_several_images();
    }
    let id = if record.id.0.is_empty() { Loose(name.into()) } else { record.id };
    Ok(vec![Record { id, ..record }.resolve(&source.media)?])
}

fn read_schema(Element { source, json, .. }: Element) -> Result<Vec<Procedure>> {
    let documents = schema::with_lower_keys(parse_json(json)?);
    let mut procedures = schema::procedures_in(&documents, source.options.url.as_ref(), None)?;
    ensure!(!procedures.is_empty(), "it has no HowTo or Recipe with steps");
    let group = source.content_id(&procedures[0]);
    procedures.iter_mut().for_each(|procedure| procedure.group = group.clone());
    Ok(procedures)
}

/// Each RecipeQA element is a question and a recipe has several, so only a recipe's first is read.
fn read_question(Element { source, json, recipes_seen, .. }: Element) -> Result<Vec<Procedure>> {
    let recipe: recipe_qa::Recipe = parse_json(json)?;
    let is_new = recipes_seen.insert(recipe.recipe_id.0.clone());
    Ok(if is_new { Vec::from_iter(recipe_qa::read(source, recipe)?) } else { Vec::new() })
}

fn read_segments(Element { source, name, json, .. }: Element) -> Result<Vec<Procedure>> {
    Ok(vec![segments::read(source, name, parse_json(json)?)?])
}
