//! The right answers for a procedure. Listed alternatives and a partial order are two ways to give more than one.

use serde::{Deserialize, Serialize};

use super::bootstrap::{SHARE, Tallies};
use super::{Order, Outcome, PartialOrder, Share};
use crate::random::Rng;

/// How many orders are drawn to find how often a guess is valid.
const LOTS: usize = 2_000;

#[derive(Clone, Debug)]
pub struct Truth {
    /// As the source has it.
    pub order: Order,
    pub alternatives: Vec<Order>,
    /// Every order that keeps to it is valid.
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

    /// A valid order.
    pub fn draw(&self, rng: &mut Rng) -> Order {
        match (self.alternatives.get(rng.below(self.alternatives.len() + 1)), &self.before) {
            (Some(alternative), _) => alternative.clone(),
            (None, Some(before)) => before.draw(rng),
            (None, None) => self.order.clone(),
        }
    }

    /// Among these steps, each numbered by its place in `steps`.
    pub fn among(&self, steps: &[usize]) -> Self {
        Self {
            order: self.order.among(steps),
            alternatives: self.alternatives.iter().map(|order| order.among(steps)).collect(),
            before: self.before.as_ref().map(|before| before.among(steps)),
        }
    }
}

/// Of the `n` procedures that have a partial order.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Validity {
    pub n: usize,
    /// The orders that are valid, and the bound pairs that are the right way round.
    pub valid: Share,
    pub kept: Share,
}

impl Outcome {
    /// Whether its order is valid, 1, the bound pairs that it keeps, and all of those. A guess gets the mean.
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
        Some([(0..LOTS).filter(is_valid).count() as f64 / LOTS as f64, 1.0, pairs / 2.0, pairs])
    }
}

/// From the sums of [`Outcome::validity`]. Where nothing is bound, nothing is broken.
pub(super) fn shares([valid, n, kept, pairs]: [f64; 4]) -> [f64; 2] {
    [valid / n, if pairs > 0.0 { kept / pairs } else { 1.0 }]
}

impl Validity {
    pub fn of(outcomes: &[Outcome]) -> Option<Self> {
        let tallies: Tallies<4> = outcomes.iter().filter_map(|one| Some((one.group, one.validity()?))).collect();
        let [valid, kept] = tallies.estimate(shares, [SHARE; 2])?.shares();
        Some(Self { n: tallies.total()[1] as usize, valid, kept })
    }
}
