//! Predicts dependency graphs, and checks given orders against them.

use anyhow::{Context, Result};
use hvo_core::ordering::{Abstention, Alarm, Detection, Order, PartialOrder, Prediction, Shuffle, Suspect};
use hvo_core::procedure::{Procedure, full_text};
use hvo_data::curate::without_order_hints;
use itertools::Itertools;

use super::{Orderer, ScoredProcedure};
use crate::graph::{DependencyModel, Graph, GraphScores, WHAT_TO_TRAIN};

/// The result of checking an order. Steps are identified by their indices in that order.
pub struct Finding {
    pub suspect: Suspect,
    pub threshold: f64,
    pub abstention: Option<Abstention>,
    /// This is set if there is an alarm. The first step must precede the second, but comes after it.
    pub broken: Option<[usize; 2]>,
}

/// Returns the steps' text as a dataset would hold it, without step numbers.
pub(super) fn texts_of(procedure: &Procedure) -> Vec<String> {
    without_order_hints(procedure).into_iter().map(|[headline, text]| full_text(&headline, &text)).collect()
}

pub(super) fn shuffle_of(procedure: &Procedure) -> Shuffle {
    Shuffle::for_scoring(&procedure.id, procedure.steps.len())
}

/// `texts` are those of the shown steps.
fn graph_in(working: &Order, learned: &DependencyModel, texts: &[String]) -> Graph {
    Graph::learned(learned, &working.positions().iter().map(|&at| texts[at].clone()).collect_vec())
}

impl Orderer {
    pub fn learned_dependencies(&self) -> Result<&DependencyModel> {
        self.dependencies.as_ref().with_context(|| format!("this run has not learned dependencies. {WHAT_TO_TRAIN}"))
    }

    /// The steps must be in a valid order.
    pub fn graphs(&self, procedures: &[Procedure]) -> Result<Vec<Graph>> {
        let learned = self.learned_dependencies()?;
        Ok(procedures.iter().map(|procedure| Graph::learned(learned, &texts_of(procedure))).collect())
    }

    /// Returns the predicted graph of a scored procedure in its true order, and the labelled one. Returns `None` if it
    /// has no label, or if this run has not learned dependencies.
    pub fn graph_of(&self, answer: &ScoredProcedure) -> Option<(Graph, PartialOrder)> {
        let truth = &answer.outcome.truth;
        let labelled = truth.before.as_ref()?.among(truth.order.positions());
        Some((graph_in(&truth.order, self.dependencies.as_ref()?, &answer.texts), labelled))
    }

    /// Returns `None` if [`Self::graph_of`] does so for every procedure.
    pub fn graph_scores(&self, answers: &[ScoredProcedure]) -> Option<GraphScores> {
        let judged = |answer: &ScoredProcedure| {
            let (graph, labelled) = self.graph_of(answer)?;
            Some((answer.outcome.group, [graph.before, labelled]))
        };
        GraphScores::of(&answers.iter().filter_map(judged).collect_vec())
    }

    /// Measures how often `hvo check` detects errors that are injected into scored procedures.
    pub fn detection(&self, answers: &[ScoredProcedure], alarm: Alarm) -> Option<Detection> {
        let outcomes = answers.iter().map(|answer| answer.outcome.clone()).collect_vec();
        Detection::of(&outcomes, &|number, given| {
            let ScoredProcedure { outcome, texts, .. } = &answers[number];
            let Finding { suspect, broken, .. } = self.finding(given, &outcome.prediction, texts, alarm);
            broken.map(|_| suspect)
        })
    }

    /// An alarm needs evidence above the threshold. With learned dependencies, the order must also violate one of them,
    /// in the graph that is predicted after the suspect is moved to its best position.
    pub(super) fn finding(&self, given: &Order, prediction: &Prediction, texts: &[String], alarm: Alarm) -> Finding {
        let alarm = alarm.for_steps(given.positions().len());
        let suspect = alarm.evidence.suspect(prediction, given).unwrap_or_default();
        let broken = alarm.is_raised_by(suspect).then(|| self.broken_pair(suspect, given, prediction, texts)).flatten();
        Finding { suspect, threshold: alarm.threshold, abstention: prediction.abstention, broken }
    }

    fn broken_pair(&self, suspect: Suspect, given: &Order, found: &Prediction, texts: &[String]) -> Option<[usize; 2]> {
        let Some(learned) = &self.dependencies else {
            return Some(suspect.worst_pair(found.odds()?, given.positions()));
        };
        let working = suspect.put_back(&found.score_of_orders()?, given);
        // The graph numbers the steps by their indices in `working`.
        let given = given.among(working.positions());
        let broken = graph_in(&working, learned, texts).likeliest_violation(&given);
        broken.map(|pair| pair.map(|step| given.ranks()[step]))
    }
}
