//! The four measures of one predicted order.

use std::collections::{BTreeMap, HashSet};
use std::sync::{Mutex, PoisonError};

use serde::{Deserialize, Serialize};

use super::{Order, Truth};
use crate::random::Rng;

/// This many random orders are drawn to estimate a score by chance.
const DRAWS: usize = 2_000;

/// A value for each measure: a score, its interval, or its absence.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Metrics<T = f64> {
    /// The share of steps in their true place (VOTA, equation 21).
    pub acc: T,
    /// Perfect match: 1 if every step is in its true place (equation 22).
    pub pmr: T,
    /// Kendall's tau: 1 minus twice the share of inverted pairs (equation 23).
    pub tau: T,
    /// The longest common subsequence, as a share of the steps.
    pub lcs: T,
}

impl Metrics {
    /// All four measures use the same listed order, as in Wu et al. (2022). There must be at least 2 steps.
    pub fn of(predicted: &Order, truth: &Truth) -> Self {
        Self::between(predicted, truth.nearest_to(predicted))
    }

    /// Returns the mean over all orders. Without alternatives only LCS is sampled, with an error of about 0.005.
    pub fn by_chance(truth: &Truth) -> Self {
        static BY_LENGTH: Mutex<BTreeMap<usize, Metrics>> = Mutex::new(BTreeMap::new());
        let steps = truth.order.positions().len();
        let valid: HashSet<_> = truth.alternatives.iter().chain([&truth.order]).map(Order::positions).collect();
        let pmr = (2..=steps).fold(valid.len() as f64, |share, choices| share / choices as f64);
        if valid.len() > 1 {
            return Self { pmr, ..Self::mean_of_draws(truth) };
        }
        let as_shown = Truth::from(Order::as_shown(steps));
        let mut known = BY_LENGTH.lock().unwrap_or_else(PoisonError::into_inner);
        let lcs = known.entry(steps).or_insert_with(|| Self::mean_of_draws(&as_shown)).lcs;
        Self { acc: 1.0 / steps as f64, pmr, tau: 0.0, lcs }
    }

    fn mean_of_draws(truth: &Truth) -> Self {
        let mut rng = Rng::keyed(0, "chance");
        let mut drawn = Order::as_shown(truth.order.positions().len());
        let mut sums = [0.0; 4];
        for _ in 0..DRAWS {
            drawn.shuffle(&mut rng);
            let Self { acc, pmr, tau, lcs } = Self::of(&drawn, truth);
            sums.iter_mut().zip([acc, pmr, tau, lcs]).for_each(|(sum, value)| *sum += value);
        }
        sums.map(|sum| sum / DRAWS as f64).into()
    }

    fn between(predicted: &Order, truth: &Order) -> Self {
        let true_rank = truth.ranks();
        let ranks: Vec<usize> = predicted.positions().iter().map(|&step| true_rank[step]).collect();
        let steps = ranks.len() as f64;
        let in_place = ranks.iter().enumerate().filter(|&(place, &rank)| place == rank).count();
        let inversions: usize = (0..ranks.len())
            .map(|place| ranks[..place].iter().filter(|&&earlier| earlier > ranks[place]).count())
            .sum();
        Self {
            acc: in_place as f64 / steps,
            pmr: f64::from(in_place == ranks.len()),
            tau: 1.0 - 4.0 * inversions as f64 / (steps * (steps - 1.0)),
            lcs: longest_increasing_run(&ranks) as f64 / steps,
        }
    }
}

impl Truth {
    /// Returns the listed order that is closest to a prediction, by Acc and then by tau.
    pub(super) fn nearest_to(&self, predicted: &Order) -> &Order {
        let fit = |valid| {
            let Metrics { acc, tau, lcs, .. } = Metrics::between(predicted, valid);
            (acc, tau, lcs)
        };
        self.alternatives.iter().fold(&self.order, |best, other| if fit(other) > fit(best) { other } else { best })
    }
}

impl<T> From<[T; 4]> for Metrics<T> {
    fn from([acc, pmr, tau, lcs]: [T; 4]) -> Self {
        Self { acc, pmr, tau, lcs }
    }
}

/// Between permutations, the longest common subsequence is the longest increasing one of the ranks.
fn longest_increasing_run(ranks: &[usize]) -> usize {
    let mut smallest_ends: Vec<usize> = Vec::new();
    for &rank in ranks {
        let length = smallest_ends.partition_point(|&end| end < rank);
        match smallest_ends.get_mut(length) {
            Some(end) => *end = rank,
            None => smallest_ends.push(rank),
        }
    }
    smallest_ends.len()
}
