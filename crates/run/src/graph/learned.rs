//! Learns dependencies from records with `before`, by logistic regression on the queries of [`ProcedureText::build`].

use std::collections::HashMap;

use hvo_core::ordering::PartialOrder;
use hvo_core::random::Rng;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::features::{COLUMNS, COLUMNS_AHEAD, Feature, ProcedureText, column, stems};

/// The number of epochs is chosen to visit about this many procedures, within the bounds of `EPOCHS`.
const PROCEDURES_VISITED: usize = 30_000;
const EPOCHS: [usize; 2] = [1, 30];
const LEARNING_RATE: f32 = 0.03;
/// This many graphs are sampled to estimate each pair's probability.
const DRAWS: usize = 400;

/// A procedure's steps in a valid order, with their true dependencies.
pub type Labelled = (Vec<String>, PartialOrder);

#[derive(Serialize, Deserialize)]
pub struct DependencyModel {
    /// There is one weight for each feature column.
    weights: Vec<f32>,
    /// These are the number of training steps, and the document frequency of each hashed word.
    steps: u32,
    steps_with: Vec<u32>,
    /// Older stored models lack this key. They read five letters of each unspaced clause, and keep doing so.
    #[serde(default)]
    splits_unspaced: bool,
}

fn sigmoid(log_odds: f32) -> f32 {
    1.0 / (1.0 + (-log_odds).exp())
}

fn column_of_word(stem: u64) -> usize {
    column([0, 0, stem])
}

impl DependencyModel {
    pub fn fit(labelled: &[Labelled], seed: u64) -> Self {
        let weights = vec![0.0; COLUMNS + COLUMNS_AHEAD];
        let mut learned = Self { weights, steps: 0, steps_with: vec![0; COLUMNS], splits_unspaced: true };
        for step in labelled.iter().flat_map(|(steps, _)| steps) {
            learned.steps += 1;
            stems(step, true).into_iter().unique().for_each(|stem| learned.steps_with[column_of_word(stem)] += 1);
        }
        let epochs = (PROCEDURES_VISITED / labelled.len().max(1)).clamp(EPOCHS[0], EPOCHS[1]);
        let mut rng = Rng::keyed(seed, "dependencies");
        let mut order = labelled.iter().collect_vec();
        for epoch in 0..epochs {
            let rate = LEARNING_RATE * (1.0 - epoch as f32 / epochs as f32);
            rng.shuffle(&mut order);
            order.iter().for_each(|(steps, before)| learned.learn_from(steps, before, rate));
        }
        learned
    }

    fn learn_from(&mut self, steps: &[String], before: &PartialOrder, rate: f32) {
        let text = self.text_of(steps);
        text.build(|query| {
            let features = text.graph_features(query).chain(text.word_features(query)).collect_vec();
            let is_bound = before.precedes(query.earlier, query.later);
            let error = f32::from(is_bound) - sigmoid(self.score(features.iter().copied()));
            features.into_iter().for_each(|(column, value)| self.weights[column] += rate * error * value);
            is_bound
        });
    }

    fn text_of(&self, steps: &[String]) -> ProcedureText {
        let count = |table: &[u32], stem| table.get(column_of_word(stem)).map_or(0.0, |&count| count as f32);
        let rarity = |stem| ((self.steps as f32 + 1.0) / (count(&self.steps_with, stem) + 1.0)).ln();
        ProcedureText::new(steps.iter().map(|step| stems(step, self.splits_unspaced)).collect(), rarity)
    }

    fn score(&self, features: impl IntoIterator<Item = Feature>) -> f32 {
        features.into_iter().map(|(column, value)| self.weights.get(column).map_or(0.0, |weight| weight * value)).sum()
    }

    /// For each step, the probability that it depends on each earlier one, directly or not.
    pub fn probabilities(&self, steps: &[String]) -> Vec<Vec<f64>> {
        let text = self.text_of(steps);
        let mut rng = Rng::keyed(0, "graphs");
        let mut of_words = HashMap::new();
        let mut counts: Vec<Vec<usize>> = (0..steps.len()).map(|later| vec![0; later]).collect();
        for _ in 0..DRAWS {
            let ancestors = text.build(|query| {
                let key = (query.earlier, query.later, query.state as u8);
                let own = *of_words.entry(key).or_insert_with(|| self.score(text.word_features(query)));
                (rng.unit() as f32) < sigmoid(own + self.score(text.graph_features(query)))
            });
            for (counts, support) in counts.iter_mut().zip(ancestors) {
                counts.iter_mut().enumerate().for_each(|(earlier, count)| *count += usize::from(support.has(earlier)));
            }
        }
        // Smoothing keeps a pair that occurs in every sample from being certain.
        let share = |count: usize| (count as f64 + 0.5) / (DRAWS + 1) as f64;
        counts.into_iter().map(|counts| counts.into_iter().map(share).collect()).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_new_model_reads_a_whole_chinese_clause_and_an_older_stored_one_reads_as_it_was_trained() {
        let steps = ["把鸡蛋打入碗中搅匀".to_owned(), "Chopped 2 onions".to_owned()];
        let learned = DependencyModel::fit(&[(steps.to_vec(), PartialOrder::from_fn(2, |_, _| true))], 0);
        assert_eq!(learned.steps_with.iter().sum::<u32>(), 9 + 2);
        assert!(learned.splits_unspaced);

        let older: DependencyModel = serde_json::from_str(r#"{"weights": [], "steps": 0, "steps_with": []}"#).unwrap();
        assert_eq!(stems(&steps[0], older.splits_unspaced), stems("把鸡蛋打入", true));
        assert_eq!(stems(&steps[1], older.splits_unspaced), stems(&steps[1], true));
    }
}
