//! A linear probe: ridge regression of a step's place on the TF-IDF of its words, and on its frozen media features.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use tch::Tensor;

use crate::compute::{indices, read, send};
use crate::input::{Batch, Step, centred_embeddings};
use crate::weights::{Init, Scope, TensorRole};

/// scikit-learn's default.
const RIDGE: f64 = 1.0;
const MAX_ITERATIONS: usize = 1_000;

/// A step's columns and their values.
type Row = Vec<(usize, f64)>;

pub struct LinearProbe {
    /// `[words + media_width, 2]`: each column's inverse document frequency and its coefficient. The first is 0 for a
    /// word that training never met.
    table: Tensor,
    /// Words are hashed into this many columns, and the media features follow them.
    words: usize,
    media_width: usize,
}

/// From -0.5 for the first step to 0.5 for the last.
pub fn place(rank: usize, steps: usize) -> f64 {
    rank as f64 / (steps - 1) as f64 - 0.5
}

impl LinearProbe {
    pub fn new(scope: &Scope, name: &str, words: usize, media_width: usize) -> Result<Self> {
        let shape = [(words + media_width) as i64, 2];
        let table = scope.with_role(TensorRole::Frozen).tensor(name, &shape, Init::Constant(0.0))?;
        Ok(Self { table, words, media_width })
    }

    /// Fits procedures in true order, so that the predictions are their places times `scale`.
    pub fn fit(&self, procedures: &[Vec<Step>], scale: f64) -> Result<()> {
        let mut rows: Vec<Row> = procedures.iter().flat_map(|steps| self.rows(steps)).collect();
        let places = |steps: &Vec<Step>| Vec::from_iter((0..steps.len()).map(|rank| place(rank, steps.len())));
        let places: Vec<f64> = procedures.iter().flat_map(places).collect();
        let mut idf = vec![0.0; self.words + self.media_width];
        rows.iter().flatten().for_each(|&(column, _)| idf[column] += 1.0);
        for value in idf.iter_mut().filter(|steps| **steps > 0.0) {
            *value = 1.0 + ((1.0 + rows.len() as f64) / (1.0 + *value)).ln();
        }
        rows.iter_mut().for_each(|row| self.weigh_words(row, |column| idf[column]));
        let coefficients = ridge(&rows, &places, idf.len());
        let table: Vec<f32> = idf.iter().zip(coefficients).flat_map(|(&a, b)| [a as f32, (b * scale) as f32]).collect();
        Ok(self.table.shallow_clone().f_copy_(&send(&table, self.table.device()).view([-1, 2]))?)
    }

    /// Predicts the place of each step of the batch.
    pub fn places(&self, batch: &Batch) -> Vec<f64> {
        let rows: Vec<Row> = batch.procedures.iter().flat_map(|steps| self.rows(steps)).collect();
        let columns: BTreeSet<usize> = rows.iter().flatten().map(|&(column, _)| column).collect();
        let entries = read(&self.table.index_select(0, &indices(columns.iter().copied(), batch.device())));
        let table: BTreeMap<usize, &[f64; 2]> = columns.into_iter().zip(entries.as_chunks().0).collect();
        let place_of = |mut row: Row| {
            self.weigh_words(&mut row, |column| table[&column][0]);
            row.iter().map(|(column, value)| value * table[column][1]).sum()
        };
        rows.into_iter().map(place_of).collect()
    }

    /// Returns each step's word counts and media features. Features say where a step stands only in comparison with
    /// those of the other steps, so they are left out unless all have them.
    fn rows(&self, steps: &[Step]) -> Vec<Row> {
        let counts = |step: &Step| {
            let mut counts = BTreeMap::new();
            step.tokens.iter().for_each(|&word| *counts.entry(word as usize % self.words).or_insert(0.0) += 1.0);
            Row::from_iter(counts)
        };
        let mut rows: Vec<Row> = steps.iter().map(counts).collect();
        if self.media_width > 0 && steps.iter().all(|step| !step.features.is_empty()) {
            for (row, [start, end]) in rows.iter_mut().zip(centred_embeddings(steps.iter(), self.media_width)) {
                let middle = start.iter().zip(end).map(|(start, end)| f64::from(start.midpoint(end)));
                row.extend((self.words..).zip(middle));
            }
        }
        rows
    }

    /// Turns a row's word counts into TF-IDF of unit length.
    fn weigh_words(&self, row: &mut Row, idf: impl Fn(usize) -> f64) {
        let count = row.partition_point(|&(column, _)| column < self.words);
        let words = &mut row[..count];
        words.iter_mut().for_each(|(column, value)| *value *= idf(*column));
        let length = words.iter().map(|(_, value)| value * value).sum::<f64>().sqrt().max(f64::MIN_POSITIVE);
        words.iter_mut().for_each(|(_, value)| *value /= length);
    }
}

/// Conjugate gradients on the normal equations. Each product is centred, which stands for a free intercept.
fn ridge(rows: &[Row], targets: &[f64], columns: usize) -> Vec<f64> {
    let dot = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>();
    let gather = |values: &[f64], mut sums: Vec<f64>| {
        let mean = values.iter().sum::<f64>() / values.len() as f64;
        for (row, value) in rows.iter().zip(values) {
            row.iter().for_each(|&(column, x)| sums[column] += x * (value - mean));
        }
        sums
    };
    let mut solution = vec![0.0; columns];
    let mut residual = gather(targets, vec![0.0; columns]);
    let mut direction = residual.clone();
    let mut error = dot(&residual, &residual);
    let enough = error * 1e-12;
    for _ in 0..MAX_ITERATIONS {
        if error <= enough {
            break;
        }
        let fitted: Vec<f64> = rows.iter().map(|row| row.iter().map(|&(at, x)| x * direction[at]).sum()).collect();
        let product = gather(&fitted, direction.iter().map(|value| RIDGE * value).collect());
        let stride = error / dot(&direction, &product);
        solution.iter_mut().zip(&direction).for_each(|(value, change)| *value += stride * change);
        residual.iter_mut().zip(&product).for_each(|(value, change)| *value -= stride * change);
        let before = std::mem::replace(&mut error, dot(&residual, &residual));
        direction.iter_mut().zip(&residual).for_each(|(value, new)| *value = new + error / before * *value);
    }
    solution
}

#[cfg(test)]
mod tests {
    use tch::Device;

    use super::*;
    use crate::input::Collator;
    use crate::weights::Weights;

    #[test]
    fn the_regression_is_ridge_with_a_free_intercept() {
        // One column that is 1, 1, 0, 0: the slope is the covariance, 1, over the variance and the ridge, 1 + 1.
        let rows = [vec![(0, 1.0)], vec![(0, 1.0)], vec![], vec![]];
        assert!((ridge(&rows, &[8.0, 8.0, 7.0, 7.0], 1)[0] - 0.5).abs() < 1e-12);
    }

    #[test]
    fn it_reads_words_always_and_media_only_where_every_step_has_them() {
        let probe = LinearProbe::new(&Weights::new(Device::Cpu).fresh(0), "probe", 8, 2).unwrap();
        let step = |word, features: &[f32]| Step { tokens: vec![word], features: features.into(), ..Step::default() };
        let [raw, cooked] = [[1.0, 0.0], [0.0, 1.0]];
        probe.fit(&vec![vec![step(1, &raw), step(2, &cooked)]; 20], 1.0).unwrap();
        let lead = |steps: [Step; 2]| {
            let places = probe.places(&Collator::default().batch(vec![steps.into()], Device::Cpu));
            places[1] - places[0]
        };
        assert!((lead([step(1, &raw), step(2, &cooked)]) - 1.0).abs() < 0.05);
        assert!(lead([step(2, &[]), step(1, &[])]) < -0.1);
        assert!(lead([step(3, &cooked), step(4, &raw)]) < -0.1);
        assert_eq!(lead([step(3, &cooked), step(4, &[])]), 0.0);
    }
}
