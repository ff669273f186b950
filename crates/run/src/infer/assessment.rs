//! What `hvo report` and `hvo run` show of a finished run on its own dataset. It is worked out once, and cached.

use std::collections::{BTreeMap, HashMap};

use anyhow::Result;
use hvo_core::console::scores::notes_on_seen;
use hvo_core::ordering::{Outcome, Scores, SubsetScores};
use hvo_core::procedure::Split;
use hvo_core::workspace::Workspace;
use hvo_core::workspace::cache::CacheEntry;
use hvo_core::workspace::digest::Digest;
use hvo_data::dataset::{Dataset, IndexEntry};
use hvo_data::shortcuts::BestRun;
use serde::{Deserialize, Serialize};

use super::doubts::{Doubt, doubts};
use super::predict::{Predictor, ScoredProcedure, identity_of};
use crate::graph::Graph;
use crate::run::RunFolder;
use crate::settings::InferenceOptions;

/// Increase this whenever the same run and dataset would give another assessment.
const VERSION: u32 = 10;
const MISTAKES: usize = 4;
const GRAPHS: usize = 3;
/// Procedures of this many steps or more are scored together.
pub const MANY_STEPS: usize = 12;
/// The features of only this many steps are kept, so that their plot stays readable.
const PLOTTED_STEPS: usize = 300;

#[derive(Serialize, Deserialize)]
pub struct Assessment {
    pub scores: Scores,
    pub seen_in_training: usize,
    pub seen_left_out: usize,
    pub by_steps: BTreeMap<usize, SubsetScores>,
    /// The worst mistake comes first.
    pub mistakes: Vec<Mistake>,
    pub doubts: Vec<Doubt>,
    /// These are the graphs of the first procedures that have `before`, each with its index in the dataset.
    pub graphs: Vec<(usize, Graph)>,
    /// For some steps, the features of their media and of their text before fusion.
    pub features: Vec<[Vec<f32>; 2]>,
}

#[derive(Serialize, Deserialize)]
pub struct Mistake {
    /// This is the procedure's index in the dataset.
    pub entry: usize,
    pub tau: f64,
    /// The predicted order is given as true positions.
    pub predicted: Vec<usize>,
}

impl Assessment {
    pub fn notes(&self) -> impl Iterator<Item = String> {
        notes_on_seen(self.seen_left_out, self.seen_in_training)
    }
}

/// Finds the workspace's run with the highest tau on this split, among those that trained on the dataset. A run that
/// cannot be scored, or that has seen a part of the split, is passed over.
pub fn best_run(workspace: &Workspace, dataset: &Dataset, split: Split, options: InferenceOptions) -> Option<BestRun> {
    let fingerprint = dataset.manifest.stats.fingerprint;
    let score = |(name, run): (String, RunFolder)| {
        let trained_on = run.definition().ok()?.dataset;
        let is_comparable = trained_on.fingerprint == fingerprint && trained_on.fold.is_none();
        if !(is_comparable && run.weights().exists()) {
            return None;
        }
        let found = Assessor::new(workspace, &run, split, options).and_then(|assessor| assessor.assess()).ok()?;
        (found.seen_in_training + found.seen_left_out == 0).then_some(BestRun { run: name, scores: found.scores.all })
    };
    let tau = |run: &BestRun| run.scores.mean.tau.unwrap_or(f64::NEG_INFINITY);
    RunFolder::all_in(workspace).filter_map(score).max_by(|a, b| tau(a).total_cmp(&tau(b)))
}

pub struct Assessor<'a> {
    workspace: &'a Workspace,
    run: &'a RunFolder,
    pub dataset: Dataset,
    split: Split,
    options: InferenceOptions,
    cached: CacheEntry,
}

impl<'a> Assessor<'a> {
    pub fn new(workspace: &'a Workspace, run: &'a RunFolder, split: Split, options: InferenceOptions) -> Result<Self> {
        let dataset = run.own_dataset(workspace)?;
        let identity = identity_of(run, &run.definition()?.method)?;
        let key = Digest::of_json(&(VERSION, identity, dataset.manifest.identity(), split, options.include_seen));
        Ok(Self {
            workspace,
            run,
            dataset,
            split,
            options,
            cached: CacheEntry::flat(&workspace.cache.join("scores"), key),
        })
    }

    pub fn has_procedures(&self) -> bool {
        self.dataset.entries.iter().any(|entry| entry.record.split == Some(self.split))
    }

    pub fn earlier(&self) -> Option<Assessment> {
        self.cached.read_json()
    }

    pub fn assess(&self) -> Result<Assessment> {
        if let Some(earlier) = self.earlier() {
            return Ok(earlier);
        }
        let predictor = Predictor::open(self.workspace, &std::path::absolute(&self.run.path)?, self.options)?;
        let evaluation = predictor.evaluate_and_cache(&self.dataset, self.split, &self.workspace.cache)?;
        let outcomes = &evaluation.outcomes();

        let steps = |outcome: &Outcome| outcome.truth.order.positions().len().min(MANY_STEPS);
        let of_length = |length| (length, SubsetScores::of(outcomes.iter().filter(|one| steps(one) == length)));
        let summaries = outcomes.iter().filter_map(|outcome| outcome.prediction.summaries.as_ref());
        let features = summaries.flat_map(|own| own.video.iter().zip(&own.text)).take(PLOTTED_STEPS);
        let places: HashMap<&str, usize> = self.dataset.entries.iter().map(IndexEntry::key).zip(0..).collect();
        let graph =
            |answer: &ScoredProcedure| Some((places[answer.key.as_str()], predictor.orderer.graph_of(answer)?.0));
        let assessment = Assessment {
            graphs: evaluation.answers.iter().filter_map(graph).take(GRAPHS).collect(),
            scores: Scores::of(outcomes),
            seen_in_training: evaluation.seen_in_training(),
            seen_left_out: evaluation.seen_left_out.len(),
            by_steps: (2..=MANY_STEPS).map(of_length).filter(|(_, scores)| scores.n > 0).collect(),
            mistakes: Self::worst(&evaluation.answers, &places),
            doubts: doubts(&evaluation.answers, &places),
            features: features.map(|(video, text)| [video.clone(), text.clone()]).collect(),
        };
        self.cached.write_json(&assessment)?;
        Ok(assessment)
    }

    /// Ranks by tau over its standard deviation by chance. By tau alone, all would be reversed two-step procedures.
    fn worst(answers: &[ScoredProcedure], places: &HashMap<&str, usize>) -> Vec<Mistake> {
        let mut mistakes: Vec<Mistake> = answers
            .iter()
            .filter(|answer| {
                !answer.outcome.truth.allows(&answer.outcome.prediction.order) && !answer.outcome.prediction.is_guess
            })
            .map(|ScoredProcedure { key, outcome, .. }| {
                let ranks = outcome.truth.order.ranks();
                let predicted = outcome.prediction.order.positions().iter().map(|&shown| ranks[shown]).collect();
                Mistake { entry: places[key.as_str()], tau: outcome.metrics().tau, predicted }
            })
            .collect();
        let deviations = |mistake: &Mistake| {
            let steps = mistake.predicted.len() as f64;
            mistake.tau * (9.0 * steps * (steps - 1.0) / (4.0 * steps + 10.0)).sqrt()
        };
        mistakes.sort_by(|a, b| deviations(a).total_cmp(&deviations(b)));
        mistakes.truncate(MISTAKES);
        mistakes
    }
}
