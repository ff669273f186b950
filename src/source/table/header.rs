//! Which row is the header, and which column is which.

use std::collections::BTreeMap;

use clap::ValueEnum;

use super::{HEADER_ROWS, Row};
use crate::procedure::letters_of;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
pub enum Column {
    Procedure,
    Section,
    Title,
    Step,
    Headline,
    Text,
    Image,
    Video,
    Start,
    End,
    Group,
    Split,
}

impl Column {
    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }

    /// The header that HT-Step uses for it.
    fn alias(self) -> Option<&'static str> {
        match self {
            Self::Procedure => Some("activity"),
            Self::Section => Some("variation"),
            Self::Step => Some("step_index"),
            Self::Text => Some("paragraph"),
            _ => None,
        }
    }
}

/// The user's own headers, from `--column`.
pub type Columns = BTreeMap<Column, String>;

/// Where each column stands in a row.
pub type Places = BTreeMap<Column, usize>;

pub enum Layout {
    Steps(Places),
    /// `Title`, `Headline` and `Text`, with `Section` in the table that has a row for each step.
    Koupaee(Places),
}

/// Headers are compared without regard to case, spaces and punctuation, nor to a unit as in "Start (s)".
pub fn position(row: &Row, header: &str) -> Option<usize> {
    let is_named = |cell: &str| {
        if letters_of(header).is_empty() { cell == header.trim() } else { letters_of(cell) == letters_of(header) }
    };
    let without_unit = |cell: &String| is_named(cell.split(['(', '[']).next().unwrap_or_default());
    row.cells.iter().position(|cell| is_named(cell)).or_else(|| row.cells.iter().position(without_unit))
}

fn places_in(row: &Row, columns: &Columns) -> Places {
    let mut places: Places =
        columns.iter().filter_map(|(&column, header)| Some((column, position(row, header)?))).collect();
    for &column in Column::value_variants().iter().filter(|column| !columns.contains_key(column)) {
        let usual = position(row, &column.name()).or_else(|| position(row, column.alias()?));
        // A header that the user gave another meaning has lost its usual one.
        places.extend(usual.filter(|at| !places.values().any(|taken| taken == at)).map(|at| (column, at)));
    }
    places
}

pub fn layout_of(row: &Row, columns: &Columns) -> Option<Layout> {
    let mut places = places_in(row, columns);
    let has = |wanted: &[Column]| wanted.iter().filter(|column| places.contains_key(column)).count();
    if has(&[Column::Procedure]) == 1 && has(&[Column::Headline, Column::Text, Column::Image, Column::Video]) > 0 {
        return columns.keys().all(|column| places.contains_key(column)).then_some(Layout::Steps(places));
    }
    // Their order of columns tells their tables from a user's own that lacks `procedure`.
    let names: Vec<String> = row.cells.iter().map(|cell| letters_of(cell)).filter(|name| !name.is_empty()).collect();
    let is_koupaee =
        names == ["headline", "title", "text"] || names == ["overview", "headline", "text", "sectionlabel", "title"];
    places.extend(position(row, "sectionLabel").map(|at| (Column::Section, at)));
    (is_koupaee && columns.is_empty()).then_some(Layout::Koupaee(places))
}

/// Why none of `rows` is a header, judged by the one that comes nearest.
pub fn explain_absence(rows: Vec<Row>, columns: &Columns) -> String {
    let nearest =
        rows.iter().take(HEADER_ROWS).rev().max_by_key(|row| (places_in(row, columns).len(), row.cells.len()));
    let Some(row) = nearest else { return "it is empty".into() };
    let places = places_in(row, columns);
    let headers = row.cells.iter().take(16).map(|cell| cell.chars().take(30).collect());
    let found = format!("its columns are {:?}", headers.collect::<Vec<String>>());
    match columns.iter().find(|(column, _)| !places.contains_key(column)) {
        Some((column, header)) => format!("it has no column {header:?} to take as {}; {found}", column.name()),
        None if !places.contains_key(&Column::Procedure) => {
            format!("it has no column \"procedure\"; {found}. Say which it is with --column procedure=HEADER")
        }
        None => format!(
            "it has none of the columns headline, text, image and video; {found}. Name one with --column text=HEADER"
        ),
    }
}
