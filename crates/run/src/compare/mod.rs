//! Several models on one test set, as a table. These types are the JSON of `hvo compare`.

mod departures;
mod grid;
mod prediction_file;
mod published;
mod render;
mod rows;

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use hvo_core::ordering::{Contrast, Figures, Measure, Outcome, Replies, Subset, figures};
use hvo_core::procedure::{Contents, Split};
use hvo_core::workspace::digest::Digest;
use hvo_data::curate::{OnMissing, Reason};
use hvo_data::dataset::{Dataset, Manifest};
use itertools::Itertools;
use serde::Serialize;

use self::departures::Paper;
pub use self::prediction_file::PredictionFile;
pub use self::published::Published;
pub use self::render::Format;
use self::rows::ScoredRow;
pub use self::rows::{Evaluator, RowSpec};
use crate::settings::{Columns, Criterion, TableSettings};

/// Increase this whenever the same predictions would give another table.
pub const TABLE_VERSION: u32 = 2;

#[derive(Serialize)]
pub struct Table {
    title: String,
    split: Split,
    /// `n` counts the procedures that every row is scored on, and `left_out` those that only some rows have.
    n: usize,
    left_out: usize,
    /// This counts the procedures that are left out because some row saw them in training.
    seen_left_out: usize,
    /// This counts the groups of the `n` procedures, which intervals and tests resample.
    groups: usize,
    datasets: Vec<TestSet>,
    by: Measure,
    /// The label of the row that the others are tested against.
    best: String,
    rows: Vec<Row>,
    published: Option<Published>,
}

#[derive(Clone, Serialize)]
struct TestSet {
    name: String,
    fingerprint: Digest,
    /// These count the procedures of all splits that it holds, and those that it lacks for a missing clip or image.
    procedures: usize,
    missing_media: usize,
    /// Whether it keeps a procedure without some of its steps, and how many those are.
    drops_steps: bool,
    dropped_steps: usize,
    /// How it differs from the data of the paper whose figures are shown.
    departures: Vec<String>,
    #[serde(skip)]
    manifest: Manifest,
}

#[derive(Serialize)]
struct Row {
    label: String,
    /// This is empty for predictions from a file.
    runs: Vec<String>,
    seeds: usize,
    adapted: bool,
    /// This is `None` for predictions from a file.
    reads: Option<Contents>,
    reads_title: bool,
    /// This is set only for a chat model.
    replies: Option<Replies>,
    /// How it differs from the corresponding run of the paper whose figures are shown.
    departures: Vec<String>,
    /// This counts the scored procedures that it saw in training.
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
            dropped_steps: stats.dropped_steps.values().sum(),
            departures: Vec::new(),
            manifest: dataset.manifest.clone(),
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
    pub fn of(
        evaluator: &Evaluator,
        settings: &TableSettings,
        specs: &[RowSpec],
        answers: &[PredictionFile],
    ) -> Result<Self> {
        let published = Published::beside(settings)?;
        let labels: Vec<&String> =
            specs.iter().map(|one| &one.label).chain(answers.iter().map(|one| &one.label)).collect();
        if let Some((_, label)) = labels.iter().enumerate().find(|(at, label)| labels[..*at].contains(label)) {
            anyhow::bail!("two rows are named {label}");
        }
        let split = settings.on.unwrap_or(Split::Test);
        let mut scored = evaluator.score(specs, answers, settings.dataset.as_deref(), split)?;
        let seen: BTreeSet<Digest> =
            scored.iter().flat_map(|row| &row.seeds).flat_map(|seed| seed.seen.clone()).collect();
        for seed in scored.iter_mut().flat_map(|row| &mut row.seeds) {
            seed.outcomes.retain(|procedure, _| !seen.contains(procedure));
        }
        let (shared, left_out) = shared_procedures(&scored, settings.intersection)?;
        let outcomes: Vec<Vec<Vec<Outcome>>> = scored.iter().map(|row| row.outcomes_of(&shared)).collect();
        let scores: Vec<Figures> = outcomes.iter().map(|seeds| figures(seeds)).collect();

        let (subset, by) = criterion(settings);
        let values = scores.iter().enumerate().filter_map(|(at, own)| Some((at, own.get(&subset)?[&by].mean)));
        let best = values.rev().max_by(|a, b| a.1.total_cmp(&b.1)).map(|(at, _)| at);
        let best = best.context(
            "no row judges pairs, so none has their accuracy. For whole orders, use --columns orders and --by acc",
        )?;
        let contrasts = by.contrasts(&outcomes, best);
        let paper = settings.published.as_deref().map(Paper::named).transpose()?;
        let sets = scored.iter().flat_map(|row| &row.seeds).map(|seed| seed.set.clone());
        let mut datasets: Vec<TestSet> = sets.unique_by(|set| (set.name.clone(), set.fingerprint)).collect();
        if let Some((paper, published)) = paper.as_ref().zip(published.as_ref()) {
            datasets
                .iter_mut()
                .for_each(|set| set.departures = paper.departures_of_data(&set.manifest, &published.sizes));
        }
        let departures_of = |row: &ScoredRow| {
            let of_runs =
                paper.iter().flat_map(|paper| row.definitions.iter().flat_map(|run| paper.departures_of_run(run)));
            row.departs.iter().cloned().chain(of_runs).unique().collect()
        };
        let row = |(at, (row, scores)): (usize, (&ScoredRow, Figures))| Row {
            label: row.label.clone(),
            runs: row.runs.clone(),
            seeds: row.seeds.len(),
            adapted: row.definitions.iter().any(|run| run.method.entry.is_adapted),
            reads: row.definitions.iter().map(|run| run.reads).reduce(Contents::and),
            reads_title: row.definitions.iter().any(|run| run.reads_title()),
            replies: Replies::total(outcomes[at].iter().flatten().map(|outcome| &outcome.prediction)),
            departures: departures_of(row),
            seen_in_training: row.seen_in_training,
            transferred: row.is_transferred,
            scores,
            against_best: contrasts[at],
        };
        Ok(Self {
            title: settings.title.clone(),
            split,
            n: shared.len(),
            left_out,
            seen_left_out: seen.len(),
            groups: outcomes[0][0].iter().map(|outcome| outcome.group).sorted().dedup().count(),
            datasets,
            by,
            best: scored[best].label.clone(),
            rows: scored.iter().zip(scores).enumerate().map(row).collect(),
            published,
        })
    }
}

/// Returns the procedures that every row was scored on, and the number of others.
fn shared_procedures(rows: &[ScoredRow], may_differ: bool) -> Result<(BTreeSet<Digest>, usize)> {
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
    ensure!(
        !shared.is_empty(),
        "each procedure has been seen in training by some row; --set include_seen=true scores them"
    );
    let left_out = all.len() - shared.len();
    Ok((shared, left_out))
}
