//! Dependencies as they are learned from records with `before`: a logistic regression on each question of [`Text::build`].

use std::collections::HashMap;

use hvo_core::ordering::PartialOrder;
use hvo_core::random::Rng;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::signs::{COLUMNS, COLUMNS_AHEAD, Sign, Text, column, stems};

/// Procedures that are met in all, within these numbers of epochs.
const PROCEDURES_MET: usize = 30_000;
const EPOCHS: [usize; 2] = [1, 30];
const RATE: f32 = 0.03;
/// Graphs that are drawn to find each pair's probability.
const DRAWS: usize = 400;

/// A procedure's steps in a working order, with its label.
pub type Labelled = (Vec<String>, PartialOrder);

#[derive(Serialize, Deserialize)]
pub struct Learned {
    /// By column.
    weights: Vec<f32>,
    /// How many training steps there were, and how many had each column's word.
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

impl Learned {
    pub fn fit(labelled: &[Labelled], seed: u64) -> Self {
        let weights = vec![0.0; COLUMNS + COLUMNS_AHEAD];
        let mut learned = Self { weights, steps: 0, steps_with: vec![0; COLUMNS], splits_unspaced: true };
        for step in labelled.iter().flat_map(|(steps, _)| steps) {
            learned.steps += 1;
            stems(step, true).into_iter().unique().for_each(|stem| learned.steps_with[column_of_word(stem)] += 1);
        }
        let epochs = (PROCEDURES_MET / labelled.len().max(1)).clamp(EPOCHS[0], EPOCHS[1]);
        let mut rng = Rng::keyed(seed, "dependencies");
        let mut order = labelled.iter().collect_vec();
        for epoch in 0..epochs {
            let rate = RATE * (1.0 - epoch as f32 / epochs as f32);
            rng.shuffle(&mut order);
            order.iter().for_each(|(steps, before)| learned.learn_from(steps, before, rate));
        }
        learned
    }

    fn learn_from(&mut self, steps: &[String], before: &PartialOrder, rate: f32) {
        let text = self.text_of(steps);
        text.build(|question| {
            let signs = text.of_the_graph(question).chain(text.of_the_words(question)).collect_vec();
            let is_bound = before.binds(question.earlier, question.later);
            let error = f32::from(is_bound) - sigmoid(self.score(signs.iter().copied()));
            signs.into_iter().for_each(|(column, value)| self.weights[column] += rate * error * value);
            is_bound
        });
    }

    fn text_of(&self, steps: &[String]) -> Text {
        let count = |table: &[u32], stem| table.get(column_of_word(stem)).map_or(0.0, |&count| count as f32);
        let rarity = |stem| ((self.steps as f32 + 1.0) / (count(&self.steps_with, stem) + 1.0)).ln();
        Text::new(steps.iter().map(|step| stems(step, self.splits_unspaced)).collect(), rarity)
    }

    fn score(&self, signs: impl IntoIterator<Item = Sign>) -> f32 {
        signs.into_iter().map(|(column, value)| self.weights.get(column).map_or(0.0, |weight| weight * value)).sum()
    }

    /// For each step, the probability that it depends on each earlier one, directly or not.
    pub fn probabilities(&self, steps: &[String]) -> Vec<Vec<f64>> {
        let text = self.text_of(steps);
        let mut rng = Rng::keyed(0, "graphs");
        let mut of_words = HashMap::new();
        let mut counts: Vec<Vec<usize>> = (0..steps.len()).map(|later| vec![0; later]).collect();
        for _ in 0..DRAWS {
            let supports = text.build(|question| {
                let key = (question.earlier, question.later, question.standing as u8);
                let own = *of_words.entry(key).or_insert_with(|| self.score(text.of_the_words(question)));
                (rng.unit() as f32) < sigmoid(own + self.score(text.of_the_graph(question)))
            });
            for (counts, support) in counts.iter_mut().zip(supports) {
                counts.iter_mut().enumerate().for_each(|(earlier, count)| *count += usize::from(support.has(earlier)));
            }
        }
        // A pair that is bound in every draw is still not certain.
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
        let learned = Learned::fit(&[(steps.to_vec(), PartialOrder::from_fn(2, |_, _| true))], 0);
        assert_eq!(learned.steps_with.iter().sum::<u32>(), 9 + 2);
        assert!(learned.splits_unspaced);

        let older: Learned = serde_json::from_str(r#"{"weights": [], "steps": 0, "steps_with": []}"#).unwrap();
        assert_eq!(stems(&steps[0], older.splits_unspaced), stems("把鸡蛋打入", true));
        assert_eq!(stems(&steps[1], older.splits_unspaced), stems(&steps[1], true));
    }
}
