//! Several models on one test set, as a table. These types are the JSON of `hvo compare`.

mod answers;
mod entrants;
mod grid;
mod published;
mod render;

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use hvo_model::ordering::{Contrast, Figures, Measure, Outcome, Subset, figures};
use serde::Serialize;

pub use self::answers::Answers;
use self::entrants::Scored;
pub use self::entrants::{Entrant, Judge};
pub use self::published::Published;
pub use self::render::Format;
use crate::curate::{OnMissing, Reason};
use crate::dataset::Dataset;
use crate::procedure::Split;
use crate::settings::{Columns, Criterion, TableSettings};
use crate::workspace::digest::Digest;

#[derive(Serialize)]
pub struct Table {
    title: String,
    split: Split,
    /// Procedures that every row is scored on, and those that only some rows have.
    n: usize,
    left_out: usize,
    datasets: Vec<TestSet>,
    by: Measure,
    /// The label of the row that the others are tested against.
    best: String,
    rows: Vec<Row>,
    published: Option<Published>,
}

#[derive(Clone, PartialEq, Serialize)]
struct TestSet {
    name: String,
    fingerprint: Digest,
    /// Over all splits: those that it holds, and those that it leaves out for a clip or picture that could not be had.
    procedures: usize,
    missing_media: usize,
    /// Whether it keeps a procedure without the steps that lack theirs.
    drops_steps: bool,
}

#[derive(Serialize)]
struct Row {
    label: String,
    /// Empty for predictions from a file.
    runs: Vec<String>,
    seeds: usize,
    adapted: bool,
    /// Scored procedures whose group it was trained on.
    seen_in_training: usize,
    /// Whether it was trained on another dataset than the one that it is scored on.
    transferred: bool,
    scores: Figures,
    against_best: Option<Contrast>,
}

impl TestSet {
    fn of(dataset: &Dataset) -> Self {
        use Reason::{MissingImage, MissingVideo, UnavailableMedia, UnreadableMedia, Untimed};
        let stats = &dataset.manifest.stats;
        let reasons = [MissingVideo, MissingImage, Untimed, UnavailableMedia, UnreadableMedia];
        let missing_media = reasons.iter().filter_map(|reason| stats.rejected.get(reason)).sum();
        Self {
            name: dataset.manifest.name.clone(),
            fingerprint: stats.fingerprint,
            procedures: stats.kept(),
            missing_media,
            drops_steps: dataset.manifest.recipe.dataset.on_missing == OnMissing::DropStep,
        }
    }
}

fn criterion(settings: &TableSettings) -> (Subset, Measure) {
    match settings.by.unwrap_or(if settings.columns == Columns::Pairs { Criterion::Accuracy } else { Criterion::Tau }) {
        Criterion::Acc => (Subset::All, Measure::Acc),
        Criterion::PooledAcc => (Subset::All, Measure::PooledAcc),
        Criterion::Pmr => (Subset::All, Measure::Pmr),
        Criterion::Tau => (Subset::All, Measure::Tau),
        Criterion::Lcs => (Subset::All, Measure::Lcs),
        Criterion::Accuracy => (Subset::Pairs, Measure::Accuracy),
    }
}

impl Table {
    pub fn of(judge: &Judge, settings: &TableSettings, entrants: &[Entrant], answers: &[Answers]) -> Result<Self> {
        let published = Published::beside(settings)?;
        let labels: Vec<&String> =
            entrants.iter().map(|one| &one.label).chain(answers.iter().map(|one| &one.label)).collect();
        if let Some((_, label)) = labels.iter().enumerate().find(|(at, label)| labels[..*at].contains(label)) {
            anyhow::bail!("two rows are named {label}");
        }
        let split = settings.on.unwrap_or(Split::Test);
        let scored = judge.score(entrants, answers, settings.dataset.as_deref(), split)?;
        let (shared, left_out) = shared_procedures(&scored, settings.intersection)?;
        let outcomes: Vec<Vec<Vec<Outcome>>> = scored.iter().map(|row| row.outcomes_of(&shared)).collect();
        let scores: Vec<Figures> = outcomes.iter().map(|seeds| figures(seeds)).collect();

        let (subset, by) = criterion(settings);
        let values = scores.iter().enumerate().filter_map(|(at, own)| Some((at, own.get(&subset)?[&by].mean)));
        let best = values.rev().max_by(|a, b| a.1.total_cmp(&b.1)).map(|(at, _)| at);
        let best = best.context(
            "no row judges pairs, so none has their accuracy. For whole orders, use --columns orders and --by acc",
        )?;
        let mut datasets = Vec::new();
        for set in scored.iter().flat_map(|row| &row.seeds).map(|seed| &seed.set) {
            if !datasets.contains(set) {
                datasets.push(set.clone());
            }
        }
        let row = |(at, (row, scores)): (usize, (&Scored, Figures))| Row {
            label: row.label.clone(),
            runs: row.runs.clone(),
            seeds: row.seeds.len(),
            adapted: row.is_adapted,
            seen_in_training: row.seen_in_training,
            transferred: row.is_transferred,
            scores,
            against_best: by.contrast(&outcomes[at], &outcomes[best]).filter(|_| at != best),
        };
        Ok(Self {
            title: settings.title.clone(),
            split,
            n: shared.len(),
            left_out,
            datasets,
            by,
            best: scored[best].label.clone(),
            rows: scored.iter().zip(scores).enumerate().map(row).collect(),
            published,
        })
    }
}

/// Those that every row was scored on, and how many others there are.
fn shared_procedures(rows: &[Scored], may_differ: bool) -> Result<(BTreeSet<Digest>, usize)> {
    let sets = || rows.iter().flat_map(|row| row.seeds.iter().map(move |seed| (row, seed)));
    let (first_row, first) = sets().next().context("name a run, or give --predictions")?;
    let all: BTreeSet<Digest> = sets().flat_map(|(_, seed)| seed.outcomes.keys().copied()).collect();
    let is_shared = |procedure: &&Digest| sets().all(|(_, seed)| seed.outcomes.contains_key(procedure));
    let shared: BTreeSet<Digest> = all.iter().filter(is_shared).copied().collect();
    if let Some((row, seed)) = sets().find(|(_, seed)| !seed.outcomes.keys().eq(first.outcomes.keys())) {
        let [one, other] = [(first_row, first), (row, seed)].map(|(row, seed)| {
            format!("{} has {} of {} ({})", row.label, seed.outcomes.len(), seed.set.name, seed.set.fingerprint.short())
        });
        ensure!(!shared.is_empty(), "the rows have no procedure in common: {one}, and {other}");
        ensure!(
            may_differ,
            "the rows are not of the same procedures: {one}, and {other}. Score all on one with --dataset, or on the {} that \
             all have with --intersection",
            shared.len()
        );
    }
    let left_out = all.len() - shared.len();
    Ok((shared, left_out))
}
