//! The views of runs, and the procedures that runs believe to be in the wrong order.

mod embedding;
mod leaderboard;
mod one;
mod sweeps;

use std::cmp::Reverse;

use anyhow::{Result, ensure};
use hvo_core::console::note;
use hvo_core::ordering::SubsetScores;
use hvo_core::procedure::Split;
use hvo_core::workspace::Workspace;
use hvo_data::dataset::Dataset;
use hvo_model::train::History;
use hvo_run::infer::{Assessment, Assessor, pooled_scores, score_folds};
use hvo_run::run::{Definition, RunFolder, read_history};
use hvo_source::name_of;
use itertools::Itertools;
use maud::{Markup, html};

use super::catalogue::{DoubtRow, RunDoubts};
use super::gallery::Gallery;
use super::{Options, Route, View, glossary};

pub struct Run {
    name: String,
    definition: Definition,
    history: History,
    /// A run that cannot be scored keeps its error here, and does not stop the report.
    scored: Result<Scored>,
}

pub struct Scored {
    dataset: Dataset,
    /// The dataset's name in the report, if it is one of the workspace's.
    listed_as: Option<String>,
    split: Split,
    found: Assessment,
}

/// A cross-validation whose folds have all finished.
pub struct CrossValidation<'a> {
    name: &'a str,
    folds: Vec<&'a Run>,
    scores: SubsetScores,
}

fn cross_validations<'a>(workspace: &Workspace, runs: &'a [Run], options: &Options) -> Vec<CrossValidation<'a>> {
    let pooled = |name: &'a str| {
        let scored = score_folds(workspace, &workspace.runs.join(name), options.inference).ok()??;
        let folds = runs.iter().filter(|run| run.cross_validation() == Some(name));
        let folds = folds.sorted_by_key(|run| run.definition.dataset.fold.map(|fold| fold.number)).collect();
        Some(CrossValidation { name, folds, scores: pooled_scores(&scored).all })
    };
    runs.iter().filter_map(Run::cross_validation).unique().filter_map(pooled).collect()
}

/// Returns the overview and a view of each run. Doubts are sorted by the number of procedures judged, and then by
/// score.
pub fn views(workspace: &Workspace, gallery: &mut Gallery, options: &Options) -> Result<(Vec<View>, Vec<RunDoubts>)> {
    let runs: Vec<Run> = RunFolder::all_in(workspace)
        .map(|(name, run)| Run::read(workspace, name, &run, options))
        .collect::<Result<_>>()?;
    let finished = runs.iter().filter(|run| run.scored.is_ok()).map(|run| (&run.definition, &run.history));
    let overview = html! {
        @if runs.is_empty() {
            p { "There is no run yet. " code { "hvo train" } " starts one." }
        } @else {
            p { "The runs on each test set, from the highest tau down." }
            (leaderboard::section(&runs, &cross_validations(workspace, &runs, options)))
            (glossary())
            (sweeps::section(&finished.collect::<Vec<_>>()))
            (embedding::section(&runs))
        }
    };
    let mut views = vec![View::new("runs", "Runs", overview)];
    for run in &runs {
        views
            .push(View { name: Some(run.name.clone()), ..View::new("run", &run.label(), one::article(run, gallery)?) });
    }
    Ok((views, judgements(&runs)))
}

impl Run {
    fn read(workspace: &Workspace, name: String, folder: &RunFolder, options: &Options) -> Result<Self> {
        let definition = folder.definition()?;
        // Together, the folds' test splits cover the whole dataset, and training has already scored each.
        let split = if definition.dataset.fold.is_some() { Split::Test } else { options.split };
        let score = || {
            ensure!(folder.weights().exists(), "it has not finished training");
            let assessor = Assessor::new(workspace, folder, split, options.inference)?;
            let found = assessor.assess()?;
            let path = assessor.dataset.location.path();
            let listed_as = (path.parent() == Some(&workspace.datasets)).then(|| name_of(path));
            Ok(Scored { dataset: assessor.dataset, listed_as, split, found })
        };
        let scored = score().inspect_err(|cause| note!("{name} is shown without scores: {cause:#}"));
        Ok(Self { name, definition, history: read_history(&folder.path), scored })
    }

    fn label(&self) -> String {
        self.definition.marked(&self.name)
    }

    fn link(&self) -> Markup {
        html! { a href=(Route::run(&self.name)) { (self.label()) } }
    }

    /// The name of the cross-validation of which it is a fold.
    fn cross_validation(&self) -> Option<&str> {
        self.definition.dataset.fold.and(self.name.rsplit_once("-fold-")).map(|(name, _)| name)
    }

    /// All folds of one cross-validation share a name, so that their doubts are listed together.
    fn judge(&self) -> String {
        self.cross_validation().map_or(self.name.clone(), |name| format!("{name} in folds"))
    }
}

impl Scored {
    /// Counts the procedures of the split that training has seen.
    fn seen(&self) -> usize {
        self.found.seen_in_training + self.found.seen_left_out
    }

    fn test_set(&self, definition: &Definition) -> String {
        let name = self.listed_as.as_ref().unwrap_or(&self.dataset.manifest.name);
        match definition.dataset.fold {
            Some(fold) => format!("Fold {} of {} of {name}", fold.number + 1, fold.of),
            None => format!("The {} split of {name}", self.split),
        }
    }
}

fn judgements(runs: &[Run]) -> Vec<RunDoubts> {
    let ranked = leaderboard::ranked(runs);
    let judges = ranked.iter().filter_map(|(run, scored)| Some((scored.listed_as.clone()?, run.judge()))).unique();
    let judgement = |(dataset, judge): (String, String)| {
        let own = || {
            ranked.iter().filter(|(run, scored)| scored.listed_as.as_ref() == Some(&dataset) && run.judge() == judge)
        };
        let doubts = own().flat_map(|(run, scored)| scored.found.doubts.iter().map(|doubt| (run.name.clone(), doubt)));
        let doubts =
            doubts.sorted_by(|(_, a), (_, b)| b.evidence.total_cmp(&a.evidence)).unique_by(|(_, doubt)| doubt.entry);
        let doubts = doubts.map(|(run, doubt)| DoubtRow {
            entry: doubt.entry,
            run,
            pair: doubt.pair,
            probability: doubt.probability,
            predicted: doubt.predicted.clone(),
        });
        let judged = own().map(|(_, scored)| scored.found.scores.all.n - scored.found.seen_in_training).sum();
        RunDoubts { doubts: doubts.collect(), judged, dataset: dataset.clone(), judge: judge.clone() }
    };
    judges
        .map(judgement)
        .filter(|judgement| !judgement.doubts.is_empty())
        .sorted_by_key(|judgement| Reverse(judgement.judged))
        .collect()
}
