//! Koupaee and Wang's wikiHow tables of 2018: wikihowAll.csv has a row for each method, wikihowSep.csv for each step.

use std::collections::HashSet;

use anyhow::{Result, ensure};
use hvo_core::procedure::{Procedure, Step, tidy};
use hvo_core::workspace::digest::Digest;

use super::header::ColumnIndices;
use super::steps::for_each_procedure;
use super::{Body, Column, Row};
use crate::{Source, budget};

const LICENCE: &str = "CC BY-NC-SA 3.0";

pub fn read(source: &mut Source, body: &Body, indices: &ColumnIndices) -> Result<()> {
    source.read_as = "Koupaee and Wang's wikiHow table";
    let [title, headline, text, section] =
        [Column::Title, Column::Headline, Column::Text, Column::Section].map(|column| indices.get(&column).copied());
    let mut titles = HashSet::new();
    body.for_each_row(|row| {
        titles.insert(Digest::of(row.cell(title)).prefix());
        Ok(())
    })?;

    let mut emit = |row: &Row, steps: Result<Vec<Step>>| {
        let article = article_of(row.cell(title), |other| titles.contains(&Digest::of(other).prefix()));
        let procedure = || {
            ensure!(!article.is_empty(), "the row has no title");
            Ok(Procedure {
                id: source.unique_id(row.cell(title).to_owned()),
                title: article.to_owned(),
                group: article.to_owned(),
                section: row.cell(section).to_owned(),
                language: "en".into(),
                licence: LICENCE.into(),
                steps: steps?,
                ..Procedure::default()
            })
        };
        let procedure = procedure();
        source.emit(body.sheet.location(row.number), procedure)
    };
    if section.is_none() {
        return body.for_each_row(|row| emit(&row, steps_of(row.cell(headline), row.cell(text))));
    }
    let step = |row: &Row| Ok(step_of(row.cell(headline), row.cell(text)));
    for_each_procedure(
        body,
        &[],
        None,
        [title, section],
        |cells| cells.map(String::from),
        |rows| emit(&rows[0], budget::steps(&rows, step)),
    )
}

/// Strips the method number that is appended to a title. A number counts as a method's if the table has methods 1 and 2
/// of the remaining title ("Windows 101" and "Windows 102"), or if it touches a lower-case letter or a bracket
/// ("Rice2").
fn article_of(title: &str, is_title: impl Fn(&str) -> bool) -> &str {
    let bare = title.trim_end_matches(|c: char| c.is_ascii_digit());
    let stems = [2, 1]
        .into_iter()
        .filter(|digits| bare.len() + digits <= title.len())
        .map(|digits| title.split_at(title.len() - digits));
    let has_methods = |(stem, number): &(&str, &str)| {
        !number.starts_with('0') && ["1", "2"].iter().all(|method| is_title(&format!("{stem}{method}")))
    };
    let is_glued = title.len() - bare.len() <= 2 && bare.ends_with(|c: char| c.is_lowercase() || ")\"?!".contains(c));
    stems.into_iter().find(has_methods).map_or(if is_glued { bare } else { title }, |(stem, _)| stem).trim_end()
}

/// Descriptions are separated by commas and also contain them, so they are kept only if their number matches.
fn steps_of(headlines: &str, descriptions: &str) -> Result<Vec<Step>> {
    // This restores the line break that trimming removed after a final comma.
    let headlines = format!("{headlines}\n");
    let headlines: Vec<&str> = headlines.split(",\n").collect();
    let mut descriptions = split_descriptions(descriptions);
    if descriptions.len() != headlines.len() {
        descriptions = vec![""; headlines.len()];
    }
    budget::steps(headlines.into_iter().zip(descriptions), |(headline, text)| Ok(step_of(headline, text)))
}

fn step_of(headline: &str, text: &str) -> Option<Step> {
    Some(Step { headline: tidy(headline), text: description(text), ..Step::default() }).filter(Step::has_text)
}

/// A comma separates descriptions if it starts a line, follows another separator, or stands between two sentences.
fn split_descriptions(text: &str) -> Vec<&str> {
    let mut parts = Vec::new();
    let mut start = 0;
    for (at, _) in text.match_indices(',') {
        let before = &text[start..at];
        let after = &text[at + 1..];
        let starts_a_sentence = after.trim_start().chars().next().is_none_or(|c| c.is_uppercase() || c == ',');
        let ends_a_sentence = before.ends_with(['.', ';', '!', '?'])
            && !["etc.", "e.g.", "i.e."].iter().any(|short| before.ends_with(short));
        if before.trim().is_empty() || before.ends_with('\n') || (ends_a_sentence && starts_a_sentence) {
            parts.push(before);
            start = at + 1;
        }
    }
    parts.push(&text[start..]);
    parts
}

/// An article's first description ends in a stray semicolon, which would reveal the first step.
fn description(text: &str) -> String {
    tidy(text).trim_end_matches([';', ' ']).to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_methods_number_leaves_the_title_and_a_titles_own_stays() {
        let titles = [
            "Cook Rice1",
            "Cook Rice2",
            "Cook Rice12",
            "Boil Eggs3",
            "Use Windows 101",
            "Use Windows 102",
            "Use Windows 10",
            "Fix a PS3",
            "Play 2048",
        ];
        let articles = titles.map(|title| article_of(title, |other| titles.contains(&other)));
        assert_eq!(
            articles,
            [
                "Cook Rice",
                "Cook Rice",
                "Cook Rice",
                "Boil Eggs",
                "Use Windows 10",
                "Use Windows 10",
                "Use Windows 10",
                "Fix a PS3",
                "Play 2048"
            ]
        );
    }

    #[test]
    fn descriptions_are_kept_only_where_they_line_up() {
        let texts = |descriptions| {
            steps_of("Rinse, well.,\nBoil.,\nServe.", descriptions)
                .unwrap()
                .into_iter()
                .map(|step| step.text)
                .collect::<Vec<_>>()
        };
        assert_eq!(
            texts("Use a sieve, bowl, etc., Or not.;\n,, Add salt, too."),
            ["Use a sieve, bowl, etc., Or not.", "", "Add salt, too."]
        );
        assert_eq!(texts("One., Two., Three."), ["One.", "Two.", "Three."]);
        assert_eq!(texts("One, two\n, Three."), ["", "", ""]);
    }
}
