//! Which steps must come before which. What does not follow from that is free.

use std::ops::{BitOr, BitOrAssign};

use serde::{Deserialize, Serialize};

use super::{Order, PairOdds};
use crate::random::Rng;

/// Steps by their positions, each below [`Self::CAPACITY`].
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

    pub fn meets(self, other: Self) -> bool {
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

/// For each step, all that must come before it, directly or not.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PartialOrder(Vec<StepSet>);

/// Why pairs are no partial order of steps that stand in a working order. Steps count from 0.
#[derive(Debug, PartialEq)]
pub enum Flaw {
    TooManySteps,
    NoSuchStep(usize),
    /// The steps that are on it.
    Circle(Vec<usize>),
    Backwards([usize; 2]),
}

impl PartialOrder {
    /// All that follows from `pairs`, in each of which the first step must precede the second.
    pub fn of_working_order(steps: usize, pairs: &[[usize; 2]]) -> Result<Self, Flaw> {
        if steps > StepSet::CAPACITY {
            return Err(Flaw::TooManySteps);
        }
        if let Some(&step) = pairs.as_flattened().iter().find(|&&step| step >= steps) {
            return Err(Flaw::NoSuchStep(step));
        }
        let closed = Self::closure(steps, pairs.iter().copied());
        let Some(&backwards) = pairs.iter().find(|[first, second]| first >= second) else { return Ok(closed) };
        match (0..steps).find(|&step| closed.binds(step, step)) {
            Some(one) => {
                Err(Flaw::Circle((0..steps).filter(|&at| closed.binds(one, at) && closed.binds(at, one)).collect()))
            }
            None => Err(Flaw::Backwards(backwards)),
        }
    }

    /// Of steps in a working order, where `is_bound` is asked about each earlier and later one.
    pub fn from_fn(steps: usize, is_bound: impl Fn(usize, usize) -> bool) -> Self {
        Self::closure(steps, PairOdds::pairs(steps).filter(|&(a, b)| is_bound(a, b)).map(Into::into))
    }

    /// By Warshall's algorithm.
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
    pub fn binds(&self, first: usize, second: usize) -> bool {
        self.0[second].has(first)
    }

    pub fn pairs(&self) -> impl Iterator<Item = [usize; 2]> {
        PairOdds::ordered_pairs(self.steps()).filter(|&(a, b)| self.binds(a, b)).map(Into::into)
    }

    /// The pairs that follow from no others.
    pub fn direct(&self) -> Vec<[usize; 2]> {
        let is_implied =
            |[a, b]: [usize; 2]| (0..self.steps()).any(|between| self.binds(a, between) && self.binds(between, b));
        self.pairs().filter(|&pair| !is_implied(pair)).collect()
    }

    /// Each step is in the first stage by which all that it depends on is done.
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
        waiting.iter().copied().filter(|&step| !self.0[step].meets(undone)).collect()
    }

    /// Whether fewer than one pair in five is bound, as in a list of tips.
    pub fn is_no_order(&self) -> bool {
        5 * self.pairs().count() < PairOdds::pairs(self.steps()).count()
    }

    /// How many of its pairs `order` has the wrong way round.
    pub fn broken_by(&self, order: &Order) -> usize {
        let ranks = order.ranks();
        self.pairs().filter(|&[first, second]| ranks[first] > ranks[second]).count()
    }

    /// An order that keeps to it, in which each next step is drawn from those that are ready.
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

    /// Among these steps, each numbered by its place in `steps`. What a missing step has bound stays bound.
    pub fn among(&self, steps: &[usize]) -> Self {
        let pairs = PairOdds::ordered_pairs(steps.len()).filter(|&(a, b)| self.binds(steps[a], steps[b]));
        Self::closure(steps.len(), pairs.map(Into::into))
    }
}

impl Flaw {
    /// `name` gives the words for a step.
    pub fn describe(&self, name: impl Fn(usize) -> String) -> String {
        match self {
            Self::TooManySteps => format!("it is for at most {} steps", StepSet::CAPACITY),
            Self::NoSuchStep(step) => format!("there is no step at the position {step}, counted from 0"),
            Self::Circle(steps) => {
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
        let flaw = |pairs: &[[usize; 2]]| PartialOrder::of_working_order(5, pairs).unwrap_err();
        assert_eq!(flaw(&[[0, 1], [1, 2], [2, 3], [3, 1], [3, 4]]), Flaw::Circle(vec![1, 2, 3]));
        assert_eq!(flaw(&[[2, 2]]), Flaw::Circle(vec![2]));
        assert_eq!(flaw(&[[0, 1], [3, 2]]), Flaw::Backwards([3, 2]));
        assert_eq!(flaw(&[[0, 5]]), Flaw::NoSuchStep(5));
    }

    #[test]
    fn direct_pairs_stages_and_drawn_orders_all_say_the_same() {
        for seed in 0..100 {
            let mut rng = Rng::new(seed);
            let steps = 1 + rng.below(6);
            let given: Vec<[usize; 2]> = PairOdds::pairs(steps).filter(|_| rng.below(3) == 0).map(Into::into).collect();
            let partial = PartialOrder::of_working_order(steps, &given).unwrap();

            let direct = partial.direct();
            assert_eq!(PartialOrder::of_working_order(steps, &direct).unwrap(), partial);
            for spared in 0..direct.len() {
                let others = [&direct[..spared], &direct[spared + 1..]].concat();
                assert_ne!(PartialOrder::of_working_order(steps, &others).unwrap(), partial);
            }

            let stages = partial.stages();
            assert_eq!(partial.broken_by(&Order::new(stages.concat()).unwrap()), 0);
            assert!(stages.iter().all(|stage| partial.among(stage).pairs().count() == 0));
            assert!(stages.windows(2).all(|two| two[1].iter().all(|&b| two[0].iter().any(|&a| partial.binds(a, b)))));

            // A pair is bound just if no drawn order has it the other way round.
            let drawn: Vec<Vec<usize>> = (0..600).map(|_| partial.draw(&mut rng).ranks()).collect();
            let always = PairOdds::ordered_pairs(steps).filter(|&(a, b)| drawn.iter().all(|ranks| ranks[a] < ranks[b]));
            assert_eq!(always.map(Into::into).collect::<HashSet<[usize; 2]>>(), partial.pairs().collect());
        }
    }
}
