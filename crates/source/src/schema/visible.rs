//! Finds the steps in a page's visible text, when its structured data has them as one string or not at all.

use hvo_core::procedure::{MAX_STEPS, letters_of};
use itertools::Itertools;
use scraper::{ElementRef, Html};

use super::passage::{self, is_a_heading, items_of, letters, steps_among};
use crate::html::{self, selector};

/// The first words of headings above the steps, normalized by [`letters_of`].
const HEADINGS: &str = "instruction direction method preparation préparation preparación preparazione procedimento \
                        mododepreparo zubereitung anleitung bereiding werkwijze fremgangsmåde gördetsåhär приготовление 作り方 做法";
/// These headings may also stand above the ingredients, so they are tried last.
const WEAKER_HEADINGS: &str = "recipe recept rezept recette receta ricetta";
/// A line with fewer letters could be in the passage by chance.
const TELLING_LETTERS: usize = 12;
/// The most lists, lines and headings that are tried, since each costs a search of the passage.
const MAX_TRIED: usize = 2_000;

pub fn steps_of(page: &Html, passage: &str) -> Vec<String> {
    let own = passage::steps_in(passage);
    let whole = letters_of(&html::plain(passage));
    if whole.len() > hvo_core::procedure::MAX_STEP_BYTES {
        return own;
    }
    let shown = list_within(page, &whole)
        .or_else(|| lines_of(page, &whole).map(steps_among).filter(|lines| lines.len() > own.len()));
    shown.or_else(|| (own.len() < 2).then(|| under_a_heading(page))?).unwrap_or(own)
}

/// Large elements are skipped, because they nest and could make this read the page hundreds of times.
fn is_small(element: ElementRef) -> bool {
    element.descendants().nth(MAX_TRIED).is_none()
}

/// Finds numbered lists whose text is in the passage, which may be a whole article.
fn list_within(page: &Html, whole: &str) -> Option<Vec<String>> {
    let lists = page.select(selector!("ol")).take(MAX_TRIED / 10).filter(|list| is_small(*list)).filter_map(items_of);
    let is_within = |items: &Vec<String>| {
        let joined = letters_of(&items.concat());
        joined.len() >= items.len() * TELLING_LETTERS && whole.contains(&joined)
    };
    let found = lists.filter(is_within).concat();
    // A page may have its steps twice, for print.
    let found = found.into_iter().unique().collect_vec();
    (10 * letters_of(&found.concat()).len() >= whole.len() && found.len() > 1).then_some(found)
}

/// Finds the lines of the page that together make up the passage.
fn lines_of(page: &Html, whole: &str) -> Option<Vec<String>> {
    let mut found = Vec::new();
    let mut from = 0;
    let mut covered = 0;
    for line in html::lines_of(page.root_element(), is_a_heading).into_iter().take(MAX_TRIED) {
        let own = letters_of(&line);
        let rest = &whole[from..];
        let at = if own.len() < TELLING_LETTERS { rest.starts_with(&own).then_some(0) } else { rest.find(&own) };
        // A line that matches far ahead in the passage is a quotation, and not the next step.
        if let Some(at) = at.filter(|&at| 5 * at <= whole.len() && own.contains(char::is_alphabetic)) {
            from += at + own.len();
            covered += own.len();
            found.push(line);
        }
    }
    (5 * covered >= 4 * whole.len() && found.len() > 1).then_some(found)
}

fn under_a_heading(page: &Html) -> Option<Vec<String>> {
    let labels =
        page.select(selector!("h2, h3, h4, h5, [itemprop=recipeInstructions]")).take(MAX_TRIED / 10).collect_vec();
    [HEADINGS, WEAKER_HEADINGS].into_iter().find_map(|words| {
        let is_the_label = |label: &&ElementRef| {
            let text = html::text_of(**label);
            let first_word = letters_of(text.split(':').next().unwrap_or_default());
            words.split_whitespace().any(|word| first_word.strip_prefix(word).is_some_and(|rest| rest.len() <= 1))
        };
        labels.iter().filter(|label| is_small(**label)).filter(is_the_label).find_map(|label| steps_after(*label))
    })
}

fn steps_after(label: ElementRef) -> Option<Vec<String>> {
    let blocks = label
        .next_siblings()
        .filter_map(ElementRef::wrap)
        .take_while(|block| !is_a_heading(*block))
        .take(MAX_STEPS)
        .collect_vec();
    let is_numbered =
        |block: &&ElementRef| block.value().name() == "ol" || block.select(selector!("ol")).next().is_some();
    let list = blocks.iter().filter(is_numbered).find_map(|block| items_of(*block));
    let paragraphs = || {
        let paragraphs = blocks.iter().filter(|block| block.value().name() == "p").map(|block| html::text_of(*block));
        Some(steps_among(paragraphs.filter(|text| letters(text) >= TELLING_LETTERS).collect()))
            .filter(|texts| texts.len() > 1)
    };
    list.or_else(paragraphs)
}
