//! schema.org's HowTo and Recipe, as sites really write them. JSON-LD and microdata both become JSON with keys in lower
//! case, from which the steps are read.

mod json_ld;
mod microdata;
mod passage;
mod visible;

use std::collections::HashSet;

use anyhow::Result;
use hvo_core::procedure::{Kind, Procedure, Step};
use itertools::{Either, Itertools};
use scraper::Html;
use serde_json::Value;
use url::Url;

pub use self::json_ld::with_lower_keys;
pub use self::passage::steps_in;
use super::budget::Budget;
use super::html;
use super::page::{PageError, web_link};

const STEP_KEYS: [&str; 5] = ["recipeinstructions", "step", "steps", "itemlistelement", "instructions"];

/// `absence` is the error for a page with neither steps nor invalid data. The caller fills in ids and groups.
pub fn read(page: &Html, base: Option<&Url>, absence: String) -> Result<Vec<Procedure>, PageError> {
    let (documents, fault) = json_ld::read(page);
    let steps = |procedures: &[Procedure]| procedures.iter().map(|one| one.steps.len()).sum::<usize>();
    let mut procedures = procedures_in(&documents, base, Some(page))?;
    if steps(&procedures) < 2 {
        let marked_up = procedures_in(&microdata::read(page)?, base, Some(page))?;
        if steps(&marked_up) > steps(&procedures) {
            procedures = marked_up;
        }
    }
    if procedures.is_empty() { Err(PageError::Unrecognized(fault.unwrap_or(absence))) } else { Ok(procedures) }
}

/// If the data does not separate the steps, the visible text of `page` decides where they start and end.
pub fn procedures_in(documents: &Value, base: Option<&Url>, page: Option<&Html>) -> Result<Vec<Procedure>> {
    let mut guides = Vec::new();
    find_guides(documents, &mut guides);
    // Guides without steps are links to other pages, so the visible steps belong to the one guide that has any.
    let page = page
        .filter(|_| guides.len() == 1 || guides.iter().filter(|guide| listed_in(guide).next().is_some()).count() == 1);
    let has_any = guides.iter().any(|guide| listed_in(guide).next().is_some());
    guides.retain(|guide| !has_any || listed_in(guide).next().is_some());

    let mut seen = HashSet::new();
    // A page may describe the same steps both as a Recipe and as a HowTo.
    let is_new = |one: &Procedure| {
        seen.insert(one.steps.iter().map(|step| format!("{}{}", step.headline, step.text)).collect_vec())
    };
    let mut budget = Budget::of_record();
    let all = guides.into_iter().map(|guide| Guide { node: guide, base }.procedures(page, &mut budget));
    all.flatten_ok().filter_ok(is_new).collect()
}

/// Treats a single value as a list of one, as JSON-LD does.
fn each(value: &Value) -> &[Value] {
    match value {
        Value::Array(values) => values,
        Value::Null => &[],
        value => std::slice::from_ref(value),
    }
}

fn is_a(node: &Value, kind: &str) -> bool {
    let mut kinds = each(&node["@type"]).iter().chain(each(&node["type"])).filter_map(Value::as_str);
    kinds.any(|name| {
        name.trim_end_matches('/').rsplit(['/', ':']).next().is_some_and(|name| name.trim().eq_ignore_ascii_case(kind))
    })
}

/// Searches at any depth. The JSON parser's limit bounds the recursion.
fn find_guides<'a>(value: &'a Value, found: &mut Vec<&'a Value>) {
    match value {
        Value::Object(_) if is_a(value, "HowTo") || is_a(value, "Recipe") || !value["recipeinstructions"].is_null() => {
            found.push(value)
        }
        Value::Object(keys) => keys.values().for_each(|inner| find_guides(inner, found)),
        Value::Array(items) => items.iter().for_each(|inner| find_guides(inner, found)),
        _ => {}
    }
}

/// Returns the steps or sections of a guide or a section. JSON-LD's lists are unordered, so `position` decides if every
/// item has a distinct one.
fn listed_in(node: &Value) -> impl Iterator<Item = &Value> {
    let list = STEP_KEYS.iter().map(|key| each(&node[key])).find(|list| !list.is_empty()).unwrap_or_default();
    let mut items: Vec<&Value> = list.iter().flat_map(each).collect();
    let position = |item: &&Value| number(&item["position"]).map(|position| position as i64);
    if items.iter().map(position).all(|position| position.is_some()) && items.iter().map(position).all_unique() {
        items.sort_by_key(position);
    }
    items.into_iter().map(|item| if item["item"].is_object() { &item["item"] } else { item })
}

fn is_a_section(item: &Value) -> bool {
    (is_a(item, "HowToSection") || is_a(item, "ItemList")) && listed_in(item).next().is_some()
}

struct Guide<'a> {
    node: &'a Value,
    base: Option<&'a Url>,
}

/// A section, or a run of steps outside any.
struct Section<'a> {
    name: &'a Value,
    items: Vec<&'a Value>,
}

fn add_parts<'a>(node: &'a Value, name: &'a Value, parts: &mut Vec<Section<'a>>) {
    for (are_sections, items) in &listed_in(node).chunk_by(|item| is_a_section(item)) {
        if are_sections {
            items.for_each(|section| add_parts(section, &section["name"], parts));
        } else {
            parts.push(Section { name, items: items.collect() });
        }
    }
}

impl Guide<'_> {
    fn procedures(&self, page: Option<&Html>, budget: &mut Budget) -> Result<Vec<Procedure>> {
        let mut parts = Vec::new();
        add_parts(self.node, &Value::Null, &mut parts);
        let section = |Section { name, items }: &Section| {
            budget.spend(1, first_text(name).map_or(0, str::len))?;
            Ok((plain(name), self.steps_of(items, budget)?))
        };
        let mut sections: Vec<_> = parts.iter().map(section).collect::<Result<_>>()?;
        sections.retain(|(_, steps)| !steps.is_empty());
        sections.iter_mut().for_each(|(_, steps)| drop_repeated_half(steps));
        drop_repeated_half(&mut sections);
        // Sections of one step are really headings within one list, so they are merged. A HowTo's sections may instead
        // be alternative methods, so they are merged only if all have one step.
        let singles = sections.iter().filter(|(_, steps)| steps.len() == 1).count();
        if sections.len() > 1 && (singles == sections.len() || (singles > 0 && !is_a(self.node, "HowTo"))) {
            sections = vec![(String::new(), sections.into_iter().flat_map(|(_, steps)| steps).collect())];
        }
        let found: usize = sections.iter().map(|(_, steps)| steps.len()).sum();
        if found < 2 || parts.iter().map(|part| part.items.len()).sum::<usize>() == 1 {
            let passage = parts.iter().flat_map(|part| &part.items).map(|item| source_of(item)).join("\n");
            let texts = page.map_or_else(|| passage::steps_in(&passage), |page| visible::steps_of(page, &passage));
            if texts.len() > found.max(1) {
                sections = vec![(String::new(), budget.steps(texts, |text| Ok(with_text(text)))?)];
            }
        }

        let kind = Some(if sections.len() == 1 { Kind::Single } else { Kind::Part });
        let procedure = |(section, steps)| Procedure {
            title: plain(&self.node["name"]),
            kind,
            section,
            categories: each(&self.node["recipecategory"]).iter().map(plain).filter(|name| !name.is_empty()).collect(),
            licence: plain(&self.node["license"]),
            steps,
            ..Procedure::default()
        };
        sections.into_iter().map(|section| budget.section(procedure(section))).collect()
    }

    fn steps_of(&self, items: &[&Value], budget: &mut Budget) -> Result<Vec<Step>> {
        let entries = items.iter().flat_map(|&item| match passage::list_in(&source_of(item)) {
            // A bare string or a lone step that is a list holds several steps.
            Some(texts) if item.is_string() || items.len() == 1 => texts.into_iter().map(Either::Left).collect(),
            _ => vec![Either::Right(item)],
        });
        budget.steps(entries, |entry| {
            let step = entry.either(with_text, |item| self.step_of(item));
            Ok(Some(step).filter(|step| step.has_text() || step.media().next().is_some()))
        })
    }

    fn step_of(&self, item: &Value) -> Step {
        let text = without_markup(&source_of(item));
        // Many sites fill `name` with the start of `text`.
        let headline =
            Some(plain(&item["name"])).filter(|name| !text.starts_with(name.trim_end_matches(['.', '…', ' '])));
        let link = |value: &Value, keys: &[&str]| {
            let medium = each(value).first()?;
            web_link(self.base, medium.as_str().or_else(|| keys.iter().find_map(|key| first_text(&medium[key])))?)
        };
        // A Clip is a span of the guide's own video. A video's `url` is a page with a player, not a file.
        let clip = each(&item["video"]).first().filter(|clip| clip.is_object()).unwrap_or(&Value::Null);
        let start = number(&clip["startoffset"]);
        let end = number(&clip["endoffset"]);
        let video = link(clip, &["contenturl"]).or_else(|| start.and(link(&self.node["video"], &["contenturl"])));
        Step {
            headline: headline.unwrap_or_default(),
            text,
            image: link(&item["image"], &["contenturl", "url"]),
            start: start.filter(|_| video.is_some()),
            end: end.filter(|_| video.is_some()),
            video,
            ..Step::default()
        }
    }
}

/// Some pages have all their steps twice, once for wide screens and once for narrow ones.
fn drop_repeated_half<T: PartialEq>(items: &mut Vec<T>) {
    let (first, second) = items.split_at(items.len() / 2);
    if first == second && first.len() > 1 {
        items.truncate(first.len());
    }
}

fn with_text(text: String) -> Step {
    Step { text, ..Step::default() }
}

/// A step's text, with its markup.
fn source_of(item: &Value) -> String {
    let joined = |value: &Value| each(value).iter().filter_map(Value::as_str).join("\n");
    let directions = || listed_in(item).map(|direction| joined(direction) + &joined(&direction["text"])).join(" ");
    let own = [item, &item["text"], &item["description"]].into_iter().map(joined).find(|text| !text.trim().is_empty());
    unescaped(own.unwrap_or_else(directions))
}

/// Some sites escape their markup once more, as in `&lt;p&gt;Saut&amp;eacute;`.
fn unescaped(text: String) -> String {
    let once = text.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&");
    if !html::is_markup(&text) || html::is_markup(&once) { once } else { text }
}

fn without_markup(text: &str) -> String {
    html::plain(text).replace(['\u{200b}', '\u{feff}'], "")
}

fn first_text(value: &Value) -> Option<&str> {
    each(value).first()?.as_str()
}

fn number(value: &Value) -> Option<f64> {
    value.as_f64().or_else(|| first_text(value)?.trim().parse().ok())
}

fn plain(value: &Value) -> String {
    without_markup(&unescaped(first_text(value).unwrap_or_default().to_owned()))
}
