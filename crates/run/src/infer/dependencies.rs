//! A model's graphs, and the alarms that rest on them.

use anyhow::Result;
use hvo_core::ordering::{Alarm, Detection, Order, Outcome, PartialOrder, Prediction, Shuffle, Suspect};
use hvo_core::procedure::{Procedure, full_text};
use hvo_data::curate::without_order_hints;
use itertools::Itertools;

use super::{Answer, Orderer};
use crate::graph::{Basis, Graph, GraphScores};

/// Why a given order looks wrong, by places in that order.
pub struct Finding {
    pub suspect: Suspect,
    /// Given with an alarm: a step that must come first, and one that stands before it.
    pub broken: Option<[usize; 2]>,
}

/// As a dataset would hold them.
fn texts_of(procedure: &Procedure) -> Vec<String> {
    without_order_hints(procedure).into_iter().map(|[headline, text]| full_text(headline, text)).collect()
}

fn shuffle_of(procedure: &Procedure) -> Shuffle {
    Shuffle::for_scoring(&procedure.id, procedure.steps.len())
}

impl Orderer {
    pub fn basis(&self) -> Basis {
        if self.dependencies.is_some() { Basis::Learned } else { Basis::Confidence }
    }

    /// Of steps in a working order. The model is shown them shuffled, so that their order cannot sway it.
    pub fn graphs(&self, procedures: &[Procedure], workers: usize) -> Result<Vec<Graph>> {
        if let Some(learned) = &self.dependencies {
            return Ok(procedures.iter().map(|procedure| Graph::learned(learned, &texts_of(procedure))).collect());
        }
        self.ensure_odds("say what a step depends on")?;
        let graph = |(procedure, prediction)| Graph::of_confidence(&prediction, &shuffle_of(procedure).undoing());
        Ok(procedures.iter().zip(self.predict_shown(procedures, workers, shuffle_of)?).map(graph).collect())
    }

    /// `texts` are those of the shown steps.
    fn graph_in(&self, working: &Order, prediction: &Prediction, texts: &[String]) -> Graph {
        match &self.dependencies {
            Some(learned) => {
                Graph::learned(learned, &working.positions().iter().map(|&at| texts[at].clone()).collect_vec())
            }
            None => Graph::of_confidence(prediction, working),
        }
    }

    /// Of a scored procedure in its true order: the model's, and the label if it has one.
    pub fn graph_of(&self, Answer { outcome, texts, .. }: &Answer) -> (Graph, Option<PartialOrder>) {
        let Outcome { prediction, truth, .. } = outcome;
        let labelled = truth.before.as_ref().map(|before| before.among(truth.order.positions()));
        (self.graph_in(&truth.order, prediction, texts), labelled)
    }

    /// `None` if no procedure has `before`.
    pub fn graph_scores(&self, answers: &[Answer]) -> Result<Option<GraphScores>> {
        if self.dependencies.is_none() {
            self.ensure_odds("say what a step depends on")?;
        }
        let judged = |answer: &Answer| {
            let (graph, labelled) = self.graph_of(answer);
            Some((answer.outcome.group, [graph.before, labelled?]))
        };
        let labelled = answers.iter().filter(|answer| answer.outcome.truth.before.is_some());
        Ok(GraphScores::of(self.basis(), &labelled.filter_map(judged).collect_vec()))
    }

    /// For each procedure as it is given. The model is shown it shuffled, as it was when the threshold was set.
    pub fn check(&self, procedures: &[Procedure], alarm: Alarm, workers: usize) -> Result<Vec<Finding>> {
        let finding = |(procedure, prediction): (&Procedure, Prediction)| {
            let shuffle = shuffle_of(procedure);
            self.finding(&shuffle.undoing(), &prediction, &shuffle.apply(texts_of(procedure)), alarm)
        };
        Ok(procedures.iter().zip(self.predict_shown(procedures, workers, shuffle_of)?).map(finding).collect())
    }

    /// What [`Self::check`] finds of faults that are planted in scored procedures.
    pub fn detection(&self, answers: &[Answer], alarm: Alarm) -> Option<Detection> {
        let outcomes = answers.iter().map(|answer| answer.outcome.clone()).collect_vec();
        Detection::of(&outcomes, &|number, given| {
            let Answer { outcome, texts, .. } = &answers[number];
            let Finding { suspect, broken } = self.finding(given, &outcome.prediction, texts, alarm);
            broken.map(|_| suspect)
        })
    }

    /// An alarm takes evidence above the threshold. Where dependencies were learned, the order must also break one, in
    /// the graph of the steps with the suspect put back.
    fn finding(&self, given: &Order, prediction: &Prediction, texts: &[String], alarm: Alarm) -> Finding {
        let Some(odds) = prediction.odds() else { return Finding { suspect: Suspect::default(), broken: None } };
        let suspect = Suspect::of(odds, given.positions());
        if !alarm.is_raised_by(suspect) {
            return Finding { suspect, broken: None };
        }
        if self.dependencies.is_none() {
            return Finding { suspect, broken: Some(suspect.worst_pair(odds, given.positions())) };
        }
        let working = suspect.put_back(odds, given);
        // The given order, in the graph's numbers.
        let given = given.among(working.positions());
        let broken = self.graph_in(&working, prediction, texts).surest_broken_by(&given);
        Finding { suspect, broken: broken.map(|pair| pair.map(|step| given.ranks()[step])) }
    }
}
