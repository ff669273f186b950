//! The columns, cells and notes of a table, which all output formats share.

use hvo_core::console::count;
use hvo_core::console::scores::{note_on_replies, notes_on_seen};
use hvo_core::ordering::{Contrast, Figure, Figures, Measure, Subset};
use itertools::Itertools;

use super::{Table, TestSet};
use crate::settings::{Averaging, Columns, TableSettings};

pub type Column = (Subset, Measure);

#[derive(Default)]
pub struct Cell {
    pub value: String,
    pub spread: Option<String>,
    pub interval: Option<String>,
}

/// Each row has its label and its cells.
type Rows = Vec<(String, Vec<Cell>)>;

pub struct TableLayout {
    /// Each column is headed by its subset, if there are several, and by its measure.
    pub header: Vec<[String; 2]>,
    pub rows: Rows,
    /// The published rows come under their own heading.
    pub published: Option<(String, Rows)>,
    pub notes: Vec<String>,
}

pub fn asked_for(settings: &TableSettings) -> Vec<Column> {
    use Measure::*;
    let acc: &[Measure] = match settings.acc {
        Averaging::PerProcedure => &[Acc],
        Averaging::Pooled => &[PooledAcc],
        Averaging::Both => &[Acc, PooledAcc],
    };
    let of = |subset, measures: &[&[Measure]]| measures.concat().into_iter().map(move |measure| (subset, measure));
    match settings.columns {
        Columns::Orders => of(Subset::All, &[acc, &[Pmr, Tau, Lcs]]).collect(),
        Columns::Lengths => [Subset::Short, Subset::Long, Subset::All]
            .into_iter()
            .flat_map(|subset| of(subset, &[acc, &[Pmr, Tau]]))
            .collect(),
        Columns::Pairs => [Subset::Pairs, Subset::AdjacentPairs]
            .into_iter()
            .flat_map(|subset| of(subset, &[&[Accuracy, Precision, Recall, F1]]))
            .collect(),
    }
}

fn name_of(measure: Measure) -> &'static str {
    ["Acc", "Pooled Acc", "PMR", "tau", "LCS", "Accuracy", "Precision", "Recall", "F1", "Valid", "Kept"]
        [measure as usize]
}

fn number(measure: Measure, value: f64) -> String {
    if measure == Measure::Tau { format!("{value:.3}") } else { format!("{:.1}", 100.0 * value) }
}

fn interval(measure: Measure, [low, high]: [f64; 2]) -> String {
    format!("[{}, {}]", number(measure, low), number(measure, high))
}

impl Cell {
    fn plain(value: impl Into<String>) -> Self {
        Self { value: value.into(), ..Self::default() }
    }
}

fn cells(scores: &Figures, columns: &[Column], cell: impl Fn(Measure, Figure) -> Cell) -> Vec<Cell> {
    let found = |(subset, measure): &Column| Some(cell(*measure, *scores.get(subset)?.get(measure)?));
    columns.iter().map(|column| found(column).unwrap_or(Cell::plain("-"))).collect()
}

fn measured(measure: Measure, figure: Figure) -> Cell {
    Cell {
        value: number(measure, figure.mean),
        spread: figure.spread.map(|spread| number(measure, spread)),
        interval: figure.interval.map(|ends| interval(measure, ends)),
    }
}

/// Uses two decimals as the papers do, or four where they print more.
fn as_printed(measure: Measure, figure: Figure) -> Cell {
    let value = format!("{:.4}", if measure == Measure::Tau { figure.mean } else { 100.0 * figure.mean });
    Cell::plain(value.strip_suffix("00").unwrap_or(&value))
}

impl Table {
    pub(super) fn columns(&self, settings: &TableSettings) -> Vec<Column> {
        let has_before = self.rows.iter().any(|row| row.scores.contains_key(&Subset::Constraints));
        let of_constraints = [Measure::Valid, Measure::Kept].map(|measure| (Subset::Constraints, measure));
        asked_for(settings).into_iter().chain(of_constraints.into_iter().filter(|_| has_before)).collect()
    }

    pub(super) fn grid(&self, settings: &TableSettings) -> TableLayout {
        let columns = self.columns(settings);
        let is_tested = self.rows.iter().any(|row| row.against_best.is_some());
        let heading = |&(subset, measure): &Column| {
            let subset = ["short", "long", "all", "all pairs", "adjacent", "with before"][subset as usize];
            [if settings.columns == Columns::Orders { "" } else { subset }, name_of(measure)].map(String::from)
        };
        let tests = [["against the best", name_of(self.by)], ["", "p"]].map(|heading| heading.map(String::from));
        let has_seeds = self.rows.iter().any(|row| row.seeds > 1);
        let seeds = has_seeds.then(|| [String::new(), "seeds".into()]);
        // The papers group their rows by modality.
        let shows_modality = self.published.is_some() && !self.rows.iter().map(|row| row.reads).all_equal();
        let modality = shows_modality.then(|| [String::new(), "reads".into()]);
        let header: Vec<_> = columns
            .iter()
            .map(heading)
            .chain(tests.into_iter().filter(|_| is_tested))
            .chain(seeds)
            .chain(modality)
            .collect();

        let row = |row: &super::Row| {
            let mut cells = cells(&row.scores, &columns, measured);
            let tested = match row.against_best {
                Some(Contrast { difference, interval: ends, p }) => [
                    Cell { interval: Some(interval(self.by, ends)), ..Cell::plain(number(self.by, difference)) },
                    Cell::plain(format!("{p:.4}")),
                ],
                None => [if self.best == row.label { "best" } else { "-" }, ""].map(Cell::plain),
            };
            cells.extend(
                tested.into_iter().filter(|_| is_tested).chain(has_seeds.then(|| Cell::plain(row.seeds.to_string()))),
            );
            cells.extend(shows_modality.then(|| Cell::plain(row.reads.map_or("-".into(), |reads| reads.to_string()))));
            let marks =
                [(row.adapted, " (adapted)"), (row.reads_title, " (with title)"), (!row.departures.is_empty(), " †")];
            (
                marks.iter().filter(|(applies, _)| *applies).fold(row.label.clone(), |label, (_, mark)| label + mark),
                cells,
            )
        };
        let published = self.published.as_ref().map(|published| {
            let row = |row: &super::published::PublishedRow| {
                let mut cells = cells(&row.scores, &columns, as_printed);
                cells.resize_with(header.len(), Cell::default);
                (format!("{} (published)", row.label), cells)
            };
            let heading = format!("Published in {}, on another test set: {}", published.source, published.test_set);
            (heading, published.rows.iter().map(row).collect())
        });
        TableLayout {
            rows: self.rows.iter().map(row).collect(),
            published,
            notes: self.notes(&columns, is_tested, has_seeds),
            header,
        }
    }

    fn notes(&self, columns: &[Column], is_tested: bool, has_seeds: bool) -> Vec<String> {
        let shows = |wanted: fn(&Column) -> bool| columns.iter().any(wanted);
        let explained = [
            (
                self.left_out > 0,
                format!("Left out, since not every row has them: {}.", count(self.left_out, "procedure")),
            ),
            (shows(|column| column.0 == Subset::Short), "Short is 3 steps or fewer.".into()),
            (
                shows(|column| column.1 == Measure::Acc),
                "Acc is the mean over procedures of the share of steps in place.".into(),
            ),
            (shows(|column| column.1 == Measure::PooledAcc), "Pooled Acc is the share of all steps in place.".into()),
            (
                shows(|column| column.0 == Subset::Pairs)
                    && self.rows.iter().any(|row| !row.scores.contains_key(&Subset::Pairs)),
                "A row of dashes judges no pairs, and enters no test of them.".into(),
            ),
            (
                shows(|column| column.0 == Subset::Constraints),
                "Of the procedures with dependencies, Valid is the share of valid orders, and Kept that of bound pairs in order.".into(),
            ),
            (true, "Brackets are 95% intervals, from resampling groups.".into()),
            (has_seeds, "A value is the mean over seeds, and ± their standard deviation.".into()),
            (
                is_tested,
                "A difference has its p and its interval from a sign-flip test over groups, corrected by max-T for all pairs of rows.".into(),
            ),
            (
                self.rows.iter().any(|row| row.adapted),
                "Adapted: it departs from its original, in its first weights or its design.".into(),
            ),
            (self.rows.iter().any(|row| row.reads_title), "With title: it read each procedure's title too.".into()),
        ];
        let of_row = |row: &super::Row| {
            let label = &row.label;
            let seen = count(row.seen_in_training, "scored procedure");
            let notes = [
                (row.seen_in_training > 0, format!("Too high: {label} has seen {seen} in training.")),
                (row.replies.is_some(), format!("{label}: {}", row.replies.map(note_on_replies).unwrap_or_default())),
                (row.transferred, format!("{label} was trained on another dataset.")),
            ];
            notes.into_iter().filter_map(|(is_due, note)| is_due.then_some(note))
        };
        let scored = format!("{} in {}", count(self.n, "procedure"), count(self.groups, "group"));
        let mut notes = vec![format!("On the {} split: {scored}, under the same shuffles.", self.split)];
        notes.extend(notes_on_seen(self.seen_left_out, 0));
        notes.extend(self.datasets.iter().flat_map(TestSet::notes));
        notes.extend(explained.into_iter().filter_map(|(is_due, note)| is_due.then_some(note)));
        notes.extend(self.rows.iter().flat_map(of_row));
        notes.extend(self.notes_on_departures());
        notes.extend(self.published.iter().flat_map(|published| published.caveat.clone()));
        notes
    }

    /// Rows that depart in the same way share a note.
    fn notes_on_departures(&self) -> impl Iterator<Item = String> {
        let kinds =
            self.rows.iter().filter(|row| !row.departures.is_empty()).map(|row| in_brief(&row.departures)).unique();
        kinds.map(|kind| {
            let labels =
                self.rows.iter().filter(|row| in_brief(&row.departures) == kind).map(|row| &row.label).join("; ");
            format!("† Departs from the paper in {kind}: {labels}.")
        })
    }
}

/// Lists only the first few, since the JSON has them all.
fn in_brief(departures: &[String]) -> String {
    const SHOWN: usize = 4;
    let shown = departures.iter().take(SHOWN).join(", ");
    match departures.len().saturating_sub(SHOWN) {
        0 => shown,
        others => format!("{shown} and {}", count(others, "other setting")),
    }
}

impl TestSet {
    fn notes(&self) -> impl Iterator<Item = String> {
        let Self { name, fingerprint, procedures, missing_media, dropped_steps, departures, .. } = self;
        let holds = count(*procedures, "procedure");
        let lacks = if *missing_media == 0 { "none".into() } else { count(*missing_media, "other") };
        let notes = [
            (
                true,
                format!(
                    "{name} ({}) holds {holds} in all, and leaves out {lacks} for missing clips or images.",
                    fingerprint.short()
                ),
            ),
            (*dropped_steps > 0, format!("Those that it holds are without {}.", count(*dropped_steps, "dropped step"))),
            (
                self.drops_steps && *dropped_steps == 0,
                "It keeps a procedure without the steps that lack theirs.".into(),
            ),
            (!departures.is_empty(), format!("It departs from the paper's data in {}.", in_brief(departures))),
        ];
        notes.into_iter().filter_map(|(is_due, note)| is_due.then_some(note))
    }
}
