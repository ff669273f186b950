//! 95% intervals, from resampling whole groups: the procedures of one article are not independent.
//!
//! Groups get random weights, as in Rubin's Bayesian bootstrap. One pseudo-group joins them, with the worst possible
//! score for the lower end and the best for the upper (Gaffke, 2005). For a proportion that gives Clopper and Pearson's
//! interval, and a few groups that happen to agree never give one of zero width.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use super::{Group, Proportion};
use crate::random::Rng;

const RESAMPLES: usize = 2_000;

/// The lowest and the highest value that a statistic can take.
pub type Bounds = [f64; 2];
pub const PROPORTION: Bounds = [0.0, 1.0];

/// Returns the bounds of the difference between two such values.
pub fn of_differences([low, high]: Bounds) -> Bounds {
    [low - high, high - low]
}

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
        self.0.first()?;
        let mut rng = Rng::keyed(0, "bootstrap");
        let resamples: Vec<_> = (0..RESAMPLES).map(|_| self.resample(&mut rng)).collect();
        let values = statistics(self.total());
        let interval = |column: usize| {
            let sorted_towards = |extreme: f64| {
                let blend = |resample: &Resample<N>| {
                    let found = statistics(resample.sums)[column];
                    found + resample.pseudo_share * (extreme - found)
                };
                let mut blends: Vec<f64> = resamples.iter().map(blend).collect();
                blends.sort_by(f64::total_cmp);
                blends
            };
            let tail = RESAMPLES / 40;
            let [lower, upper] = ranges[column].map(sorted_towards);
            [lower[tail].min(values[column]), upper[RESAMPLES - 1 - tail].max(values[column])]
        };
        Some(Estimate { values, intervals: std::array::from_fn(interval) })
    }

    fn resample(&self, rng: &mut Rng) -> Resample<N> {
        let weights = &*WEIGHTS;
        let mut draw = || weights[rng.below(weights.len())];
        let pseudo_weight = draw();
        let mut whole = pseudo_weight;
        let sums = sum(self.0.iter().map(|row| {
            let weight = draw();
            whole += weight;
            row.map(|value| weight * value)
        }));
        Resample { sums, pseudo_share: pseudo_weight / whole }
    }
}

struct Resample<const N: usize> {
    sums: [f64; N],
    /// This is the pseudo-group's fraction of the total weight.
    pseudo_share: f64,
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
    fn a_share_gets_clopper_and_pearsons_interval() {
        for (right, n, exact) in
            [(0, 8, [0.0, 0.369]), (1, 1, [0.025, 1.0]), (3, 10, [0.067, 0.652]), (200, 400, [0.450, 0.550])]
        {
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
