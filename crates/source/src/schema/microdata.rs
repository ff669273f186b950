//! Microdata and RDFa, which mark schema.org's properties on the page's own elements.

use anyhow::Result;
use scraper::{ElementRef, Html};
use serde_json::{Map, Value, json};

use super::STEP_KEYS;
use crate::budget::Budget;
use crate::html::selector;

/// The properties that are read in addition to the steps. `position` is ignored in favour of the page's own order.
const PROPERTIES: &str =
    "name text description image video url contenturl startoffset endoffset recipecategory license item mainentity";

/// Returns the page's items as a list. Steps outside any item are treated as a recipe's.
pub fn read(page: &Html) -> Result<Value> {
    let mut items = Vec::new();
    let mut outside = Map::new();
    collect(page.root_element(), &mut outside, &mut items, &mut Budget::of_record())?;
    outside.retain(|key, _| key == "recipeinstructions");
    items.push(outside.into());
    Ok(items.into())
}

fn kind_of(element: ElementRef<'_>) -> Option<&str> {
    element.attr("itemtype").or(element.attr("typeof")).or(element.attr("itemscope"))
}

/// Adds the properties below `parent` to `item`. The parser's limit on nesting bounds the recursion.
fn collect(
    parent: ElementRef,
    item: &mut Map<String, Value>,
    free: &mut Vec<Value>,
    budget: &mut Budget,
) -> Result<()> {
    for element in parent.child_elements() {
        let names = element.attr("itemprop").or(element.attr("property")).unwrap_or_default().to_lowercase();
        let mut names = names.split_whitespace().map(|name| name.trim_start_matches("schema:"));
        let name = names.find(|name| STEP_KEYS.contains(name) || PROPERTIES.split(' ').any(|known| known == *name));
        let holds_steps = |name: &str| match STEP_KEYS.contains(&name) {
            true => element.select(selector!("[itemscope][itemprop], [typeof][property]")).any(is_a_step),
            // If another property contains the steps, its tag was left unclosed.
            false => element.select(selector!("[itemprop=recipeInstructions]")).next().is_some(),
        };
        let value = match (name, kind_of(element)) {
            (None, Some(kind)) => {
                let inner = item_of(element, kind, free, budget)?;
                free.push(inner);
                continue;
            }
            (Some(_), Some(kind)) => item_of(element, kind, free, budget)?,
            (Some(name), None) if !holds_steps(name) => value_of(element),
            _ => {
                collect(element, item, free, budget)?;
                continue;
            }
        };
        // A section's steps are stored under one key, whichever synonym the page uses.
        let name = name.map_or("", |name| {
            if STEP_KEYS.contains(&name) && item.get("@type").is_some_and(|kind| kind.to_string().contains("HowTo")) {
                "step"
            } else {
                name
            }
        });
        if let Value::Array(values) = item.entry(name).or_insert(json!([])) {
            values.push(value);
        }
    }
    Ok(())
}

fn is_a_step(element: ElementRef) -> bool {
    kind_of(element).is_some_and(|kind| kind.contains("HowTo"))
}

fn item_of(element: ElementRef, kind: &str, free: &mut Vec<Value>, budget: &mut Budget) -> Result<Value> {
    let mut item = Map::from_iter([("@type".to_owned(), Value::from_iter(kind.split_whitespace()))]);
    collect(element, &mut item, free, budget)?;
    let is_a_part = ["HowToStep", "HowToSection", "HowToDirection", "ItemList"].iter().any(|part| kind.contains(part));
    let says_nothing = ["text", "description", "step", "itemlistelement"].iter().all(|key| !item.contains_key(*key));
    if is_a_part && says_nothing && !element.select(selector!("[itemtype], [typeof]")).any(is_a_step) {
        // Nested items each get a copy of the text within them.
        let text = element.inner_html();
        budget.spend(1, text.len())?;
        item.insert("text".into(), text.into());
    }
    Ok(item.into())
}

fn value_of(element: ElementRef) -> Value {
    let attributes: &[&str] = match element.value().name() {
        "img" | "video" | "source" => &["data-src", "src"],
        "link" => &["href"],
        "a" if element.attr("itemprop").is_some_and(|name| name != "name") => &["href"],
        _ => &["content"],
    };
    attributes.iter().find_map(|name| element.attr(name)).map_or_else(|| element.inner_html(), str::to_owned).into()
}
