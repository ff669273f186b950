//! Repairs the almost-JSON that templates, chat models and Python's `print` write.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde::de::IgnoredAny;

use crate::text::MAX_TEXT_BYTES;

/// Strings are matched first, so that nothing inside one is repaired by mistake.
static FAULT: LazyLock<Regex> = LazyLock::new(|| {
    let parts = [
        r#"(?<string>"(?:[^"\\]|\\.)*"|'(?:[^'\\\n]|\\.)*')"#,
        r"(?<comment>//[^\n]*|/\*.*?\*/|```\w*)",
        r",(?<closing>\s*[}\]])",
        r"(?<word>-?\b(?:NaN|nan|Infinity|None|True|False)\b)",
    ];
    Regex::new(&format!("(?s){}", parts.join("|"))).expect("the pattern is valid")
});
static IN_A_STRING: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"(?s)\\u[[:xdigit:]]{4}|\\.|["\x00-\x1f]"#).expect("the pattern is valid"));

/// Removes comments and trailing commas, and converts Python's strings and literals to JSON's.
pub fn repaired(json: &str) -> Cow<'_, str> {
    FAULT.replace_all(json, |found: &Captures| match ["string", "closing", "word"].map(|name| found.name(name)) {
        [Some(string), ..] => {
            format!("\"{}\"", IN_A_STRING.replace_all(&string.as_str()[1..string.len() - 1], escaped))
        }
        [_, Some(closing), _] => closing.as_str().to_owned(),
        [.., Some(word)] if ["True", "False"].contains(&word.as_str()) => word.as_str().to_lowercase(),
        [.., Some(_)] => "null".to_owned(),
        // Line breaks are kept, so that error messages give the right line.
        _ => found[0].matches('\n').collect(),
    })
}

fn escaped(found: &Captures) -> String {
    let written = &found[0];
    let character = match written.strip_prefix('\\') {
        Some(escape) if escape.len() == 5 || r#""\/bfnrt"#.contains(escape) => return written.to_owned(),
        Some("'") => "'",
        _ => written,
    };
    let quoted = serde_json::Value::from(character).to_string();
    quoted[1..quoted.len() - 1].to_owned()
}

/// Returns the repaired text, or the original if it is already valid or cannot be repaired.
pub fn valid(json: &str) -> Cow<'_, str> {
    let is_valid =
        |json: &str| serde_json::Deserializer::from_str(json).into_iter::<IgnoredAny>().all(|value| value.is_ok());
    let needs_repair = json.len() <= MAX_TEXT_BYTES && !is_valid(json);
    needs_repair.then(|| repaired(json)).filter(|repaired| is_valid(repaired)).unwrap_or(json.into())
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn repairs_keep_what_strings_say() {
        let written = "```json\n// ours\n{'a': [1, NaN, True,], \"b\": \"don\\'t, ] // C:\\dir\ttab\nline\\u00e9\", 'c': 'a \"b\"',}\n```";
        let right = json!({"a": [1, null, true], "b": "don't, ] // C:\\dir\ttab\nline\u{e9}", "c": "a \"b\""});
        assert_eq!(valid(written).parse::<Value>().unwrap(), right);
        assert_eq!(valid("{\"a\": [1,"), "{\"a\": [1,");
    }
}
