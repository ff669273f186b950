//! The floor that a trained model must clear: each step's place is regressed on the TF-IDF of its words, by ridge
//! regression, and the steps are sorted by it. No step sees another.

use std::collections::BTreeMap;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use tch::Tensor;

use super::common::{BuildContext, Entry, Method, MethodConfig, Values};
use crate::compute::{indices, read, send};
use crate::input::{Batch, Step, TrainBatch};
use crate::layers::Pass;
use crate::ordering::{Prediction, Prefix, pointer_search};
use crate::settings::{Count, Inputs, Size};
use crate::weights::{Init, TensorRole};

pub const ENTRY: Entry = Entry::of::<Settings>("word-counts", "A floor: steps sorted by a regression on their words");

#[derive(Serialize, Deserialize)]
struct Settings {}

impl MethodConfig for Settings {
    fn at(_: Size) -> Values<Self> {
        Values { inputs: Inputs::words(), beam: Some(Count(16)), train: None, own: Self {} }
    }

    fn build(&self, ctx: &BuildContext) -> Result<Box<dyn Method>> {
        let table =
            ctx.scope.with_role(TensorRole::Frozen).tensor("words", &[COLUMNS as i64, 2], Init::Constant(0.0))?;
        Ok(Box::new(WordCounts { table, beam: ctx.beam }))
    }
}

/// Words are hashed into this many columns.
const COLUMNS: usize = 1 << 20;
/// scikit-learn's default.
const RIDGE: f64 = 1.0;
const MAX_ITERATIONS: usize = 1_000;
/// Turns a difference in place into log-odds. It changes no order.
const SHARPNESS: f64 = 6.0;

/// A step's columns and their values.
type Row = Vec<(usize, f64)>;

struct WordCounts {
    /// `[COLUMNS, 2]`: a word's inverse frequency, which is 0 if training never met it, and its coefficient.
    table: Tensor,
    beam: usize,
}

fn counts(step: &Step) -> Row {
    let mut counts = BTreeMap::new();
    step.tokens.iter().for_each(|&word| *counts.entry(word as usize % COLUMNS).or_insert(0.0) += 1.0);
    counts.into_iter().collect()
}

/// Weighs each count by its rarity, and scales the row to unit length.
fn weigh(row: &mut Row, rarity: impl Fn(usize) -> f64) {
    row.iter_mut().for_each(|(column, value)| *value *= rarity(*column));
    let length = row.iter().map(|(_, value)| value * value).sum::<f64>().sqrt().max(f64::MIN_POSITIVE);
    row.iter_mut().for_each(|(_, value)| *value /= length);
}

/// From -0.5 for the first step to 0.5 for the last.
fn place(rank: usize, steps: usize) -> f64 {
    rank as f64 / (steps - 1) as f64 - 0.5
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

impl WordCounts {
    /// Predicts the place of each step of the batch.
    fn places(&self, batch: &Batch) -> Vec<f64> {
        let counts: Vec<Row> = batch.all_steps().map(counts).collect();
        let columns = indices(counts.iter().flatten().map(|&(column, _)| column), batch.device());
        let entries = read(&self.table.index_select(0, &columns));
        let mut entries = entries.as_chunks::<2>().0.iter();
        let place_of = |counts: &Row| {
            let (rarities, coefficients): (Vec<f64>, Vec<f64>) =
                entries.by_ref().take(counts.len()).map(|&[rarity, coefficient]| (rarity, coefficient)).unzip();
            let mut row: Row = counts.iter().enumerate().map(|(at, &(_, count))| (at, count)).collect();
            weigh(&mut row, |at| rarities[at]);
            row.iter().map(|&(at, value)| value * coefficients[at]).sum()
        };
        counts.iter().map(place_of).collect()
    }
}

impl Method for WordCounts {
    /// The mean squared error of the places.
    fn loss(&self, train_batch: &TrainBatch, _: &Pass) -> Tensor {
        let true_places = train_batch
            .truths
            .iter()
            .flat_map(|truth| truth.ranks().into_iter().map(|rank| place(rank, truth.positions().len())));
        let errors: Vec<f64> = self.places(&train_batch.batch).iter().zip(true_places).map(|(a, b)| a - b).collect();
        Tensor::from_slice(&errors).square().mean(None)
    }

    fn solve(&self, procedures: &mut dyn Iterator<Item = Result<Vec<Step>>>) -> Result<()> {
        let mut rows = Vec::new();
        let mut places = Vec::new();
        for steps in procedures {
            let steps = steps?;
            rows.extend(steps.iter().map(counts));
            places.extend((0..steps.len()).map(|rank| place(rank, steps.len())));
        }
        let mut rarities = vec![0.0; COLUMNS];
        rows.iter().flatten().for_each(|&(column, _)| rarities[column] += 1.0);
        for rarity in rarities.iter_mut().filter(|steps| **steps > 0.0) {
            *rarity = 1.0 + ((1.0 + rows.len() as f64) / (1.0 + *rarity)).ln();
        }
        rows.iter_mut().for_each(|row| weigh(row, |column| rarities[column]));
        let coefficients = ridge(&rows, &places, COLUMNS);
        let table: Vec<f32> = rarities.iter().zip(coefficients).flat_map(|(&a, b)| [a as f32, b as f32]).collect();
        Ok(self.table.shallow_clone().f_copy_(&send(&table, self.table.device()).view([-1, 2]))?)
    }

    /// Under a softmax of the places, the most likely order is the sorted one.
    fn predict(&self, batch: &Batch) -> Result<Vec<Prediction>> {
        let logits: Vec<f64> = self.places(batch).iter().map(|place| -SHARPNESS * place).collect();
        let next_steps = |prefix: &Prefix| {
            let logits = &logits[batch.steps.spans()[prefix.procedure].clone()];
            let unplaced = logits.iter().enumerate().filter(|(step, _)| !prefix.placed.contains(step));
            let total = unplaced.map(|(_, logit)| logit.exp()).sum::<f64>().ln();
            logits.iter().map(|logit| logit - total).collect()
        };
        Ok(pointer_search(&batch.lengths(), self.beam, |prefixes| prefixes.iter().map(next_steps).collect()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_regression_is_ridge_with_a_free_intercept() {
        // One column that is 1, 1, 0, 0: the slope is the covariance, 1, over the variance and the ridge, 1 + 1.
        let rows = [vec![(0, 1.0)], vec![(0, 1.0)], vec![], vec![]];
        assert!((ridge(&rows, &[8.0, 8.0, 7.0, 7.0], 1)[0] - 0.5).abs() < 1e-12);
    }
}
