//! Percentile bootstrap intervals over procedures.

use crate::random::Rng;

const RESAMPLES: usize = 2_000;

/// Four values that add up over procedures.
pub type Row = [f64; 4];

pub struct Estimate {
    pub values: [f64; 4],
    /// 95% intervals, as `[low, high]`.
    pub intervals: [[f64; 2]; 4],
}

/// Applies `statistics` to the column sums of `rows`, and of resamples of them. `None` without rows.
pub fn estimate(mut rows: Vec<Row>, statistics: impl Fn(Row) -> [f64; 4]) -> Option<Estimate> {
    if rows.is_empty() {
        return None;
    }
    // Sorted rows and a fixed seed: the same predictions give the same digits, in whatever order they come.
    rows.sort_by(|a, b| a.map(f64::to_bits).cmp(&b.map(f64::to_bits)));
    let mut rng = Rng::keyed(0, "bootstrap");
    let resampled: Vec<[f64; 4]> =
        (0..RESAMPLES).map(|_| statistics(sum((0..rows.len()).map(|_| &rows[rng.below(rows.len())])))).collect();
    let intervals = std::array::from_fn(|column| {
        let mut values: Vec<f64> = resampled.iter().map(|row| row[column]).collect();
        values.sort_by(f64::total_cmp);
        let tail = RESAMPLES / 40;
        [values[tail], values[RESAMPLES - 1 - tail]]
    });
    Some(Estimate { values: statistics(sum(rows.iter())), intervals })
}

fn sum<'a>(rows: impl Iterator<Item = &'a Row>) -> Row {
    rows.fold([0.0; 4], |total, row| std::array::from_fn(|column| total[column] + row[column]))
}
