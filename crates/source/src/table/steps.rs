//! A table with a row for each step.

use std::collections::HashMap;
use std::sync::LazyLock;

use anyhow::{Context, Result, anyhow, bail, ensure};
use hvo_core::procedure::{MAX_STEPS, Procedure, Step, tidy};
use hvo_core::workspace::digest::Digest;
use itertools::Itertools;
use regex::Regex;
use unicode_normalization::UnicodeNormalization;

use super::header::{ColumnIndices, unit_of};
use super::numbers::{self, StepNumber};
use super::{Body, Column, Row, after};
use crate::budget::{self, Budget};
use crate::json::{Loose, Record, RecordStep};
use crate::names::MediaKind;
use crate::{OrderBy, Source, schema};

/// Groups rows by procedure, even if they are not adjacent. A first pass finds each procedure's last row, so that the
/// second holds only unfinished procedures in memory. A row whose first `carried` column is empty inherits those
/// columns from the row above, as under a merged cell, unless its `numbers` column is empty too.
pub fn for_each_procedure(
    body: &Body,
    carried: &[usize],
    numbers: Option<usize>,
    key_columns: [Option<usize>; 2],
    normalize: impl Fn([&str; 2]) -> [String; 2],
    mut each: impl FnMut(Vec<Row>) -> Result<()>,
) -> Result<()> {
    let key_of = |row: &Row| normalize(key_columns.map(|at| row.cell(at)));
    // An accent may be composed in one row and decomposed in the next, as in names pasted from a Mac's files.
    let hash = |row: &Row| Digest::of(key_of(row).join("\0").nfc().collect::<String>());
    let mut last_rows = HashMap::new();
    let mut open = HashMap::<Digest, Vec<Row>>::new();
    let for_each_row = |each: &mut dyn FnMut(Row) -> Result<()>| {
        let mut above = vec![String::new(); carried.len()];
        let mut inherited = Budget::of_record();
        body.for_each_row(|mut row| {
            let goes_on =
                row.cell(carried.first().copied()).is_empty() && (numbers.is_none() || !row.cell(numbers).is_empty());
            row.cells.resize(row.cells.len().max(body.header.cells.len()), String::new());
            if !goes_on {
                inherited = Budget::of_record();
            }
            for (&column, above) in carried.iter().zip(&mut above) {
                let cell = &mut row.cells[column];
                if goes_on && cell.is_empty() {
                    inherited.spend(1, above.len()).with_context(|| body.sheet.location(row.number))?;
                    cell.clone_from(above);
                } else {
                    above.clone_from(cell);
                }
            }
            each(row)
        })
    };
    let mut previous = None::<(Row, Digest)>;
    for_each_row(&mut |row| {
        // Normalizing is slow, and most rows repeat the name above them.
        let is_repeated = |above: &Row| key_columns.iter().all(|&at| above.cell(at) == row.cell(at));
        let key = previous.take().filter(|(above, _)| is_repeated(above)).map_or_else(|| hash(&row), |(_, key)| key);
        last_rows.insert(key, row.number);
        previous = Some((row, key));
        Ok(())
    })?;
    for_each_row(&mut |row| {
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

pub fn read(source: &mut Source, body: &Body, indices: &ColumnIndices) -> Result<()> {
    source.read_as = "a table with a row for each step";
    let unused = body.header.cells.iter().enumerate().filter(|(at, _)| !indices.values().any(|index| index == at));
    source.ignore(unused.map(|(_, header)| header));
    let table = Table { body, indices };
    let key_columns = [Column::Procedure, Column::Section].map(|column| indices.get(&column).copied());
    let normalize = |[name, section]: [&str; 2]| [name, section_in(section)].map(normalized_name);
    // A video is inherited only if the table gives each row its own start time.
    let video = indices.get(&Column::Video).filter(|_| indices.contains_key(&Column::Start));
    let carried = [indices.get(&Column::Procedure), indices.get(&Column::Section), video]
        .into_iter()
        .flatten()
        .copied()
        .collect_vec();
    for_each_procedure(body, &carried, indices.get(&Column::Step).copied(), key_columns, normalize, |rows| {
        for rows in table.split_unless_typos(rows) {
            let (row, procedure) = match table.procedure(source, &rows) {
                Ok(procedure) => (rows[0].number, Ok(procedure)),
                Err((row, cause)) => (row, Err(cause)),
            };
            source.emit(body.sheet.location(row), procedure)?;
        }
        Ok(())
    })
}

/// Normalizes what people type inconsistently from row to row: case, width, spaces and a final full stop.
fn normalized_name(name: &str) -> String {
    let plain = tidy(&name.nfkc().collect::<String>()).to_lowercase();
    Some(plain.trim_end_matches(['.', '。', ':', '!', ' ']))
        .filter(|bare| !bare.is_empty())
        .unwrap_or(&plain)
        .to_owned()
}

/// HT-Step writes "none" for an article's only section.
fn section_in(cell: &str) -> &str {
    if cell == "none" { "" } else { cell }
}

struct Table<'a> {
    body: &'a Body<'a>,
    indices: &'a ColumnIndices,
}

impl Table<'_> {
    fn cell<'r>(&self, row: &'r Row, column: Column) -> &'r str {
        row.cell(self.indices.get(&column).copied())
    }

    fn section<'r>(&self, row: &'r Row) -> &'r str {
        section_in(self.cell(row, Column::Section))
    }

    fn spelling(&self, row: &Row) -> [String; 2] {
        [self.cell(row, Column::Procedure), self.section(row)].map(|name| name.nfc().collect())
    }

    /// Rows whose names differ only slightly are one procedure, unless their step numbers repeat.
    fn split_unless_typos(&self, rows: Vec<Row>) -> Vec<Vec<Row>> {
        let numbers = rows.iter().map(|row| self.cell(row, Column::Step)).filter(|number| !number.is_empty());
        if numbers.clone().all_unique() {
            return vec![rows];
        }
        let apart = rows.into_iter().into_group_map_by(|row| self.spelling(row)).into_values();
        apart.sorted_by_key(|rows| rows[0].number).collect()
    }

    /// A bad row rejects its whole procedure, which would otherwise lack a step. The error has that row's number.
    fn procedure(&self, source: &mut Source, rows: &[Row]) -> Result<Procedure, (usize, anyhow::Error)> {
        let first = &rows[0];
        let uses = rows.iter().counts_by(|row| self.spelling(row));
        let commonest = rows.iter().rev().max_by_key(|row| uses[&self.spelling(row)]).unwrap_or(first);
        let name = self.cell(commonest, Column::Procedure);
        let section = self.section(commonest);
        if let Some(other) = rows.iter().find(|row| self.spelling(row) != self.spelling(commonest))
            && self.cell(other, Column::Step).is_empty()
        {
            let [one, typo] = [commonest, other].map(|row| self.spelling(row).join(" ").trim().to_owned());
            let cause =
                anyhow!("{one:?} and {typo:?} may be one procedure or two; spell them alike, or number the steps");
            return Err((other.number, cause));
        }
        if name.is_empty() {
            return Err((first.number, anyhow!("the row names no procedure")));
        }
        let in_row = |row: &Row, cause: anyhow::Error| (row.number, cause.context(format!("the procedure {name:?}")));
        if rows.len() > MAX_STEPS {
            return Err(in_row(first, anyhow!("it has over {MAX_STEPS} steps, which is the limit")));
        }
        let mut steps = Vec::new();
        let mut numbers = Vec::new();
        let mut shared = [(Column::Group, ""), (Column::Split, "")];
        for row in rows {
            let mut read_row = || {
                self.body.ensure_whole(row)?;
                for (column, value) in &mut shared {
                    match self.cell(row, *column) {
                        own if value.is_empty() => *value = own,
                        own if own.is_empty() || own.eq_ignore_ascii_case(value) => {}
                        own => bail!("{own:?} contradicts {value:?} in an earlier row"),
                    }
                }
                numbers.extend(StepNumber::read(self.cell(row, Column::Step))?);
                steps.push(self.step(source, row)?);
                ensure!([0, steps.len()].contains(&numbers.len()), "only some of its rows have a step number");
                Ok(())
            };
            read_row().map_err(|cause| in_row(row, cause))?;
        }
        if let Some(row) = numbers::first_repeat(&numbers).map(|at| &rows[at]) {
            return Err(in_row(row, anyhow!("step {} is repeated", self.cell(row, Column::Step))));
        }
        let order = match &numbers[..] {
            [] => (0..rows.len()).collect(),
            numbers => numbers::order_of(numbers).map_err(|cause| in_row(first, cause))?,
        };
        steps = order.iter().map(|&at| std::mem::take(&mut steps[at])).collect();
        let ordered_rows = order.iter().map(|&at| &rows[at]).collect_vec();
        let before = self.before(source, &ordered_rows).map_err(|(at, cause)| in_row(ordered_rows[at], cause))?;
        // Dependencies refer to the steps in this order, so steps that have them are not sorted by time.
        if before.is_none() {
            sort_by_start(source, &mut steps, name, !numbers.is_empty());
        }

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
        let steps = split_single_cell(steps).map_err(|cause| in_row(first, cause))?;
        Ok(Procedure { steps, before, ..procedure })
    }

    /// Returns the dependencies, or `None` if no row gives any. Rows without step numbers count from 1.
    fn before(&self, source: &mut Source, rows: &[&Row]) -> Result<Option<Vec<[usize; 2]>>, (usize, anyhow::Error)> {
        let cells = rows.iter().map(|row| self.cell(row, Column::After)).collect_vec();
        if !cells.iter().any(|cell| after::names_steps(cell)) {
            if cells.iter().any(|cell| !cell.is_empty()) {
                let header = self.cell(&self.body.header, Column::After);
                source.remark(format!("did not take {header:?} for dependencies where it has no step numbers"));
            }
            return Ok(None);
        }
        let number = |(at, row): (usize, &&Row)| {
            let written = Some(self.cell(row, Column::Step).to_owned()).filter(|written| !written.is_empty());
            StepNumber::read(&written.unwrap_or((at + 1).to_string())).ok().flatten()
        };
        let numbers = rows.iter().enumerate().filter_map(number).collect_vec();
        after::pairs(&numbers.iter().zip(cells).collect_vec()).map(Some)
    }

    fn step(&self, source: &mut Source, row: &Row) -> Result<Step> {
        let [headline, text, video] =
            [Column::Headline, Column::Text, Column::Video].map(|column| Loose(self.cell(row, column).into()));
        let images = images_in(self.cell(row, Column::Image));
        if images.len() > 1 {
            source.remark_on_several_images();
        }
        let image = Loose(images.into_iter().next().unwrap_or_default()).into();
        let time = |column| {
            unit_of(self.cell(&self.body.header, column)).read(self.cell(row, column), source.options.frame_rate)
        };
        let untimed = RecordStep { headline, text, image, video, ..RecordStep::default() }.resolve(&source.media)?;
        let start = time(Column::Start)?;
        let end = match (start, time(Column::End)?) {
            // Without a video, a duration is the time that the step takes to do, and not a clip's length.
            (Some(start), None) if untimed.video.is_some() => time(Column::Duration)?.map(|duration| start + duration),
            (_, end) => end,
        };
        let step = Step { start, end, line: crate::line_in(&self.body.sheet.location(row.number)), ..untimed };
        step.validate().map_err(|fault| anyhow!("the step {fault}"))?;
        Ok(step)
    }
}

/// Sorts steps that are cut from one video by their start times, unless step numbers or the user say otherwise.
fn sort_by_start(source: &mut Source, steps: &mut [Step], name: &str, are_numbered: bool) {
    let are_of_one_video =
        steps.iter().all(|step| step.start.is_some()) && steps.iter().map(|step| &step.video).all_equal();
    if !are_of_one_video || steps.is_sorted_by_key(|step| step.start) || source.options.is_shuffled {
        return;
    }
    match source.options.order_by {
        Some(OrderBy::Name) => return,
        Some(OrderBy::Time) => {}
        None if are_numbered => {
            return source.remark(format!(
                "the starts of {name:?} go backwards; its numbers count, unless you give --order-by time"
            ));
        }
        None => source.remark(format!(
            "the starts of {name:?} go backwards, so its rows are sorted by them; --order-by name keeps the rows' order"
        )),
    }
    steps.sort_by(|a, b| a.start.unwrap_or(0.0).total_cmp(&b.start.unwrap_or(0.0)));
}

/// Parses a list of strings as JSON, Python or NumPy prints it.
fn list_in(cell: &str) -> Option<Vec<String>> {
    static STRING: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'"#).expect("the pattern is valid"));
    let inner = cell.strip_prefix('[')?.strip_suffix(']')?;
    let is_a_list = STRING.split(inner).all(|between| between.trim().trim_matches(',').is_empty());
    let strings =
        STRING.find_iter(inner).map(|string| serde_json::from_str(&crate::json::repaired(string.as_str())).ok());
    is_a_list.then(|| strings.collect())?
}

fn images_in(cell: &str) -> Vec<String> {
    let parts = cell.split([',', ';', '|', '\n']).map(|part| part.trim().to_owned()).collect_vec();
    let are_images = parts.iter().all(|part| MediaKind::of(part.as_ref()).is_some());
    list_in(cell).unwrap_or(if are_images { parts } else { vec![cell.to_owned()] })
}

/// A procedure's only row may have all its steps in one cell.
fn split_single_cell(steps: Vec<Step>) -> Result<Vec<Step>> {
    let texts = match &steps[..] {
        [Step { headline, text, image: None, video: None, .. }] if headline.is_empty() || text.is_empty() => {
            let cell = format!("{headline}{text}");
            list_in(&cell).unwrap_or_else(|| schema::steps_in(&cell))
        }
        _ => Vec::new(),
    };
    if texts.len() > 1 {
        budget::steps(texts, |text| Ok(Step { text, ..Step::default() }))
    } else {
        budget::steps(steps, Ok)
    }
}
