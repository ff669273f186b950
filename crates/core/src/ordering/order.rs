//! Orders, shuffles and the truth that a shuffle hides.

use serde::{Deserialize, Serialize};

use super::Truth;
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
    /// `None` unless `positions` holds each of `0..positions.len()` once.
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

    pub(super) fn shuffle(&mut self, rng: &mut Rng) {
        rng.shuffle(&mut self.0);
    }

    /// The order among the steps that are shown first, `steps` of them.
    pub fn among_first(&self, steps: usize) -> Self {
        Self(self.0.iter().copied().filter(|&position| position < steps).collect())
    }

    /// The order among these steps, each numbered by its place in `steps`.
    pub fn among(&self, steps: &[usize]) -> Self {
        let mut places = vec![None; self.0.len()];
        steps.iter().enumerate().for_each(|(place, &step)| places[step] = Some(place));
        Self(self.0.iter().filter_map(|&position| places[position]).collect())
    }

    /// The same order, when each shown position has the number that `numbers` gives it.
    pub(super) fn renumbered(&self, numbers: &Self) -> Self {
        Self(self.0.iter().map(|&position| numbers.0[position]).collect())
    }

    /// For each shown position, its place in this order.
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
    /// Uniform over all permutations, the identity included.
    pub fn random(steps: usize, rng: &mut Rng) -> Self {
        let mut positions: Vec<usize> = (0..steps).collect();
        rng.shuffle(&mut positions);
        Self(Order(positions))
    }

    /// Leaves the steps where they are.
    pub fn none(steps: usize) -> Self {
        Self(Order::as_shown(steps))
    }

    /// The shuffle under which a procedure is scored. It depends on the id alone, so all runs sit the same test.
    pub fn for_scoring(id: &str, steps: usize) -> Self {
        Self::random(steps, &mut Rng::keyed(0, &format!("shuffle/{id}")))
    }

    /// Rearranges `steps`, which are in true order.
    pub fn apply<T>(&self, steps: Vec<T>) -> Vec<T> {
        let mut placed: Vec<(usize, T)> = self.0.ranks().into_iter().zip(steps).collect();
        placed.sort_by_key(|(shown, _)| *shown);
        placed.into_iter().map(|(_, step)| step).collect()
    }

    /// The order of the shown steps that undoes it.
    pub fn undoing(&self) -> Order {
        Order(self.0.ranks())
    }

    /// From true positions, as the record has them, to shown ones. With `None`, only the true order is valid.
    pub fn truth(&self, written: Option<Truth>) -> Truth {
        written.map_or_else(|| self.undoing().into(), |truth| truth.among(self.0.positions()))
    }
}
