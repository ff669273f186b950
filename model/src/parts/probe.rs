//! A linear probe: ridge regression of a step's place on the TF-IDF of its text, and on its frozen media features.

use std::collections::{BTreeMap, BTreeSet};
use std::iter::repeat_n;

use anyhow::Result;
use tch::Tensor;

use crate::compute::{indices, read, send};
use crate::input::{Batch, Step, centred_embeddings};
use crate::weights::{Init, Scope, TensorRole};

/// scikit-learn's default.
const PENALTY: f64 = 1.0;
/// Chosen by cross-validation.
const FIRST_WORD_PENALTY: f64 = 5.0;
const MAX_ITERATIONS: usize = 1_000;

/// A step's columns and their values.
type Row = Vec<(usize, f64)>;

/// How many columns each kind of feature has, in their order in the table. Text is hashed into its columns, and a kind
/// with none is left out.
#[derive(Clone, Copy, Default)]
pub struct Columns {
    pub words: usize,
    pub bigrams: usize,
    /// An instruction starts with its verb, which says more about its place than any other word does.
    pub first_words: usize,
    pub media: usize,
}

impl Columns {
    /// The columns that hold TF-IDF.
    fn terms(self) -> usize {
        self.words + self.bigrams
    }

    fn text(self) -> usize {
        self.terms() + self.first_words
    }

    fn penalties(self) -> Vec<f64> {
        let kinds = [(PENALTY, self.terms()), (FIRST_WORD_PENALTY, self.first_words), (PENALTY, self.media)];
        kinds.into_iter().flat_map(|(penalty, columns)| repeat_n(penalty, columns)).collect()
    }

    /// How often the text has each feature.
    fn counts(self, tokens: &[u32]) -> Row {
        // A large odd number, which keeps the bigrams of neighbouring token ids apart.
        const SPREAD: usize = 40_503;
        let tokens: Vec<usize> = tokens.iter().map(|&token| token as usize).collect();
        let words = tokens.iter().filter_map(|word| word.checked_rem(self.words));
        let bigrams = tokens.array_windows().filter_map(|[a, b]| (a * SPREAD + b).checked_rem(self.bigrams));
        let first_word = tokens.first().and_then(|word| word.checked_rem(self.first_words));
        let columns = words.chain(bigrams.map(|at| self.words + at)).chain(first_word.map(|at| self.terms() + at));
        let mut counts = BTreeMap::new();
        columns.for_each(|column| *counts.entry(column).or_insert(0.0) += 1.0);
        Row::from_iter(counts)
    }
}

#[derive(Clone, Copy)]
pub enum Intercept {
    Shared,
    /// The regression then learns only from how the steps of one procedure differ, which is all that orders them.
    PerProcedure,
}

pub struct LinearProbe {
    /// `[columns, 2]`: each column's inverse document frequency and its coefficient. The first is 0 for a term that
    /// training never met.
    table: Tensor,
    columns: Columns,
}

/// From -0.5 for the first step to 0.5 for the last.
pub fn place(rank: usize, steps: usize) -> f64 {
    rank as f64 / (steps - 1) as f64 - 0.5
}

impl LinearProbe {
    pub fn new(scope: &Scope, name: &str, columns: Columns) -> Result<Self> {
        let shape = [(columns.text() + columns.media) as i64, 2];
        let table = scope.with_role(TensorRole::Frozen).tensor(name, &shape, Init::Constant(0.0))?;
        Ok(Self { table, columns })
    }

    /// Fits procedures in true order, so that the predictions are their places times `scale`.
    pub fn fit(&self, procedures: &[Vec<Step>], intercept: Intercept, scale: f64) -> Result<()> {
        let mut rows: Vec<Row> = procedures.iter().flat_map(|steps| self.rows(steps)).collect();
        let places = |steps: &Vec<Step>| Vec::from_iter((0..steps.len()).map(|rank| place(rank, steps.len())));
        let places: Vec<f64> = procedures.iter().flat_map(places).collect();
        let penalties = self.columns.penalties();
        let mut idf = vec![0.0; penalties.len()];
        rows.iter().flatten().for_each(|&(column, _)| idf[column] += 1.0);
        for value in idf.iter_mut().filter(|steps| **steps > 0.0) {
            *value = 1.0 + ((1.0 + rows.len() as f64) / (1.0 + *value)).ln();
        }
        rows.iter_mut().for_each(|row| self.weigh_terms(row, |column| idf[column]));
        let groups = match intercept {
            Intercept::Shared => vec![rows.len()],
            Intercept::PerProcedure => procedures.iter().map(Vec::len).collect(),
        };
        let coefficients = ridge(&rows, &places, &groups, &penalties);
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
            self.weigh_terms(&mut row, |column| table[&column][0]);
            row.iter().map(|(column, value)| value * table[column][1]).sum()
        };
        rows.into_iter().map(place_of).collect()
    }

    /// Returns each step's counts and media features. Features say where a step stands only in comparison with
    /// those of the other steps, so they are left out unless all have them.
    fn rows(&self, steps: &[Step]) -> Vec<Row> {
        let mut rows: Vec<Row> = steps.iter().map(|step| self.columns.counts(&step.tokens)).collect();
        if self.columns.media > 0 && steps.iter().all(|step| !step.features.is_empty()) {
            for (row, [start, end]) in rows.iter_mut().zip(centred_embeddings(steps.iter(), self.columns.media)) {
                let middle = start.iter().zip(end).map(|(start, end)| f64::from(start.midpoint(end)));
                row.extend((self.columns.text()..).zip(middle));
            }
        }
        rows
    }

    /// Turns a row's counts of words and bigrams into TF-IDF of unit length.
    fn weigh_terms(&self, row: &mut Row, idf: impl Fn(usize) -> f64) {
        let count = row.partition_point(|&(column, _)| column < self.columns.terms());
        let terms = &mut row[..count];
        terms.iter_mut().for_each(|(column, value)| *value *= idf(*column));
        let length = terms.iter().map(|(_, value)| value * value).sum::<f64>().sqrt().max(f64::MIN_POSITIVE);
        terms.iter_mut().for_each(|(_, value)| *value /= length);
    }
}

/// Conjugate gradients on the normal equations. `groups` are the lengths of runs of rows. Each product is centred
/// within each run, which stands for a free intercept of its own.
fn ridge(rows: &[Row], targets: &[f64], groups: &[usize], penalties: &[f64]) -> Vec<f64> {
    let dot = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>();
    let gather = |mut values: &[f64], mut sums: Vec<f64>| {
        let mut rows = rows.iter();
        for &length in groups {
            let group = values.split_off(..length).expect("the groups add up to the rows");
            let mean = group.iter().sum::<f64>() / length as f64;
            for (value, row) in group.iter().zip(&mut rows) {
                row.iter().for_each(|&(column, x)| sums[column] += x * (value - mean));
            }
        }
        sums
    };
    let mut solution = vec![0.0; penalties.len()];
    let mut residual = gather(targets, solution.clone());
    let mut direction = residual.clone();
    let mut error = dot(&residual, &residual);
    let enough = error * 1e-12;
    for _ in 0..MAX_ITERATIONS {
        if error <= enough {
            break;
        }
        let fitted: Vec<f64> = rows.iter().map(|row| row.iter().map(|&(at, x)| x * direction[at]).sum()).collect();
        let product = gather(&fitted, direction.iter().zip(penalties).map(|(a, b)| a * b).collect());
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
        assert!((ridge(&rows, &[8.0, 8.0, 7.0, 7.0], &[4], &[1.0])[0] - 0.5).abs() < 1e-12);
        assert!((ridge(&rows, &[8.0, 8.0, 7.0, 7.0], &[4], &[3.0])[0] - 0.25).abs() < 1e-12);
        // Where each half has an intercept of its own, the column explains nothing.
        assert_eq!(ridge(&rows, &[8.0, 8.0, 7.0, 7.0], &[2, 2], &[1.0]), [0.0]);
    }

    #[test]
    fn bigrams_and_first_words_each_tell_apart_steps_with_the_same_words() {
        let steps = [vec![1, 2], vec![2, 1]].map(|tokens| Step { tokens, ..Step::default() }).to_vec();
        let lead = |columns| {
            let probe = LinearProbe::new(&Weights::new(Device::Cpu).fresh(0), "probe", columns).unwrap();
            probe.fit(&vec![steps.clone(); 50], Intercept::PerProcedure, 1.0).unwrap();
            let places = probe.places(&Collator::default().batch(vec![steps.clone()], Device::Cpu));
            places[1] - places[0]
        };
        let words = Columns { words: 8, ..Columns::default() };
        assert_eq!(lead(words), 0.0);
        assert!(lead(Columns { bigrams: 64, ..words }) > 0.9);
        assert!(lead(Columns { first_words: 8, ..words }) > 0.9);
    }

    #[test]
    fn it_reads_words_always_and_media_only_where_every_step_has_them() {
        let columns = Columns { words: 8, media: 2, ..Columns::default() };
        let probe = LinearProbe::new(&Weights::new(Device::Cpu).fresh(0), "probe", columns).unwrap();
        let step = |word, features: &[f32]| Step { tokens: vec![word], features: features.into(), ..Step::default() };
        let [raw, cooked] = [[1.0, 0.0], [0.0, 1.0]];
        probe.fit(&vec![vec![step(1, &raw), step(2, &cooked)]; 20], Intercept::Shared, 1.0).unwrap();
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
