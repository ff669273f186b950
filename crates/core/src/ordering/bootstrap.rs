//! 95% intervals, from resampling whole groups: the procedures of one article are not independent.
//!
//! A cluster bootstrap gives a score's variance. The interval is Wilson's, at the effective sample size that has this
//! variance (Kish, 1965), so it stays within the score's range and leans away from its ends. The bootstrap's own
//! percentiles cover too seldom, above all for a rare perfect match.
//!
//! Few groups, or groups that all agree, say too little about the variance. They get Gaffke's (2005) conservative
//! bound, which for a proportion is Clopper and Pearson's interval.

use std::cell::LazyCell;
use std::collections::BTreeMap;
use std::sync::LazyLock;

use super::{Group, Proportion};
use crate::random::Rng;

const RESAMPLES: usize = 2_000;
/// With fewer groups, the cluster bootstrap can cover a skewed score less than 93% of the time.
const FEWEST_GROUPS: usize = 30;
/// This is the 97.5th percentile of the normal distribution.
const Z: f64 = 1.959_964;
/// Anything smaller is an error of rounding.
pub(super) const ROUNDING: f64 = 1e-9;

/// The lowest and the highest value that a statistic can take.
pub type Bounds = [f64; 2];
pub const PROPORTION: Bounds = [0.0, 1.0];

/// Evenly spaced quantiles of the exponential distribution. Looking one up costs far less than a logarithm.
static WEIGHTS: LazyLock<[f64; 4_096]> =
    LazyLock::new(|| std::array::from_fn(|at| -((at as f64 + 0.5) / 4_096.0).ln()));

/// For each group, the sums of `N` values over its procedures.
pub struct GroupSums<const N: usize>(Vec<[f64; N]>);

pub struct Estimate<const M: usize> {
    pub values: [f64; M],
    pub intervals: [Bounds; M],
}

impl<const M: usize> Estimate<M> {
    pub fn shares(&self) -> [Proportion; M] {
        std::array::from_fn(|at| Proportion { value: self.values[at], interval: self.intervals[at] })
    }
}

/// Rows are sorted, so that the same predictions give the same digits in whatever order they come.
impl<const N: usize> FromIterator<(Group, [f64; N])> for GroupSums<N> {
    fn from_iter<Rows: IntoIterator<Item = (Group, [f64; N])>>(rows: Rows) -> Self {
        let mut by_group = BTreeMap::<Group, Vec<[f64; N]>>::new();
        for (group, row) in rows {
            by_group.entry(group).or_default().push(row);
        }
        Self(sorted(by_group.into_values().map(|own| sum(sorted(own))).collect()))
    }
}

impl<const N: usize> GroupSums<N> {
    pub fn groups(&self) -> &[[f64; N]] {
        &self.0
    }

    pub fn total(&self) -> [f64; N] {
        sum(self.0.iter().copied())
    }

    /// `statistics` are ratios of the column sums, which lie in `ranges`. Returns `None` if there is no group.
    pub fn estimate<const M: usize>(
        &self,
        statistics: impl Fn([f64; N]) -> [f64; M],
        ranges: [Bounds; M],
    ) -> Option<Estimate<M>> {
        self.estimate_from(RESAMPLES, statistics, ranges)
    }

    pub(super) fn estimate_from<const M: usize>(
        &self,
        resamples: usize,
        statistics: impl Fn([f64; N]) -> [f64; M],
        ranges: [Bounds; M],
    ) -> Option<Estimate<M>> {
        self.0.first()?;
        let groups = self.0.len();
        let values = statistics(self.total());
        let variances = (groups >= FEWEST_GROUPS).then(|| self.variances(resamples, &statistics));
        let weighted = LazyCell::new(|| {
            let mut rng = Rng::keyed(0, "bootstrap");
            (0..resamples).map(|_| self.reweighted(&mut rng)).collect::<Vec<_>>()
        });
        let interval = |column: usize| {
            let [low, high] = match variances.map(|all| all[column]).filter(|variance| variance.sqrt() > ROUNDING) {
                Some(variance) => wilson(values[column], variance, groups, ranges[column]),
                None => gaffke(&weighted, |sums| statistics(sums)[column], ranges[column]),
            };
            [low.min(values[column]), high.max(values[column])]
        };
        Some(Estimate { values, intervals: std::array::from_fn(interval) })
    }

    /// Draws groups with replacement, and corrects for the bootstrap's bias towards small variances.
    fn variances<const M: usize>(&self, resamples: usize, statistics: impl Fn([f64; N]) -> [f64; M]) -> [f64; M] {
        let groups = self.0.len();
        let mut rng = Rng::keyed(0, "cluster bootstrap");
        let resample = |_| statistics(sum((0..groups).map(|_| self.0[rng.below(groups)])));
        let found: Vec<[f64; M]> = (0..resamples).map(resample).collect();
        let means = sum(found.iter().copied()).map(|total| total / resamples as f64);
        let squares = sum(found.iter().map(|one| std::array::from_fn(|at| (one[at] - means[at]).powi(2))));
        squares.map(|total| total / (resamples - 1) as f64 * groups as f64 / (groups - 1) as f64)
    }

    /// Gives each group a random weight, as in Rubin's Bayesian bootstrap, and one more to a pseudo-group.
    fn reweighted(&self, rng: &mut Rng) -> Reweighted<N> {
        let weights = &*WEIGHTS;
        let mut draw = || weights[rng.below(weights.len())];
        let pseudo_weight = draw();
        let mut whole = pseudo_weight;
        let sums = sum(self.0.iter().map(|row| {
            let weight = draw();
            whole += weight;
            row.map(|value| weight * value)
        }));
        Reweighted { sums, pseudo_share: pseudo_weight / whole }
    }
}

struct Reweighted<const N: usize> {
    sums: [f64; N],
    /// This is the pseudo-group's fraction of the total weight.
    pseudo_share: f64,
}

/// The score is rescaled to a proportion, and the critical value is Student's, by the first term of its expansion.
fn wilson(value: f64, variance: f64, groups: usize, [low, high]: Bounds) -> Bounds {
    let width = high - low;
    let share = ((value - low) / width).clamp(ROUNDING, 1.0 - ROUNDING);
    let effective_size = share * (1.0 - share) * width.powi(2) / variance;
    let t = Z + (Z.powi(3) + Z) / (4 * (groups - 1)) as f64;
    let shrinkage = t * t / effective_size;
    let margin = (shrinkage * share * (1.0 - share) + shrinkage.powi(2) / 4.0).sqrt();
    [-margin, margin].map(|margin| low + width * (share + shrinkage / 2.0 + margin) / (1.0 + shrinkage))
}

/// The pseudo-group has the worst possible score for the lower end, and the best for the upper.
fn gaffke<const N: usize>(resamples: &[Reweighted<N>], statistic: impl Fn([f64; N]) -> f64, range: Bounds) -> Bounds {
    let sorted_towards = |extreme: f64| {
        let blend = |resample: &Reweighted<N>| {
            let found = statistic(resample.sums);
            found + resample.pseudo_share * (extreme - found)
        };
        let mut blends: Vec<f64> = resamples.iter().map(blend).collect();
        blends.sort_by(f64::total_cmp);
        blends
    };
    let tail = resamples.len() / 40;
    let [lower, upper] = range.map(sorted_towards);
    [lower[tail], upper[resamples.len() - 1 - tail]]
}

fn sorted<const N: usize>(mut rows: Vec<[f64; N]>) -> Vec<[f64; N]> {
    rows.sort_by_key(|row| row.map(f64::to_bits));
    rows
}

fn sum<const N: usize>(rows: impl IntoIterator<Item = [f64; N]>) -> [f64; N] {
    rows.into_iter().fold([0.0; N], |total, row| std::array::from_fn(|column| total[column] + row[column]))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn interval(rows: impl Iterator<Item = (usize, bool)>) -> Bounds {
        let row = |(group, is_right): (usize, bool)| (Group::named(&group.to_string()), [f64::from(is_right), 1.0]);
        rows.map(row).collect::<GroupSums<2>>().estimate(|[right, n]| [right / n], [PROPORTION]).unwrap().intervals[0]
    }

    #[test]
    fn a_share_gets_clopper_and_pearsons_interval_or_with_many_groups_wilsons() {
        for (right, n, exact) in [
            (0, 8, [0.0, 0.369]),
            (1, 1, [0.025, 1.0]),
            (3, 10, [0.067, 0.652]),
            (0, 50, [0.0, 0.071]),
            (4, 50, [0.032, 0.188]),
        ] {
            let found = interval((0..n).map(|group| (group, group < right)));
            assert!(found.iter().zip(exact).all(|(a, b)| (a - b).abs() < 0.025), "{right} of {n}: {found:?}");
        }
    }

    #[test]
    fn copies_within_a_group_make_it_no_narrower() {
        let once = interval((0..10).map(|group| (group, group < 3)));
        let fifty_times = interval((0..500).map(|at| (at % 10, at % 10 < 3)));
        assert!(once.iter().zip(fifty_times).all(|(a, b)| (a - b).abs() < 0.025), "{once:?}, {fifty_times:?}");
    }

    #[test]
    fn it_covers_the_truth_with_four_groups_that_differ() {
        let mut rng = Rng::new(1);
        let mut covers = || {
            let skills = [(); 4].map(|()| rng.unit());
            let [low, high] = interval((0..24).map(|at| (at % 4, rng.unit() < skills[at % 4])));
            low <= 0.5 && 0.5 <= high
        };
        assert!((0..200).filter(|_| covers()).count() >= 190);
    }
}
