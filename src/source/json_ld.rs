//! schema.org's HowTo and Recipe, as most recipe and how-to sites embed them.

use itertools::Itertools;
use scraper::Html;
use serde_json::Value;
use url::Url;

use super::html::{self, selector};
use super::json::ensure_few_values;
use super::page::{MAX_SECTIONS, web_link};
use crate::procedure::{Kind, Procedure, Step, tidy};

/// `None` if the page has no such steps. Ids and groups are left for the caller.
pub fn read(page: &Html, base: Option<&Url>) -> Option<Vec<Procedure>> {
    let scripts = page.select(selector!(r#"script[type^="application/ld+json" i]"#));
    // Sites often leave raw line breaks inside their strings.
    let parse = |script: scraper::ElementRef| {
        let json = script.text().collect::<String>().replace(char::is_control, " ");
        ensure_few_values(&json).ok().and_then(|()| json.parse().ok())
    };
    let documents: Vec<Value> = scripts.filter_map(parse).collect();
    let mut guides = Vec::new();
    documents.iter().for_each(|document| find_guides(document, &mut guides));

    let mut procedures: Vec<Procedure> = Vec::new();
    for procedure in guides.into_iter().flat_map(|guide| procedures_of(guide, base)).take(2 * MAX_SECTIONS) {
        // A page may describe the same steps both as a Recipe and as a HowTo.
        let words =
            |of: &Procedure| of.steps.iter().map(|step| format!("{}{}", step.headline, step.text)).collect::<Vec<_>>();
        if !procedure.steps.is_empty() && !procedures.iter().any(|earlier| words(earlier) == words(&procedure)) {
            procedures.push(procedure);
        }
    }
    (!procedures.is_empty()).then_some(procedures)
}

/// JSON-LD writes one value and a list of one alike.
fn each(value: &Value) -> &[Value] {
    match value {
        Value::Array(values) => values,
        Value::Null => &[],
        value => std::slice::from_ref(value),
    }
}

fn is_a(node: &Value, kind: &str) -> bool {
    each(&node["@type"]).iter().filter_map(Value::as_str).any(|name| name.rsplit(['/', ':']).next() == Some(kind))
}

fn find_guides<'a>(value: &'a Value, found: &mut Vec<&'a Value>) {
    for node in each(value) {
        if is_a(node, "HowTo") || is_a(node, "Recipe") {
            found.push(node);
        } else {
            ["@graph", "mainEntity"].iter().for_each(|key| find_guides(&node[key], found));
        }
    }
}

/// A procedure for each section, and one for each run of steps outside any.
fn procedures_of(guide: &Value, base: Option<&Url>) -> Vec<Procedure> {
    let listed = ["recipeInstructions", "step", "steps"].iter().map(|key| &guide[key]).find(|value| !value.is_null());
    let items = match listed.map_or(&[][..], each) {
        [list] if is_a(list, "ItemList") => in_position_order(&list["itemListElement"]),
        _ => in_position_order(listed.unwrap_or(&Value::Null)),
    };
    let is_section = |item: &Value| is_a(item, "HowToSection");
    let parts: Vec<&[&Value]> = items.chunk_by(|a, b| !is_section(a) && !is_section(b)).collect();
    let procedure = |part: &&[&Value]| {
        let (section, items) = match part {
            [section] if is_section(section) => {
                (plain(&section["name"]), in_position_order(&section["itemListElement"]))
            }
            steps => (String::new(), steps.to_vec()),
        };
        let steps = match items[..] {
            [Value::String(passage)] => steps_of_passage(passage),
            _ => items.iter().map(|item| step_of(item, guide, base)).collect(),
        };
        Procedure {
            title: plain(&guide["name"]),
            kind: Some(if parts.len() == 1 { Kind::Single } else { Kind::Part }),
            section,
            categories: each(&guide["recipeCategory"]).iter().map(plain).filter(|name| !name.is_empty()).collect(),
            licence: plain(&guide["license"]),
            steps: steps.into_iter().filter(|step| step.has_text() || step.media().next().is_some()).collect(),
            ..Procedure::default()
        }
    };
    // One past the limit is enough to be refused for it.
    parts
        .iter()
        .take(MAX_SECTIONS + 1)
        .map(procedure)
        .take_while_inclusive(|part| part.validate_names().is_ok())
        .collect()
}

/// JSON-LD's arrays have no order of their own, so `position` wins where every item has one.
fn in_position_order(list: &Value) -> Vec<&Value> {
    let mut items: Vec<&Value> = each(list).iter().flat_map(each).collect();
    if items.iter().all(|item| number(&item["position"]).is_some()) {
        items.sort_by_key(|item| number(&item["position"]).map(|position| position as i64));
    }
    items
        .into_iter()
        .map(|item| if is_a(item, "ListItem") && item["item"].is_object() { &item["item"] } else { item })
        .collect()
}

/// All steps in one string: a list or paragraphs in HTML, or else one step.
fn steps_of_passage(passage: &str) -> Vec<Step> {
    let Ok(fragment) = html::parse(passage) else { return Vec::new() };
    let blocks = [selector!("li"), selector!("p"), selector!("body")]
        .map(|blocks| fragment.select(blocks).map(html::text_of).collect());
    let texts: Vec<String> = blocks.into_iter().find(|texts: &Vec<String>| !texts.is_empty()).unwrap_or_default();
    texts.into_iter().map(|text| Step { text, ..Step::default() }).collect()
}

fn step_of(item: &Value, guide: &Value, base: Option<&Url>) -> Step {
    let directions = in_position_order(&item["itemListElement"]).into_iter().map(|direction| plain(&direction["text"]));
    let texts = [
        plain(item),
        plain(&item["text"]),
        plain(&item["description"]),
        tidy(&directions.collect::<Vec<_>>().join(" ")),
    ];
    let text = texts.into_iter().find(|text| !text.is_empty()).unwrap_or_default();
    // Many sites fill `name` with the start of `text`.
    let headline = Some(plain(&item["name"])).filter(|name| !text.starts_with(name.trim_end_matches(['.', '…'])));
    let link = |value: &Value, keys: &[&str]| {
        let medium = each(value).first()?;
        web_link(base, medium.as_str().or_else(|| keys.iter().find_map(|key| medium[key].as_str()))?)
    };
    // A Clip is a span of the guide's own video. A video's `url` is a page with a player, not a file.
    let clip = each(&item["video"]).first().filter(|clip| clip.is_object()).unwrap_or(&Value::Null);
    let start = number(&clip["startOffset"]);
    let end = number(&clip["endOffset"]);
    let video = link(clip, &["contentUrl"]).or_else(|| start.and(link(&guide["video"], &["contentUrl"])));
    Step {
        headline: headline.unwrap_or_default(),
        text,
        image: link(&item["image"], &["contentUrl", "url"]),
        start: start.filter(|_| video.is_some()),
        end: end.filter(|_| video.is_some()),
        video,
        ..Step::default()
    }
}

fn number(value: &Value) -> Option<f64> {
    value.as_f64().or_else(|| value.as_str()?.trim().parse().ok())
}

/// A string without the tags and entities that sites leave in it.
fn plain(value: &Value) -> String {
    match value.as_str().unwrap_or_default() {
        text if text.contains(['<', '&']) => {
            html::parse(text).map(|page| html::text_of(page.root_element())).unwrap_or_default()
        }
        text => tidy(text),
    }
}
