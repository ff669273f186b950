//! A table with a row for each procedure, and a numbered column for each step, as ROCStories has.

use std::sync::LazyLock;

use anyhow::Result;
use hvo_core::procedure::letters_of;
use itertools::Itertools;
use regex::Regex;

use super::header::position;
use super::{Body, Row};
use crate::Source;
use crate::json::{Loose, Record, RecordStep};

static NUMBERED: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^(?:input)?(?:(sentence|sent|step|instruction|direction|text)|image|picture|photo)([0-9]{1,3})$")
        .expect("the pattern is valid")
});

pub struct Wide {
    id: Option<usize>,
    title: Option<usize>,
    group: Option<usize>,
    split: Option<usize>,
    /// The columns of each step's text and image.
    steps: Vec<[Option<usize>; 2]>,
}

impl Wide {
    pub fn of(header: &Row) -> Option<Self> {
        let numbered = header.cells.iter().enumerate().filter_map(|(at, cell)| {
            let name = letters_of(cell);
            let found = NUMBERED.captures(&name)?;
            Some((found[2].parse::<u32>().ok()?, (found.get(1).is_some(), at)))
        });
        let by_number = numbered.into_group_map().into_iter().sorted();
        let of_kind = |columns: &[(bool, usize)], is_text| {
            columns.iter().find(|column| column.0 == is_text).map(|column| column.1)
        };
        let steps = by_number.map(|(_, columns)| [true, false].map(|is_text| of_kind(&columns, is_text))).collect_vec();
        let any_of = |names: &[&str]| names.iter().find_map(|name| position(header, name));
        steps.iter().filter(|[text, _]| text.is_some()).nth(1)?;
        Some(Self {
            id: any_of(&["procedure", "id", "storyid", "inputstoryid"]),
            title: any_of(&["title", "storytitle", "name"]),
            group: any_of(&["group"]),
            split: any_of(&["split"]),
            steps,
        })
    }

    pub fn read(&self, source: &mut Source, body: &Body) -> Result<()> {
        source.read_as = "a table with a row for each procedure";
        let used = [self.id, self.title, self.group, self.split]
            .into_iter()
            .chain(self.steps.concat())
            .flatten()
            .collect_vec();
        source.ignore(
            body.header.cells.iter().enumerate().filter(|(at, _)| !used.contains(at)).map(|(_, header)| header),
        );
        body.for_each_row(|row| {
            let cell = |column| Loose(row.cell(column).into());
            let filled = self.steps.iter().filter(|columns| columns.iter().any(|&column| !row.cell(column).is_empty()));
            let steps = filled.map(|&[text, image]| RecordStep {
                text: cell(text),
                image: cell(image).into(),
                ..RecordStep::default()
            });
            let [id, title, group, split] = [self.id, self.title, self.group, self.split].map(cell);
            let record = Record { id, title, group, split, steps: steps.collect(), ..Record::default() };
            let procedure = body.ensure_whole(&row).and_then(|()| record.resolve(&source.media));
            source.emit(body.sheet.location(row.number), procedure)
        })
    }
}
