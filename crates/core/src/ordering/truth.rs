//! The valid orders of a procedure. There may be several, as listed alternatives or as a partial order.

use serde::{Deserialize, Serialize};

use super::bootstrap::{GroupSums, PROPORTION};
use super::{Order, Outcome, PartialOrder, Proportion};
use crate::random::Rng;

/// This many random orders are drawn to estimate how often a guess is valid.
const DRAWS: usize = 2_000;

#[derive(Clone, Debug)]
pub struct Truth {
    /// This is the order in the source.
    pub order: Order,
    pub alternatives: Vec<Order>,
    /// Every order that satisfies these constraints is valid.
    pub before: Option<PartialOrder>,
}

impl From<Order> for Truth {
    fn from(order: Order) -> Self {
        Self { order, alternatives: Vec::new(), before: None }
    }
}

impl Truth {
    pub fn allows(&self, order: &Order) -> bool {
        let keeps_to_it = self.before.as_ref().is_some_and(|before| before.broken_by(order) == 0);
        keeps_to_it || *order == self.order || self.alternatives.contains(order)
    }

    /// Draws one of the valid orders.
    pub fn draw(&self, rng: &mut Rng) -> Order {
        match (self.alternatives.get(rng.below(self.alternatives.len() + 1)), &self.before) {
            (Some(alternative), _) => alternative.clone(),
            (None, Some(before)) => before.draw(rng),
            (None, None) => self.order.clone(),
        }
    }

    /// Restricts the labels to `steps`, each numbered by its index there.
    pub fn among(&self, steps: &[usize]) -> Self {
        Self {
            order: self.order.among(steps),
            alternatives: self.alternatives.iter().map(|order| order.among(steps)).collect(),
            before: self.before.as_ref().map(|before| before.among(steps)),
        }
    }
}

/// Scores for the `n` procedures that have a partial order.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Validity {
    pub n: usize,
    /// `valid` is the share of valid orders, and `kept` is the share of constrained pairs that are in order.
    pub valid: Proportion,
    pub kept: Proportion,
}

impl Outcome {
    /// Returns `[is valid, 1, satisfied constraints, all constraints]`. A guess gets the expected values.
    pub(super) fn validity(&self) -> Option<[f64; 4]> {
        let before = self.truth.before.as_ref()?;
        let pairs = before.pairs().count() as f64;
        let mut order = self.prediction.order.clone();
        if !self.prediction.is_guess {
            return Some([self.truth.allows(&order).into(), 1.0, pairs - before.broken_by(&order) as f64, pairs]);
        }
        let mut rng = Rng::keyed(0, "chance");
        let is_valid = |_: &usize| {
            order.shuffle(&mut rng);
            self.truth.allows(&order)
        };
        Some([(0..DRAWS).filter(is_valid).count() as f64 / DRAWS as f64, 1.0, pairs / 2.0, pairs])
    }
}

/// Takes the sums of [`Outcome::validity`]. If there are no constraints, all count as kept.
pub(super) fn shares([valid, n, kept, pairs]: [f64; 4]) -> [f64; 2] {
    [valid / n, if pairs > 0.0 { kept / pairs } else { 1.0 }]
}

impl Validity {
    pub fn of(outcomes: &[Outcome]) -> Option<Self> {
        let group_sums: GroupSums<4> = outcomes.iter().filter_map(|one| Some((one.group, one.validity()?))).collect();
        let [valid, kept] = group_sums.estimate(shares, [PROPORTION; 2])?.shares();
        Some(Self { n: group_sums.total()[1] as usize, valid, kept })
    }
}
