//! The JSON-LD in a page's scripts.

use scraper::Html;
use serde_json::Value;

use crate::html::selector;
use crate::json::{ensure_few_values, repaired};

/// Returns the documents as a list, and the error of any that mentions steps and cannot be parsed.
pub fn read(page: &Html) -> (Value, Option<String>) {
    let mut documents = Vec::new();
    let mut fault = None;
    for script in page.select(selector!(r#"script[type*="ld+json" i]"#)) {
        let text = script.text().collect::<String>().replace("<![CDATA[", "");
        let json = &text[text.find(['{', '[']).unwrap_or(text.len())..];
        // Whatever follows the value, such as a semicolon, is ignored.
        let parse = |json: &str| serde_json::Deserializer::from_str(json).into_iter::<Value>().next().transpose();
        match ensure_few_values(json).and_then(|()| Ok(parse(json).or_else(|_| parse(&repaired(json)))?)) {
            Ok(document) => documents.extend(document.map(with_lower_keys)),
            Err(cause) if json.contains("Recipe") || json.contains("HowTo") => {
                fault = Some(format!("its JSON-LD is not valid: {cause}"))
            }
            Err(_) => {}
        }
    }
    (Value::Array(documents), fault)
}

pub fn with_lower_keys(value: Value) -> Value {
    match value {
        Value::Object(keys) => {
            keys.into_iter().map(|(key, inner)| (key.to_lowercase(), with_lower_keys(inner))).collect()
        }
        Value::Array(items) => items.into_iter().map(with_lower_keys).collect(),
        other => other,
    }
}
