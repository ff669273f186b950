//! Parses HTML within size limits, and extracts its visible text.

use std::borrow::Cow;
use std::sync::LazyLock;

use anyhow::{Context, Result, ensure};
use ego_tree::NodeRef;
use encoding_rs::Encoding;
use html5ever::tendril::{StrTendril, TendrilSink};
use hvo_core::procedure::tidy;
use regex::Regex;
use scraper::{ElementRef, Html, HtmlTreeSink, Node};

use super::text::{MAX_TEXT_BYTES, NOT_UTF8};

/// Parsing is quadratic in nesting. Browsers stop nesting at 512, and wikiHow's pages reach about 30.
const MAX_DEPTH: usize = 256;
const MAX_NODES: usize = 500_000;
/// The limits are checked after each chunk, which is small enough that it cannot nest far past them.
const CHUNK_BYTES: usize = 8 << 10;

macro_rules! selector {
    ($css:literal) => {{
        static SELECTOR: std::sync::LazyLock<scraper::Selector> =
            std::sync::LazyLock::new(|| scraper::Selector::parse($css).expect("the selector is valid"));
        &*SELECTOR
    }};
}
pub(super) use selector;

/// Decodes a page. UTF-8 is tried first, since a page that an editor saved again may still declare its old encoding.
pub fn text_in(page: &[u8]) -> Result<Cow<'_, str>> {
    static DECLARED: LazyLock<regex::bytes::Regex> = LazyLock::new(|| {
        regex::bytes::Regex::new(r#"(?i-u)<meta[^>]+charset\s*=\s*["']?([\w-]+)"#).expect("the pattern is valid")
    });
    let declared = || Some(Encoding::for_label(&DECLARED.captures(page)?[1])?.decode(page).0);
    str::from_utf8(page).ok().map(Cow::from).or_else(declared).context(NOT_UTF8)
}

/// Matches a real HTML tag or comment. There is none in "Press <Enter> if a<b".
static TAG: LazyLock<Regex> = LazyLock::new(|| {
    let inline =
        "b i u s em strong span font sub sup small mark abbr kbd code tt ruby rt img picture video source br hr wbr";
    let blocks = "p div ul ol li dl dt dd h1 h2 h3 h4 h5 h6 table thead tbody tr td th pre blockquote center section article \
                  figure figcaption details summary script style noscript iframe svg path g use meta link input button label ins";
    let names = format!("{inline} {blocks}").replace(' ', "|");
    let attribute = r#"\s+[\w:-]+\s*=\s*(?:"[^"]*"|'[^']*'|[^\s<>]+)"#;
    // Upper-case tags are matched only if they cannot be the name of a keyboard key.
    let pattern = format!(
        r"</?(?:{names}|BR|LI|FONT|STRONG)(?:{attribute}(?:{attribute}|\s+[\w-]+)*)?\s*/?>|<a{attribute}[^<>]*>|</a>|<!--|<[A-Z]>[^<]*</[A-Z]>"
    );
    Regex::new(&pattern).expect("the pattern is valid")
});

pub(crate) fn is_markup(text: &str) -> bool {
    TAG.is_match(text)
}

/// Parses text that may mix real tags with a literal `<`.
pub(crate) fn parse_loosely(text: &str) -> Result<Html> {
    let mut escaped = String::new();
    let mut end = 0;
    for tag in TAG.find_iter(text) {
        escaped += &text[end..tag.start()].replace('<', "&lt;");
        escaped += tag.as_str();
        end = tag.end();
    }
    parse(&(escaped + &text[end..].replace('<', "&lt;")))
}

pub fn plain(text: &str) -> String {
    if !text.contains(['<', '&']) {
        return tidy(text);
    }
    parse_loosely(text).map_or_else(|_| tidy(text), |page| text_of(page.root_element()))
}

pub fn parse(mut text: &str) -> Result<Html> {
    ensure!(text.len() <= MAX_TEXT_BYTES, "the page is over the limit of {} MB", MAX_TEXT_BYTES >> 20);
    let mut parser = html5ever::parse_document(HtmlTreeSink::new(Html::new_document()), Default::default());
    while !text.is_empty() {
        let (chunk, rest) = text.split_at(text.floor_char_boundary(CHUNK_BYTES));
        parser.process(StrTendril::from(chunk));
        text = rest;
        let page = parser.tokenizer.sink.sink.0.borrow();
        let depth = page.tree.nodes().next_back().map_or(0, |newest| newest.ancestors().count());
        ensure!(depth <= MAX_DEPTH, "the page nests over the limit of {MAX_DEPTH} elements deep");
        ensure!(page.tree.nodes().len() <= MAX_NODES, "the page is over the limit of {MAX_NODES} nodes");
    }
    Ok(parser.finish())
}

pub(crate) fn has_class(element: &scraper::node::Element, class: &str) -> bool {
    element.classes().any(|own| own == class)
}

/// Returns the pieces of text below `root` in reading order, each with its node. Elements that `is_skipped` accepts
/// give nothing, a formula gives its source, and the edges of blocks give a space.
pub fn pieces<'a>(root: ElementRef<'a>, is_skipped: impl Fn(ElementRef) -> bool) -> Vec<(NodeRef<'a, Node>, &'a str)> {
    enum Visit<'a> {
        Enter(NodeRef<'a, Node>),
        LeaveBlock(NodeRef<'a, Node>),
    }
    let mut found = Vec::new();
    let mut pending = Vec::from_iter(root.children().rev().map(Visit::Enter));
    while let Some(visit) = pending.pop() {
        let node = match visit {
            Visit::Enter(node) => node,
            Visit::LeaveBlock(node) => {
                found.push((node, " "));
                continue;
            }
        };
        found.extend(node.value().as_text().map(|text| (node, &**text)));
        let Some(element) = ElementRef::wrap(node) else { continue };
        match element.value().name() {
            "script" | "style" | "noscript" | "template" | "video" | "iframe" | "svg" => continue,
            _ if is_skipped(element) => continue,
            "math" => {
                found.extend(element.attr("alttext").map(|source| (node, formula(source))));
                continue;
            }
            "br" | "p" | "div" | "li" | "ul" | "ol" | "dd" | "dt" | "td" | "th" | "caption" | "pre" | "blockquote"
            | "center" | "h1" | "h2" | "h3" | "h4" | "h5" | "h6" => {
                found.push((node, " "));
                pending.push(Visit::LeaveBlock(node));
            }
            _ => {}
        }
        pending.extend(node.children().rev().map(Visit::Enter));
    }
    found
}

/// MediaWiki wraps each formula's TeX in a style command.
fn formula(source: &str) -> &str {
    source.strip_prefix(r"{\displaystyle ").and_then(|inner| inner.strip_suffix('}')).unwrap_or(source)
}

pub fn join<'a>(pieces: impl IntoIterator<Item = &'a (NodeRef<'a, Node>, &'a str)>) -> String {
    tidy(&pieces.into_iter().map(|(_, text)| *text).collect::<String>())
}

/// Splits an element's text into lines at block edges and `<br>`.
pub fn lines_of(element: ElementRef, is_skipped: impl Fn(ElementRef) -> bool) -> Vec<String> {
    let pieces = pieces(element, is_skipped);
    let lines = pieces.split(|(node, text)| node.value().is_element() && *text == " ");
    lines.map(join).filter(|line| line.contains(char::is_alphanumeric)).collect()
}

pub fn text_of(element: ElementRef) -> String {
    join(&pieces(element, |_| false))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blocks_part_words_and_inline_elements_do_not() {
        let page = parse("<p>Mix<b>ing</b><script>no()</script><ul><li>one<li>two</ul>x&nbsp;&lt;y<br>z").unwrap();
        assert_eq!(text_of(page.root_element()), "Mixing one two x <y z");
    }

    #[test]
    fn deep_nesting_is_refused_however_it_is_written() {
        for opening in ["<div>", "<svg><g>", "<b>", "<table><tr><td>", "<template>"] {
            let error = parse(&opening.repeat(200_000)).map(drop).unwrap_err();
            assert!(error.to_string().contains("nests over the limit"), "{opening}: {error}");
        }
    }
}
