//! Paired differences between models, by a permutation test that flips the sign of each group's difference.
//!
//! The interval inverts that test. Each draw of signs is at least as extreme as the data for a range of true differences.
//! p counts the ranges that hold zero, and the interval is what 5% of them hold, so the two cannot disagree.
//!
//! With more than two models, any pair could have been reported. A draw then counts with its most extreme pair, which is
//! Westfall and Young's single-step max-T correction.

use std::collections::BTreeMap;

use itertools::Itertools;
use serde::Serialize;

use super::Group;
use super::bootstrap::{Bounds, ROUNDING};
use crate::random::Rng;

/// The test draws this many samples, so its smallest p is 1 in 10,000.
pub(super) const FLIPS: usize = 9_999;
/// The test rejects if p is under one in this many.
const ONE_IN: usize = 20;
/// With fewer groups in which two models differ, the signs say too little about how large a difference can be.
const FEWEST_UNTIED: usize = 10;
const UNBOUNDED: Bounds = [f64::NEG_INFINITY, f64::INFINITY];

/// The paired difference between two models. The interval excludes zero exactly if p, which is two-sided, is under 0.05.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Contrast {
    pub difference: f64,
    pub interval: Bounds,
    pub p: f64,
}

impl Contrast {
    /// This is for two models that have the same scores on every procedure.
    pub(super) const NONE: Self = Self { difference: 0.0, interval: [0.0; 2], p: 1.0 };
}

/// What one procedure or several add to a measure.
#[derive(Clone)]
pub(super) struct Differences {
    /// This is the denominator, which all models share.
    pub weight: f64,
    /// Each model has its numerator, less that of the model that they are all compared with.
    pub of_models: Vec<f64>,
}

impl Differences {
    fn sum<'a>(models: usize, parts: impl IntoIterator<Item = &'a Self>) -> Self {
        let mut total = Self { weight: 0.0, of_models: vec![0.0; models] };
        for part in parts {
            total.weight += part.weight;
            total.of_models.iter_mut().zip(&part.of_models).for_each(|(total, part)| *total += part);
        }
        total
    }

    /// Sorting by this makes the draws independent of the order of procedures and of models.
    fn sort_key(&self) -> (u64, Vec<u64>) {
        (self.weight.to_bits(), self.of_models.iter().map(|value| value.to_bits()).sorted().collect())
    }
}

/// Two models by their indices. `None` is the model that they are all compared with.
#[derive(Clone, Copy, PartialEq)]
struct Pair(usize, Option<usize>);

/// One draw of signs.
struct Draw {
    flipped: Differences,
    /// These are the two pairs with the largest absolute t statistics.
    most_extreme: Vec<(Pair, f64)>,
}

pub(super) struct PairedGroups {
    groups: Vec<Differences>,
    total: Differences,
}

impl PairedGroups {
    /// Returns `None` if there is no procedure.
    pub fn of(procedures: impl Iterator<Item = (Group, Differences)>) -> Option<Self> {
        let mut by_group = BTreeMap::<Group, Vec<Differences>>::new();
        procedures.for_each(|(group, own)| by_group.entry(group).or_default().push(own));
        let models = by_group.values().next()?[0].of_models.len();
        let sum = |own: &Vec<Differences>| Differences::sum(models, own.iter().sorted_by_key(|one| one.sort_key()));
        let groups = by_group.values().map(sum).sorted_by_cached_key(Differences::sort_key).collect_vec();
        Some(Self { total: Differences::sum(models, &groups), groups })
    }

    /// Returns each model's contrast, for a measure that lies in `range`.
    pub fn contrasts(&self, range: Bounds, flips: usize) -> Vec<Contrast> {
        let draws = self.draws(flips);
        (0..self.total.of_models.len()).map(|model| self.contrast(model, &draws, range[1] - range[0])).collect()
    }

    fn estimate(&self, model: usize) -> f64 {
        self.total.of_models[model] / self.total.weight
    }

    /// Returns the pair's difference in `part`, less what the estimates expect of it.
    fn residual(&self, part: &Differences, Pair(first, second): Pair) -> f64 {
        let of = |model: usize| part.of_models[model] - self.estimate(model) * part.weight;
        of(first) - second.map_or(0.0, of)
    }

    fn sum_of(&self, term: impl Fn(&Differences) -> f64) -> f64 {
        self.groups.iter().map(term).sum()
    }

    fn draws(&self, flips: usize) -> Vec<Draw> {
        let models = self.total.of_models.len();
        let pairs = (0..models).flat_map(|first| (0..first).map(Some).chain([None]).map(move |to| Pair(first, to)));
        let with_norm = |pair| (pair, self.sum_of(|group| self.residual(group, pair).powi(2)).sqrt());
        let varying = pairs.map(with_norm).filter(|&(_, norm)| norm > ROUNDING).collect_vec();
        let mut rng = Rng::keyed(0, "signs");
        let draw = |_| {
            let flipped = Differences::sum(models, self.groups.iter().filter(|_| rng.below(2) == 0));
            // All residuals add up to zero, so their signed sum is twice that of the flipped ones.
            let statistics =
                varying.iter().map(|&(pair, norm)| (pair, 2.0 * self.residual(&flipped, pair).abs() / norm));
            let most_extreme = statistics.k_largest_by(2, |a, b| a.1.total_cmp(&b.1)).collect();
            Draw { flipped, most_extreme }
        };
        (0..flips).map(draw).collect()
    }

    fn contrast(&self, model: usize, draws: &[Draw], largest: f64) -> Contrast {
        let own = Pair(model, None);
        let within_statistic = self.fieller_range(model);
        let accepted = |draw: &Draw| {
            let of_others = draw.most_extreme.iter().find(|(pair, _)| *pair != own).map_or(0.0, |&(_, t)| t);
            let [by_own, by_others] = [self.hartigan_range(model, &draw.flipped), within_statistic(of_others)];
            let ends = [by_own[0].min(by_others[0]), by_own[1].max(by_others[1])];
            ends.map(|end| if end.abs() < ROUNDING { 0.0 } else { end })
        };
        let ranges = draws.iter().map(accepted).collect_vec();
        let holding_zero = ranges.iter().filter(|&&[low, high]| low <= 0.0 && 0.0 <= high).count();
        // The data count as one more draw. Every range holds the estimate, so each end can be ranked by itself.
        let samples = draws.len() + 1;
        let fewest_holding = samples / ONE_IN - 1;
        let sorted = |end: usize| ranges.iter().map(|range| range[end]).sorted_by(f64::total_cmp).collect_vec();
        let [low, high] = [sorted(0)[fewest_holding - 1], sorted(1)[draws.len() - fewest_holding]];
        let difference = self.estimate(model);
        let margin = if holding_zero >= fewest_holding { self.unseen_share(model) * largest } else { 0.0 };
        let interval = [low.min(difference - margin), high.max(difference + margin)];
        Contrast {
            difference,
            interval: interval.map(|end| end.clamp(-largest, largest)),
            p: (holding_zero + 1) as f64 / samples as f64,
        }
    }

    /// Ties narrow the ranges, though by the rule of three a difference that none of n groups shows may occur in 3 of n.
    fn unseen_share(&self, model: usize) -> f64 {
        let untied = self.groups.iter().filter(|group| group.of_models[model].abs() > ROUNDING).count();
        if untied < FEWEST_UNTIED { 3.0 / self.groups.len() as f64 } else { 0.0 }
    }

    /// A draw is at least as extreme as the data if the true difference lies between the mean of the flipped groups and
    /// the mean of the others (Hartigan, 1969).
    fn hartigan_range(&self, model: usize, flipped: &Differences) -> Bounds {
        let other_weight = self.total.weight - flipped.weight;
        if flipped.weight.min(other_weight) < ROUNDING {
            return UNBOUNDED;
        }
        let of_flipped = flipped.of_models[model] / flipped.weight;
        let of_others = (self.total.of_models[model] - flipped.of_models[model]) / other_weight;
        [of_flipped.min(of_others), of_flipped.max(of_others)]
    }

    /// Returns a function that gives the true differences for which the data's t statistic is at most its argument.
    /// They lie between the roots of a quadratic (Fieller, 1954).
    fn fieller_range(&self, model: usize) -> impl Fn(f64) -> Bounds {
        let residual = |group: &Differences| self.residual(group, Pair(model, None));
        let residual_squares = self.sum_of(|group| residual(group).powi(2));
        let products = self.sum_of(|group| residual(group) * group.weight);
        let weight_squares = self.sum_of(|group| group.weight.powi(2));
        move |t| {
            let a = self.total.weight.powi(2) - t * t * weight_squares;
            if a < ROUNDING {
                return UNBOUNDED;
            }
            let half_b = t * t * products;
            let root = (half_b.powi(2) + a * t * t * residual_squares).sqrt();
            [-root, root].map(|root| self.estimate(model) + (root - half_b) / a)
        }
    }
}
