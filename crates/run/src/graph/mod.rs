//! Predicts what each step depends on, given the steps in a valid order.

mod diagram;
mod features;
mod learned;
mod scores;

use hvo_core::ordering::{Order, PartialOrder};
use serde::{Deserialize, Serialize};

pub use self::diagram::Diagram;
pub(crate) use self::learned::{DependencyModel, Labelled};
pub use self::scores::GraphScores;

/// A pair is a dependency from `BOUND` on, which was tuned on recipes outside any test split. If too few pairs reach
/// `SURE`, the list counts as unordered and only those pairs are kept.
const BOUND: f64 = 0.6;
const SURE: f64 = 0.75;

/// Where a graph's probabilities come from. A model's confidence in an order is no basis, because on everyday scripts
/// it scores less than binding every pair.
pub const BASIS: &str = "learned";

/// What a user needs in order to get a graph.
pub const WHAT_TO_TRAIN: &str = "Import records with `before`, or a table with a column `after`, build a dataset of \
                                 them, and train any method on it. `hvo train word-counts` is the quickest";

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
    use super::*;

    #[test]
    fn a_sure_pair_is_bound_and_one_that_follows_from_others_is_no_edge() {
        let graph = Graph::new(vec![vec![], vec![0.55], vec![0.9; 2], vec![0.9; 3]]);
        assert_eq!(graph.before.direct(), [[0, 2], [1, 2], [2, 3]]);
        assert!((graph.edges()[0].probability - 0.9).abs() < 1e-12);

        let broken_by = |positions: [usize; 4]| graph.likeliest_violation(&Order::new(positions.into()).unwrap());
        assert_eq!([broken_by([1, 0, 2, 3]), broken_by([0, 2, 1, 3])], [None, Some([1, 2])]);

        let faint = Graph::new((0..4).map(|step| vec![0.67; step]).collect());
        assert_eq!(faint.before.stages(), [[0, 1, 2, 3]]);
    }
}
