//! Splits one string that holds all the steps, using whatever markup, numbers or line breaks remain in it.

use std::sync::LazyLock;

use hvo_core::procedure::StepMarker;
use itertools::Itertools;
use regex::Regex;
use scraper::ElementRef;

use super::without_markup;
use crate::html::{self, selector};
use crate::step_list;

/// Among sentences, a line of at most this many words without a full stop is a heading.
const HEADING_WORDS: usize = 4;
/// A longer passage stays one step, and is then rejected for its size.
const MAX_BYTES: usize = 256 << 10;

pub fn letters(text: &str) -> usize {
    text.chars().filter(|c| c.is_alphanumeric()).count()
}

pub fn is_a_heading(element: ElementRef) -> bool {
    matches!(element.value().name(), "h1" | "h2" | "h3" | "h4" | "h5" | "h6" | "figcaption" | "button")
}

fn if_several(texts: Vec<String>) -> Option<Vec<String>> {
    let texts = texts.iter().map(|text| without_markup(text)).filter(|text| text.contains(char::is_alphabetic));
    Some(texts.collect_vec()).filter(|texts| texts.len() > 1)
}

/// The items, if the passage is a list from its start to its end: in HTML, or as "1. Boil. 2. Pour."
pub fn list_in(passage: &str) -> Option<Vec<String>> {
    if passage.len() > MAX_BYTES {
        return None;
    }
    let in_html = || items_of(html::parse_loosely(passage).ok()?.root_element());
    let has_lines = passage.trim().contains('\n') || passage.contains("<p");
    passage.contains("<li").then(in_html).flatten().or_else(|| (!has_lines).then(|| numbered(&html::plain(passage)))?)
}

pub fn steps_in(passage: &str) -> Vec<String> {
    if passage.len() > MAX_BYTES {
        return vec![passage.to_owned()];
    }
    let lines = || {
        let is_html = ["<p", "<br", "<div"].iter().any(|tag| passage.contains(tag));
        let in_html = || Some(html::lines_of(html::parse_loosely(passage).ok()?.root_element(), is_a_heading));
        let lines = is_html.then(in_html).flatten().map_or(passage.to_owned(), |lines| lines.join("\n"));
        if_several(steps_among(step_list::list_in(&lines).items))
    };
    let text = html::plain(passage);
    let found = list_in(passage)
        .or_else(|| numbered(&text).filter(|items| lines().is_none_or(|lines| lines.len() < items.len())));
    found.or_else(lines).or_else(|| glued(&text)).unwrap_or(vec![text])
}

/// The outermost items, if they hold nearly all of the element's text.
pub fn items_of(root: ElementRef) -> Option<Vec<String>> {
    let is_an_item = |node: &ego_tree::NodeRef<scraper::Node>| {
        node.value().as_element().is_some_and(|element| element.name() == "li")
    };
    let is_outermost =
        |item: &ElementRef| !item.ancestors().take_while(|node| node.id() != root.id()).any(|node| is_an_item(&node));
    let items = if_several(root.select(selector!("li")).filter(is_outermost).map(html::text_of).collect())?;
    let all: usize = html::lines_of(root, is_a_heading).iter().map(|line| letters(line)).sum();
    (4 * items.iter().map(|item| letters(item)).sum::<usize>() >= 3 * all).then_some(items)
}

fn without_headings(mut lines: Vec<String>) -> Vec<String> {
    let is_marked =
        |line: &str| StepMarker::at_start(line).filter(|mark| mark.is_set_off).map(|mark| !mark.rest.is_empty());
    // A number on its own line labels the next line, so it is dropped.
    lines.retain(|line| is_marked(line) != Some(false));
    let is_a_sentence = |line: &String| line.trim_end().ends_with(['.', '!', '?', ')', '*', '。', '۔']);
    let are_sentences = 2 * lines.iter().filter(|line| is_a_sentence(line)).count() > lines.len();
    lines.retain(|line| {
        let is_short = !is_a_sentence(line) && line.split_whitespace().count() <= HEADING_WORDS && letters(line) < 40;
        is_marked(line).is_some() || !(is_short && (are_sentences || line.ends_with(':')))
    });
    lines
}

/// Drops headings, and splits any line that holds several numbered steps.
pub fn steps_among(lines: Vec<String>) -> Vec<String> {
    without_headings(lines.into_iter().flat_map(|line| numbered(&line).unwrap_or(vec![line])).collect())
}

/// Splits before each consecutive number, if the text starts with 1.
fn numbered(text: &str) -> Option<Vec<String>> {
    static NUMBER: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?:^|[^\d\s][.!)]?|\s)\s*((?i:step\s*)?(\d{1,3})(?:[.)．、:]\s*(?:\D|$)|[.):]\s+\d))")
            .expect("the pattern is valid")
    });
    let mut starts = Vec::new();
    let mut from = 0;
    while let Some(found) = NUMBER.captures_at(text, from) {
        let [mark, number] = [found.get(1)?, found.get(2)?];
        // A number that follows a word may end a sentence, as in "Divide by 2. Then wait."
        let follows_a_word = text[..mark.start()].trim_end().ends_with(char::is_alphabetic);
        let ends_a_sentence = follows_a_word && text[number.end()..].starts_with(". ") && text.ends_with(['.', '!']);
        if number.as_str().parse() == Ok(starts.len() + 1) && !ends_a_sentence {
            starts.push(mark.start());
        }
        from = number.end();
    }
    starts.first().filter(|&&first| first == 0)?;
    if_several(
        starts
            .into_iter()
            .chain([text.len()])
            .tuple_windows()
            .map(|(start, end)| text[start..end].to_owned())
            .collect(),
    )
}

/// Splits where a full stop touches a capital letter, which is what stripping the tags between steps leaves.
fn glued(text: &str) -> Option<Vec<String>> {
    static SEAM: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"[\p{Ll}\d)][.!?]\)?(\p{Lu})[\p{Ll} ]").expect("the pattern is valid"));
    let seams = SEAM.captures_iter(text).filter_map(|found| Some(found.get(1)?.start()));
    let edges = [0].into_iter().chain(seams).chain([text.len()]);
    if_several(edges.tuple_windows().map(|(start, end)| text[start..end].to_owned()).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_way_of_joining_steps_is_undone() {
        let steps = ["Boil 1.5 litres.", "Divide it by 2. Wait.", "Pour."];
        let numbered = (1..).zip(steps).map(|(number, step)| format!("{number}. {step}")).collect_vec();
        for passage in [
            steps.join("\n"),
            steps.join(""),
            steps.join("<br>"),
            format!("For the tea:\r\n\r\n{}", steps.join("\r\n\r\n")),
            format!("<h3>Method</h3><p>{}</p>", steps.join("</p><p>")),
            format!("<ol><li><p>{}</p></li></ol>", steps.join("</p></li><li><p>")),
        ] {
            assert_eq!(steps_in(&passage), steps, "{passage}");
        }
        for between in ["", " ", "\n"] {
            assert_eq!(steps_in(&numbered.join(between)), numbered);
        }
        assert_eq!(steps_in("Boil it. Pour it."), ["Boil it. Pour it."]);
    }
}
