//! Finds a table's header row, and the meaning of each column.

use std::collections::BTreeMap;

use clap::ValueEnum;
use hvo_core::procedure::letters_of;

use super::times::TimeUnit;
use super::wide::Wide;
use super::{HEADER_ROWS, Row};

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
    Duration,
    After,
    Group,
    Split,
}

impl Column {
    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }

    /// The names that HT-Step and other datasets use for this column.
    fn aliases(self) -> &'static [&'static str] {
        match self {
            Self::Procedure => &["activity"],
            Self::Section => &["variation"],
            Self::Step => &["step_index", "step_number", "step_no", "step_order", "order"],
            Self::Text => &["paragraph", "steps"],
            Self::Image => &["images"],
            Self::Start => &["begin"],
            Self::End => &["stop"],
            Self::After => &["depends on", "dependencies", "predecessors"],
            _ => &[],
        }
    }
}

fn words_of(header: &str) -> Vec<String> {
    let words = header.split(|c: char| !c.is_alphanumeric() && c != ':').filter(|word| !word.is_empty());
    words.map(str::to_lowercase).collect()
}

/// Returns the last unit that the header names, as in "Start (ms)". ELAN's "Begin Time - ss.msec" means seconds.
pub fn unit_of(header: &str) -> TimeUnit {
    let words = words_of(header);
    let has_seconds = words.iter().any(|word| word.ends_with("ss"));
    words.iter().rev().find_map(|word| TimeUnit::named(word)).filter(|_| !has_seconds).unwrap_or(TimeUnit::Seconds)
}

/// Finds a time column such as "start_time", "End frame" or "start_ms".
fn time_position(row: &Row, name: &str) -> Option<usize> {
    row.cells.iter().position(|cell| {
        let words = words_of(cell.split(['(', '[']).next().unwrap_or_default());
        let is_about_time = |word: &String| {
            ["time", "in", "tc", "timecode"].contains(&word.as_str()) || TimeUnit::named(word).is_some()
        };
        words.split_first().is_some_and(|(first, rest)| first == name && rest.iter().all(is_about_time))
    })
}

/// The user's own headers, from `--column`.
pub type Columns = BTreeMap<Column, String>;

pub type ColumnIndices = BTreeMap<Column, usize>;

pub enum Layout {
    Steps(ColumnIndices),
    Wide(Wide),
    /// `Title`, `Headline` and `Text`, with `Section` in the table that has a row for each step.
    Koupaee(ColumnIndices),
}

/// Finds a column by its header, ignoring case, spaces, punctuation, and a unit as in "Start (s)".
pub fn position(row: &Row, header: &str) -> Option<usize> {
    let is_named = |cell: &str| {
        if letters_of(header).is_empty() { cell == header.trim() } else { letters_of(cell) == letters_of(header) }
    };
    let without_unit = |cell: &String| is_named(cell.split(['(', '[']).next().unwrap_or_default());
    row.cells.iter().position(|cell| is_named(cell)).or_else(|| row.cells.iter().position(without_unit))
}

fn indices_in(row: &Row, columns: &Columns) -> ColumnIndices {
    let mut indices: ColumnIndices =
        columns.iter().filter_map(|(&column, header)| Some((column, position(row, header)?))).collect();
    for &column in Column::value_variants().iter().filter(|column| !columns.contains_key(column)) {
        let name = column.name();
        let is_a_time = matches!(column, Column::Start | Column::End | Column::Duration);
        let mut names = [name.as_str()].into_iter().chain(column.aliases().iter().copied());
        let usual =
            names.find_map(|name| position(row, name).or_else(|| time_position(row, name).filter(|_| is_a_time)));
        // A column that the user has assigned with `--column` loses its usual meaning.
        indices.extend(usual.filter(|at| !indices.values().any(|taken| taken == at)).map(|at| (column, at)));
    }
    indices
}

pub fn layout_of(row: &Row, columns: &Columns) -> Option<Layout> {
    let mut indices = indices_in(row, columns);
    if let Some(wide) = Wide::of(row).filter(|_| columns.is_empty() && !indices.contains_key(&Column::Step)) {
        return Some(Layout::Wide(wide));
    }
    let has = |wanted: &[Column]| wanted.iter().filter(|column| indices.contains_key(column)).count();
    if has(&[Column::Procedure]) == 1 && has(&[Column::Headline, Column::Text, Column::Image, Column::Video]) > 0 {
        return columns.keys().all(|column| indices.contains_key(column)).then_some(Layout::Steps(indices));
    }
    // Koupaee and Wang's exact columns tell their tables from a user's table that lacks `procedure`.
    let names: Vec<String> = row.cells.iter().map(|cell| letters_of(cell)).filter(|name| !name.is_empty()).collect();
    let is_koupaee =
        names == ["headline", "title", "text"] || names == ["overview", "headline", "text", "sectionlabel", "title"];
    indices.extend(position(row, "sectionLabel").map(|at| (Column::Section, at)));
    (is_koupaee && columns.is_empty()).then_some(Layout::Koupaee(indices))
}

/// Explains why none of `rows` is a header, using the row that comes closest.
pub fn explain_absence(rows: Vec<Row>, columns: &Columns) -> String {
    let nearest =
        rows.iter().take(HEADER_ROWS).rev().max_by_key(|row| (indices_in(row, columns).len(), row.cells.len()));
    let Some(row) = nearest else { return "it is empty".into() };
    let indices = indices_in(row, columns);
    let headers = row.cells.iter().take(16).map(|cell| cell.chars().take(30).collect());
    let found = format!("its columns are {:?}", headers.collect::<Vec<String>>());
    match columns.iter().find(|(column, _)| !indices.contains_key(column)) {
        Some((column, header)) => format!("it has no column {header:?} to take as {}; {found}", column.name()),
        None if !indices.contains_key(&Column::Procedure) => {
            format!("it has no column \"procedure\"; {found}. Say which it is with --column procedure=HEADER")
        }
        None => format!(
            "it has none of the columns headline, text, image and video; {found}. Name one with --column text=HEADER"
        ),
    }
}
