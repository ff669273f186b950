//! A table with a row for each step.

use std::collections::HashMap;

use anyhow::{Context, Result, anyhow, bail, ensure};
use itertools::Itertools;
use unicode_normalization::UnicodeNormalization;

use super::header::Places;
use super::{Body, Column, Row};
use crate::procedure::{MAX_STEPS, Procedure, tidy};
use crate::source::Source;
use crate::source::json::{Loose, Record, RecordStep};
use crate::workspace::digest::Digest;

/// The rows of a procedure need not stand together. A first pass finds each one's last row, so that the second holds
/// only the procedures that are open.
pub fn for_each_procedure(
    body: &Body,
    key_of: impl Fn(&Row) -> [String; 2],
    mut each: impl FnMut(Vec<Row>) -> Result<()>,
) -> Result<()> {
    // An accent may be composed in one row and decomposed in the next, as in names pasted from a Mac's files.
    let hash = |row: &Row| Digest::of(key_of(row).join("\0").nfc().collect::<String>());
    let mut last_rows = HashMap::new();
    let mut open = HashMap::<Digest, Vec<Row>>::new();
    body.for_each_row(|row| {
        last_rows.insert(hash(&row), row.number);
        Ok(())
    })?;
    body.for_each_row(|row| {
        let key = hash(&row);
        if key_of(&row)[0].is_empty() {
            return each(vec![row]);
        }
        let is_last = last_rows.get(&key) == Some(&row.number);
        let rows = open.entry(key).or_default();
        // One row past the limit is enough to be rejected for it.
        if rows.len() <= MAX_STEPS {
            rows.push(row);
        }
        if is_last { each(open.remove(&key).unwrap_or_default()) } else { Ok(()) }
    })
}

pub fn read(source: &mut Source, body: &Body, places: &Places) -> Result<()> {
    source.read_as = "a table with a row for each step";
    let unused = body.header.cells.iter().enumerate().filter(|(at, _)| !places.values().any(|place| place == at));
    source.ignore(unused.map(|(_, header)| header));
    let table = Table { body, places };
    let key_of = |row: &Row| [table.cell(row, Column::Procedure), table.section(row)].map(without_slips);
    for_each_procedure(body, key_of, |rows| {
        for rows in table.apart_unless_slips(rows) {
            let (row, procedure) = match table.procedure(source, &rows) {
                Ok(procedure) => (rows[0].number, Ok(procedure)),
                Err((row, cause)) => (row, Err(cause)),
            };
            source.give(body.sheet.place(row), procedure)?;
        }
        Ok(())
    })
}

/// A name without what people type differently from row to row: case, width, spaces and a final stop.
fn without_slips(name: &str) -> String {
    let plain = tidy(&name.nfkc().collect::<String>()).to_lowercase();
    Some(plain.trim_end_matches(['.', '。', ':', '!', ' ']))
        .filter(|bare| !bare.is_empty())
        .unwrap_or(&plain)
        .to_owned()
}

struct Table<'a> {
    body: &'a Body<'a>,
    places: &'a Places,
}

impl Table<'_> {
    fn cell<'r>(&self, row: &'r Row, column: Column) -> &'r str {
        row.cell(self.places.get(&column).copied())
    }

    /// HT-Step writes "none" for an article's only section.
    fn section<'r>(&self, row: &'r Row) -> &'r str {
        Some(self.cell(row, Column::Section)).filter(|name| *name != "none").unwrap_or_default()
    }

    fn spelling(&self, row: &Row) -> [String; 2] {
        [self.cell(row, Column::Procedure), self.section(row)].map(|name| name.nfc().collect())
    }

    /// Names that differ only slightly are two procedures' if their steps' numbers repeat, and else one's.
    fn apart_unless_slips(&self, rows: Vec<Row>) -> Vec<Vec<Row>> {
        let numbers = rows.iter().map(|row| self.cell(row, Column::Step)).filter(|number| !number.is_empty());
        if numbers.clone().all_unique() {
            return vec![rows];
        }
        let apart = rows.into_iter().into_group_map_by(|row| self.spelling(row)).into_values();
        apart.sorted_by_key(|rows| rows[0].number).collect()
    }

    /// A bad row costs its whole procedure, which would otherwise lack a step. The error comes with that row's number.
    fn procedure(&self, source: &Source, rows: &[Row]) -> Result<Procedure, (usize, anyhow::Error)> {
        let first = &rows[0];
        let uses = rows.iter().counts_by(|row| self.spelling(row));
        let commonest = rows.iter().rev().max_by_key(|row| uses[&self.spelling(row)]).unwrap_or(first);
        let name = self.cell(commonest, Column::Procedure);
        let section = self.section(commonest);
        if let Some(other) = rows.iter().find(|row| self.spelling(row) != self.spelling(commonest))
            && self.cell(other, Column::Step).is_empty()
        {
            let [one, slip] = [commonest, other].map(|row| self.spelling(row).join(" ").trim().to_owned());
            let cause =
                anyhow!("{one:?} and {slip:?} may be one procedure or two; spell them alike, or number the steps");
            return Err((other.number, cause));
        }
        if name.is_empty() {
            return Err((first.number, anyhow!("the row names no procedure; fill that column in every row")));
        }
        let mut steps = Vec::new();
        let mut shared = [(Column::Group, ""), (Column::Split, "")];
        for row in rows {
            let mut read_row = || {
                let spilled = row.cells.iter().skip(self.body.header.cells.len()).any(|cell| !cell.is_empty());
                ensure!(
                    !(spilled && self.body.sheet.can_spill()),
                    "the row has more cells than the header; put text that holds the delimiter in quotes"
                );
                for (column, value) in &mut shared {
                    match self.cell(row, *column) {
                        own if value.is_empty() => *value = own,
                        own if own.is_empty() || own.eq_ignore_ascii_case(value) => {}
                        own => bail!("{own:?} contradicts {value:?} in an earlier row"),
                    }
                }
                let number = self.step_number(row)?;
                ensure!(
                    number.is_some() == self.step_number(first)?.is_some(),
                    "only some of its rows have a step number"
                );
                ensure!(
                    number.is_none() || steps.iter().all(|(other, _)| *other != number),
                    "step {} is repeated",
                    self.cell(row, Column::Step)
                );
                let [headline, text, image, video, start, end] =
                    [Column::Headline, Column::Text, Column::Image, Column::Video, Column::Start, Column::End]
                        .map(|column| Loose(self.cell(row, column).into()));
                let step = RecordStep { headline, text, image, video, start, end, ..RecordStep::default() }
                    .resolve(&source.media)?;
                step.validate().map_err(|fault| anyhow!("the step {fault}"))?;
                steps.push((number, step));
                anyhow::Ok(())
            };
            read_row().map_err(|cause| (row.number, cause.context(format!("the procedure {name:?}"))))?;
        }
        steps.sort_by(|(a, _), (b, _)| a.unwrap_or(0.0).total_cmp(&b.unwrap_or(0.0)));

        let or_name = |text: &str| Loose(if text.is_empty() { name } else { text }.into());
        let record = Record {
            id: Loose(if section.is_empty() { name.into() } else { format!("{name}/{section}") }),
            title: or_name(
                rows.iter()
                    .map(|row| self.cell(row, Column::Title))
                    .find(|title| !title.is_empty())
                    .unwrap_or_default(),
            ),
            section: Loose(section.into()),
            group: or_name(shared[0].1),
            split: Loose(shared[1].1.into()),
            ..Record::default()
        };
        let procedure = record.resolve(&source.media).map_err(|cause| (first.number, cause))?;
        Ok(Procedure { steps: steps.into_iter().map(|(_, step)| step).collect(), ..procedure })
    }

    /// Also reads "3.", "3)", "#3" and "Step 3".
    fn step_number(&self, row: &Row) -> Result<Option<f64>> {
        let written = self.cell(row, Column::Step);
        let bare = written.to_lowercase().replace(',', ".");
        let number = bare
            .trim_start_matches("step")
            .trim_matches([' ', '\u{a0}', '#', '.', ')', ':'])
            .parse::<f64>()
            .ok()
            .filter(|number| number.is_finite());
        let explain = || {
            format!(
                "the step {written:?} is not a number. If that column holds the text, say so with --column headline=step"
            )
        };
        (!written.is_empty()).then(|| number.with_context(explain)).transpose()
    }
}
