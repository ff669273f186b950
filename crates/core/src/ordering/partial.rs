//! Partial orders, which say that some steps must come before others and leave the other pairs free.

use std::ops::{BitOr, BitOrAssign};

use serde::{Deserialize, Serialize};

use super::{Order, PairOdds};
use crate::random::Rng;

/// A bit set of step positions, each below [`Self::CAPACITY`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct StepSet([u64; 4]);

impl StepSet {
    pub const CAPACITY: usize = 256;

    pub fn with(mut self, step: usize) -> Self {
        self.0[step / 64] |= 1 << (step % 64);
        self
    }

    pub fn has(self, step: usize) -> bool {
        self.0[step / 64] >> (step % 64) & 1 == 1
    }

    pub fn intersects(self, other: Self) -> bool {
        self.0.iter().zip(other.0).any(|(own, other)| own & other != 0)
    }

    pub fn count(self) -> usize {
        self.0.iter().map(|bits| bits.count_ones() as usize).sum()
    }
}

impl BitOr for StepSet {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(std::array::from_fn(|at| self.0[at] | other.0[at]))
    }
}

impl BitOrAssign for StepSet {
    fn bitor_assign(&mut self, other: Self) {
        *self = *self | other;
    }
}

/// Holds the transitive closure: for each step, all steps that must come before it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PartialOrder(Vec<StepSet>);

/// Why a list of pairs is not a partial order that the given order of steps satisfies. Steps count from 0.
#[derive(Debug, PartialEq)]
pub enum PartialOrderError {
    TooManySteps,
    NoSuchStep(usize),
    /// This lists the steps of the cycle.
    Cycle(Vec<usize>),
    Backwards([usize; 2]),
}

impl PartialOrder {
    /// Takes the transitive closure of `pairs`, in each of which the first step must precede the second.
    pub fn from_pairs(steps: usize, pairs: &[[usize; 2]]) -> Result<Self, PartialOrderError> {
        if steps > StepSet::CAPACITY {
            return Err(PartialOrderError::TooManySteps);
        }
        if let Some(&step) = pairs.as_flattened().iter().find(|&&step| step >= steps) {
            return Err(PartialOrderError::NoSuchStep(step));
        }
        let closed = Self::closure(steps, pairs.iter().copied());
        let Some(&backwards) = pairs.iter().find(|[first, second]| first >= second) else { return Ok(closed) };
        match (0..steps).find(|&step| closed.precedes(step, step)) {
            Some(one) => Err(PartialOrderError::Cycle(
                (0..steps).filter(|&at| closed.precedes(one, at) && closed.precedes(at, one)).collect(),
            )),
            None => Err(PartialOrderError::Backwards(backwards)),
        }
    }

    /// Calls `is_bound(a, b)` for each `a < b`, and takes the transitive closure.
    pub fn from_fn(steps: usize, is_bound: impl Fn(usize, usize) -> bool) -> Self {
        Self::closure(steps, PairOdds::pairs(steps).filter(|&(a, b)| is_bound(a, b)).map(Into::into))
    }

    /// This is Warshall's algorithm.
    fn closure(steps: usize, pairs: impl Iterator<Item = [usize; 2]>) -> Self {
        let mut earlier = vec![StepSet::default(); steps];
        pairs.for_each(|[first, second]| earlier[second] = earlier[second].with(first));
        for between in 0..steps {
            let further = earlier[between];
            earlier.iter_mut().filter(|own| own.has(between)).for_each(|own| *own |= further);
        }
        Self(earlier)
    }

    pub fn steps(&self) -> usize {
        self.0.len()
    }

    /// Whether `first` must come before `second`.
    pub fn precedes(&self, first: usize, second: usize) -> bool {
        self.0[second].has(first)
    }

    pub fn pairs(&self) -> impl Iterator<Item = [usize; 2]> {
        PairOdds::ordered_pairs(self.steps()).filter(|&(a, b)| self.precedes(a, b)).map(Into::into)
    }

    /// Returns the transitive reduction: the pairs that no others imply.
    pub fn direct(&self) -> Vec<[usize; 2]> {
        let is_implied = |[a, b]: [usize; 2]| {
            (0..self.steps()).any(|between| self.precedes(a, between) && self.precedes(between, b))
        };
        self.pairs().filter(|&pair| !is_implied(pair)).collect()
    }

    /// Groups the steps into stages, with each step in the first stage that follows all its dependencies.
    pub fn stages(&self) -> Vec<Vec<usize>> {
        let mut waiting: Vec<usize> = (0..self.steps()).collect();
        let next_stage = || {
            let ready = self.ready_among(&waiting);
            waiting.retain(|step| !ready.contains(step));
            Some(ready).filter(|ready| !ready.is_empty())
        };
        std::iter::from_fn(next_stage).collect()
    }

    fn ready_among(&self, waiting: &[usize]) -> Vec<usize> {
        let undone = waiting.iter().fold(StepSet::default(), |set, &step| set.with(step));
        waiting.iter().copied().filter(|&step| !self.0[step].intersects(undone)).collect()
    }

    /// Whether fewer than one pair in five is constrained, as in a list of tips.
    pub fn is_unordered(&self) -> bool {
        5 * self.pairs().count() < PairOdds::pairs(self.steps()).count()
    }

    /// How many of its pairs `order` has the wrong way round.
    pub fn broken_by(&self, order: &Order) -> usize {
        let ranks = order.ranks();
        self.pairs().filter(|&[first, second]| ranks[first] > ranks[second]).count()
    }

    /// Draws a valid order, by choosing each next step at random from those that are ready.
    pub fn draw(&self, rng: &mut Rng) -> Order {
        let mut waiting: Vec<usize> = (0..self.steps()).collect();
        let next_step = |_| {
            let ready = self.ready_among(&waiting);
            let step = ready[rng.below(ready.len())];
            waiting.retain(|&other| other != step);
            step
        };
        Order::new((0..self.steps()).map(next_step).collect()).expect("each step is drawn once")
    }

    /// Restricts it to `steps`, each numbered by its index there. Constraints through an omitted step remain.
    pub fn among(&self, steps: &[usize]) -> Self {
        let pairs = PairOdds::ordered_pairs(steps.len()).filter(|&(a, b)| self.precedes(steps[a], steps[b]));
        Self::closure(steps.len(), pairs.map(Into::into))
    }
}

impl PartialOrderError {
    /// `name` says how the message refers to a step.
    pub fn describe(&self, name: impl Fn(usize) -> String) -> String {
        match self {
            Self::TooManySteps => format!("it is for at most {} steps", StepSet::CAPACITY),
            Self::NoSuchStep(step) => format!("there is no step at the position {step}, counted from 0"),
            Self::Cycle(steps) => {
                let names: Vec<String> = steps.iter().map(|&step| name(step)).collect();
                format!("it goes in a circle through {}", names.join(", "))
            }
            &Self::Backwards([first, second]) => {
                format!("it puts {} before {}, against the given order", name(first), name(second))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn a_flaw_names_its_steps() {
        let error = |pairs: &[[usize; 2]]| PartialOrder::from_pairs(5, pairs).unwrap_err();
        assert_eq!(error(&[[0, 1], [1, 2], [2, 3], [3, 1], [3, 4]]), PartialOrderError::Cycle(vec![1, 2, 3]));
        assert_eq!(error(&[[2, 2]]), PartialOrderError::Cycle(vec![2]));
        assert_eq!(error(&[[0, 1], [3, 2]]), PartialOrderError::Backwards([3, 2]));
        assert_eq!(error(&[[0, 5]]), PartialOrderError::NoSuchStep(5));
    }

    #[test]
    fn direct_pairs_stages_and_drawn_orders_all_say_the_same() {
        for seed in 0..100 {
            let mut rng = Rng::new(seed);
            let steps = 1 + rng.below(6);
            let given: Vec<[usize; 2]> = PairOdds::pairs(steps).filter(|_| rng.below(3) == 0).map(Into::into).collect();
            let partial = PartialOrder::from_pairs(steps, &given).unwrap();

            let direct = partial.direct();
            assert_eq!(PartialOrder::from_pairs(steps, &direct).unwrap(), partial);
            for spared in 0..direct.len() {
                let others = [&direct[..spared], &direct[spared + 1..]].concat();
                assert_ne!(PartialOrder::from_pairs(steps, &others).unwrap(), partial);
            }

            let stages = partial.stages();
            assert_eq!(partial.broken_by(&Order::new(stages.concat()).unwrap()), 0);
            assert!(stages.iter().all(|stage| partial.among(stage).pairs().count() == 0));
            assert!(
                stages.windows(2).all(|two| two[1].iter().all(|&b| two[0].iter().any(|&a| partial.precedes(a, b))))
            );

            // A pair is constrained exactly when no drawn order reverses it.
            let drawn: Vec<Vec<usize>> = (0..600).map(|_| partial.draw(&mut rng).ranks()).collect();
            let always = PairOdds::ordered_pairs(steps).filter(|&(a, b)| drawn.iter().all(|ranks| ranks[a] < ranks[b]));
            assert_eq!(always.map(Into::into).collect::<HashSet<[usize; 2]>>(), partial.pairs().collect());
        }
    }
}
