//! Predicts what each step depends on, given the steps in a valid order.

mod diagram;
mod features;
mod learned;
mod scores;

use hvo_core::ordering::{Order, PartialOrder, Prediction};
use serde::{Deserialize, Serialize};

pub use self::diagram::Diagram;
pub(crate) use self::learned::{DependencyModel, Labelled};
pub use self::scores::GraphScores;

/// A pair is a dependency from `BOUND` on, which was tuned on recipes outside any test split. If too few pairs reach
/// `SURE`, the list counts as unordered and only those pairs are kept.
const BOUND: f64 = 0.6;
const SURE: f64 = 0.75;

/// Where a graph's probabilities come from.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Basis {
    Learned,
    Confidence,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Graph {
    pub before: PartialOrder,
    /// For each step, the probability that it depends on each earlier one.
    probabilities: Vec<Vec<f64>>,
}

#[derive(Serialize)]
pub struct Edge {
    pub from: usize,
    pub to: usize,
    pub probability: f64,
}

impl Graph {
    fn new(probabilities: Vec<Vec<f64>>) -> Self {
        let from = |least: f64| {
            PartialOrder::from_fn(probabilities.len(), |first, second| probabilities[second][first] >= least)
        };
        let least = if from(SURE).is_unordered() { SURE } else { BOUND };
        Self { before: from(least), probabilities }
    }

    pub fn learned(model: &DependencyModel, steps: &[String]) -> Self {
        Self::new(model.probabilities(steps))
    }

    /// Uses the probability that two steps are in their `working` order as the probability of a dependency.
    pub fn of_confidence(prediction: &Prediction, working: &Order) -> Self {
        let odds = prediction.calibrated_odds();
        let shown = working.positions();
        let in_order = |first: usize, second: usize| {
            odds.as_ref().map_or(0.5, |odds| odds.probability(shown[first], shown[second]))
        };
        Self::new((0..shown.len()).map(|second| (0..second).map(|first| in_order(first, second)).collect()).collect())
    }

    /// Returns the edges that no others imply.
    pub fn edges(&self) -> Vec<Edge> {
        let edge = |[from, to]: [usize; 2]| Edge { from, to, probability: self.probabilities[to][from] };
        self.before.direct().into_iter().map(edge).collect()
    }

    /// Returns the most probable dependency that `order` violates, with its steps in the right order.
    pub fn likeliest_violation(&self, order: &Order) -> Option<[usize; 2]> {
        let ranks = order.ranks();
        let probability = |[first, second]: [usize; 2]| self.probabilities[second][first];
        let broken = self.before.pairs().filter(|&[first, second]| ranks[first] > ranks[second]);
        broken.max_by(|&a, &b| probability(a).total_cmp(&probability(b)))
    }
}

#[cfg(test)]
mod tests {
    use hvo_core::ordering::PairOdds;

    use super::*;

    #[test]
    fn a_sure_pair_is_bound_and_one_that_follows_from_others_is_no_edge() {
        // Shown as c, a, b, d. Only a and b are in doubt.
        let sure = 9f64.ln();
        let prediction = PairOdds::new(4, [-sure, -sure, sure, 0.2, sure, sure]).best(4);
        let graph = Graph::of_confidence(&prediction, &Order::new(vec![1, 2, 0, 3]).unwrap());
        assert_eq!(graph.before.direct(), [[0, 2], [1, 2], [2, 3]]);
        assert!((graph.edges()[0].probability - 0.9).abs() < 1e-12);

        let broken_by = |positions: [usize; 4]| graph.likeliest_violation(&Order::new(positions.into()).unwrap());
        assert_eq!([broken_by([1, 0, 2, 3]), broken_by([0, 2, 1, 3])], [None, Some([1, 2])]);

        let faint = PairOdds::new(4, [0.7; 6]).best(4);
        assert_eq!(Graph::of_confidence(&faint, &Order::as_shown(4)).before.stages(), [[0, 1, 2, 3]]);
    }
}
