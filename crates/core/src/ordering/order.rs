//! Permutations of steps, and the shuffles under which a model sees them.

use serde::{Deserialize, Serialize};

use super::{Neighbour, Truth};
use crate::random::Rng;

/// A permutation: the shown position of the first step, then that of the second, and so on.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "Vec<usize>")]
pub struct Order(Vec<usize>);

impl TryFrom<Vec<usize>> for Order {
    type Error = &'static str;

    fn try_from(positions: Vec<usize>) -> Result<Self, Self::Error> {
        Self::new(positions).ok_or("it must hold each position once, counted from 0")
    }
}

impl Order {
    /// Returns `None` unless `positions` holds each of `0..positions.len()` once.
    pub fn new(positions: Vec<usize>) -> Option<Self> {
        let mut seen = vec![false; positions.len()];
        let is_new = |&position: &usize| seen.get_mut(position).is_some_and(|seen| !std::mem::replace(seen, true));
        positions.iter().all(is_new).then_some(Self(positions))
    }

    pub fn as_shown(steps: usize) -> Self {
        Self((0..steps).collect())
    }

    pub fn positions(&self) -> &[usize] {
        &self.0
    }

    /// Yields each step with the one that directly follows it, from the start of the procedure to its end.
    pub fn neighbours(&self) -> impl Iterator<Item = (Neighbour, Neighbour)> {
        let steps = || self.0.iter().copied().map(Some);
        std::iter::once(None).chain(steps()).zip(steps().chain([None]))
    }

    pub(super) fn shuffle(&mut self, rng: &mut Rng) {
        rng.shuffle(&mut self.0);
    }

    /// Restricts the order to the first `steps` shown positions.
    pub fn among_first(&self, steps: usize) -> Self {
        Self(self.0.iter().copied().filter(|&position| position < steps).collect())
    }

    /// Restricts the order to `steps`, and numbers each by its index there.
    pub fn among(&self, steps: &[usize]) -> Self {
        let mut places = vec![None; self.0.len()];
        steps.iter().enumerate().for_each(|(place, &step)| places[step] = Some(place));
        Self(self.0.iter().filter_map(|&position| places[position]).collect())
    }

    /// Replaces each shown position `p` by `numbers[p]`.
    pub(super) fn renumbered(&self, numbers: &Self) -> Self {
        Self(self.0.iter().map(|&position| numbers.0[position]).collect())
    }

    /// Returns the inverse permutation: for each shown position, its index in this order.
    pub fn ranks(&self) -> Vec<usize> {
        let mut ranks = vec![0; self.0.len()];
        for (rank, &position) in self.0.iter().enumerate() {
            ranks[position] = rank;
        }
        ranks
    }
}

/// How the steps of a procedure are shown: for each shown position, the step's true position.
#[derive(Clone, Debug)]
pub struct Shuffle(Order);

impl Shuffle {
    /// Draws uniformly from all permutations, including the identity.
    pub fn random(steps: usize, rng: &mut Rng) -> Self {
        let mut positions: Vec<usize> = (0..steps).collect();
        rng.shuffle(&mut positions);
        Self(Order(positions))
    }

    /// Leaves the steps where they are.
    pub fn none(steps: usize) -> Self {
        Self(Order::as_shown(steps))
    }

    /// Returns the shuffle for scoring. It depends only on the id, so all runs get the same test.
    pub fn for_scoring(id: &str, steps: usize) -> Self {
        Self::random(steps, &mut Rng::keyed(0, &format!("shuffle/{id}")))
    }

    /// Rearranges `steps`, which are in true order.
    pub fn apply<T>(&self, steps: Vec<T>) -> Vec<T> {
        let mut placed: Vec<(usize, T)> = self.0.ranks().into_iter().zip(steps).collect();
        placed.sort_by_key(|(shown, _)| *shown);
        placed.into_iter().map(|(_, step)| step).collect()
    }

    /// Returns the order that restores the shown steps to their true positions.
    pub fn inverse(&self) -> Order {
        Order(self.0.ranks())
    }

    /// Converts a record's labels from true positions to shown ones. With `None`, only the true order is valid.
    pub fn truth(&self, written: Option<Truth>) -> Truth {
        written.map_or_else(|| self.inverse().into(), |truth| truth.among(self.0.positions()))
    }
}
