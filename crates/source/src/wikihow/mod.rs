//! wikiHow's article markup, from 2020 on, in any language. Only classes and structure are read: ids and most words
//! on a page are translated.

mod step;

use std::sync::LazyLock;

use hvo_core::procedure::{Kind, Procedure};
use regex::Regex;
use scraper::{ElementRef, Html};
use url::Url;

use self::step::Links;
pub use self::step::clip_url;
use super::budget::Budget;
use super::html::{has_class, join, pieces, selector, text_of};
use super::page::{Article, PageError, web_link};

/// Methods and parts differ only in the word before their number.
const PART_WORDS: [&str; 16] = [
    "part",
    "teil",
    "deel",
    "část",
    "часть",
    "bagian",
    "phần",
    "kısım",
    "パート",
    "部分",
    "파트",
    "ส่วน",
    "भाग",
    "جزء",
    "بخش",
    "bölüm",
];
const METHOD_WORDS: [&str; 14] = [
    "method",
    "méthode",
    "método",
    "metod",
    "метод",
    "phương pháp",
    "yöntem",
    "方法",
    "방법",
    "วิธี",
    "विधि",
    "طريقة",
    "روش",
    "cách",
];

#[derive(Default)]
struct PageConfig {
    article_id: Option<i64>,
    revision: Option<i64>,
    namespace: Option<i64>,
    video_root: Option<String>,
}

impl PageConfig {
    fn of(page: &Html) -> Self {
        static ENTRY: LazyLock<Regex> = LazyLock::new(|| {
            let pattern =
                r#"(wgArticleId|wgCurRevisionId|wgNamespaceNumber|videoRoot)["']? ?: ?(?:(-?[0-9]+)|["']([^"']+)["'])"#;
            Regex::new(pattern).expect("the pattern is valid")
        });
        let mut config = Self::default();
        let scripts = page.select(selector!("script")).flat_map(|script| script.text());
        for found in scripts.flat_map(|script| ENTRY.captures_iter(script)) {
            let number = found.get(2).and_then(|digits| digits.as_str().parse().ok());
            match &found[1] {
                "wgArticleId" => config.article_id = config.article_id.or(number),
                "wgCurRevisionId" => config.revision = config.revision.or(number),
                "wgNamespaceNumber" => config.namespace = config.namespace.or(number),
                _ => config.video_root = config.video_root.or(found.get(3).map(|url| url.as_str().replace(r"\/", "/"))),
            }
        }
        config
    }
}

/// The caller fills in the ids, the groups and the page's URL.
pub fn read(page: &Html, base: Option<&Url>) -> Result<Article, PageError> {
    let config = PageConfig::of(page);
    if let Some(what) = other_kind_of_page(page, &config) {
        return Err(PageError::NotAnArticle(format!("not an article: {what}")));
    }
    let video_root = web_link(base, config.video_root.as_deref().unwrap_or("/video"));
    let links = Links { base, video_root };
    let title = page.select(selector!("h1#section_0")).chain(page.select(selector!("h1"))).next().map(text_of);
    // The first crumb is the index of all categories.
    let categories: Vec<String> = page.select(selector!("ul#breadcrumb li a")).skip(1).map(text_of).collect();

    let mut budget = Budget::of_record();
    let mut procedures = Vec::new();
    for section in page.select(selector!("div.section.steps")) {
        let (kind, name) = heading_of(section);
        for (subheading, items) in lists_of(section) {
            let steps = budget.steps(items, |item| step::read(item, &links))?;
            if steps.is_empty() {
                continue;
            }
            let names: Vec<&str> =
                [&name, &subheading].into_iter().filter(|name| !name.is_empty()).map(|name| &**name).collect();
            procedures.push(budget.section(Procedure {
                title: title.clone().unwrap_or_default(),
                kind,
                section: names.join(": "),
                categories: categories.clone(),
                steps,
                ..Procedure::default()
            })?);
        }
    }
    // An unlabelled list beside labelled ones is of their kind.
    if let Some(labelled) = procedures.iter().map(|procedure| procedure.kind).find(|kind| *kind != Some(Kind::Single)) {
        procedures
            .iter_mut()
            .filter(|procedure| procedure.kind == Some(Kind::Single))
            .for_each(|lone| lone.kind = labelled);
    }
    if procedures.is_empty() {
        let reason = "no steps found: the page has neither wikiHow's step lists of 2020 on, nor schema.org steps";
        return Err(PageError::Unrecognized(reason.into()));
    }
    Ok(Article { procedures, revision: config.revision })
}

fn other_kind_of_page(page: &Html, config: &PageConfig) -> Option<&'static str> {
    let marked = selector!(".pagepolicy, .questions_as_methods_articles, body.quiz_article, body.page-Main_Page");
    let mark = page.select(marked).next().map(|element| element.value());
    match mark {
        Some(mark) if has_class(mark, "pagepolicy") => Some("it is withheld for quality review"),
        Some(mark) if has_class(mark, "quiz_article") => Some("it is a quiz"),
        Some(mark) if has_class(mark, "page-Main_Page") => Some("it is the home page"),
        Some(_) => Some("it is a list of questions and answers, which have no order"),
        None if config.namespace.is_some_and(|namespace| namespace != 0) => {
            Some("it is a project, user or special page")
        }
        None if config.article_id == Some(0) => Some("the site has no article of this name (not found)"),
        None => None,
    }
}

/// A section's kind and name. A lone list has no label, and its heading is only the word "Steps".
fn heading_of(section: ElementRef) -> (Option<Kind>, String) {
    let label = section.select(selector!(".altblock")).next().map(text_of).unwrap_or_default().to_lowercase();
    if label.is_empty() {
        return (Some(Kind::Single), String::new());
    }
    let has_any = |words: &[&str]| words.iter().any(|word| label.contains(word));
    let kind = has_any(&METHOD_WORDS).then_some(Kind::Method).or(has_any(&PART_WORDS).then_some(Kind::Part));
    let name = |heading| join(&pieces(heading, |inner| has_class(inner.value(), "method_label")));
    (kind, section.select(selector!(".mw-headline")).next().map(name).unwrap_or_default())
}

/// Returns a section's items by subheading. Lists that are separated only by an image or a paragraph are joined.
fn lists_of(section: ElementRef<'_>) -> Vec<(String, Vec<ElementRef<'_>>)> {
    let mut lists = vec![(String::new(), Vec::new())];
    for element in section.select(selector!(".section_text h4, .section_text h5, ol.steps_list_2")) {
        let is_item =
            |node: ego_tree::NodeRef<scraper::Node>| node.value().as_element().is_some_and(|e| e.name() == "li");
        if element.ancestors().take_while(|ancestor| ancestor.id() != section.id()).any(is_item) {
            continue;
        }
        match lists.last_mut() {
            Some((_, items)) if element.value().name() == "ol" => {
                items.extend(element.child_elements().filter(|child| is_item(**child)));
            }
            _ => lists.push((text_of(element), Vec::new())),
        }
    }
    lists
}
