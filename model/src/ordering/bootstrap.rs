//! Percentile bootstrap intervals over procedures.

use crate::random::Rng;

const RESAMPLES: usize = 2_000;

/// Four values that add up over procedures.
pub type Row = [f64; 4];

pub struct Estimate<const M: usize> {
    pub values: [f64; M],
    /// 95% intervals, as `[low, high]`.
    pub intervals: [[f64; 2]; M],
}

/// Applies `statistics` to the column sums of `rows`, and of resamples of them. `None` without rows.
pub fn estimate<const N: usize, const M: usize>(
    mut rows: Vec<[f64; N]>,
    statistics: impl Fn([f64; N]) -> [f64; M],
) -> Option<Estimate<M>> {
    if rows.is_empty() {
        return None;
    }
    sort(&mut rows);
    let mut rng = Rng::keyed(0, "bootstrap");
    let resampled: Vec<[f64; M]> =
        (0..RESAMPLES).map(|_| statistics(sum((0..rows.len()).map(|_| &rows[rng.below(rows.len())])))).collect();
    let intervals = std::array::from_fn(|column| {
        let mut values: Vec<f64> = resampled.iter().map(|row| row[column]).collect();
        values.sort_by(f64::total_cmp);
        let tail = RESAMPLES / 40;
        [values[tail], values[RESAMPLES - 1 - tail]]
    });
    Some(Estimate { values: statistics(sum(rows.iter())), intervals })
}

/// The column sums, to the last digit as [`estimate`] has them.
pub fn total<const N: usize>(mut rows: Vec<[f64; N]>) -> [f64; N] {
    sort(&mut rows);
    sum(rows.iter())
}

/// With a fixed seed, sorted rows make the same predictions give the same digits, in whatever order they come.
fn sort<const N: usize>(rows: &mut [[f64; N]]) {
    rows.sort_by(|a, b| a.map(f64::to_bits).cmp(&b.map(f64::to_bits)));
}

fn sum<'a, const N: usize>(rows: impl Iterator<Item = &'a [f64; N]>) -> [f64; N] {
    rows.fold([0.0; N], |total, row| std::array::from_fn(|column| total[column] + row[column]))
}
