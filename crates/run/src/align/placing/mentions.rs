//! Finds where a step's words are spoken. Words are compared by trigrams, which tolerates endings and mishearings.

use std::collections::HashMap;

use itertools::Itertools;

use super::narration::{Narration, PrefixSums, words_of};

/// Only a step's first words are used, because the action comes first and advice follows.
const MOST_WORDS: usize = 64;
/// Two words are unrelated below the first Dice coefficient of their trigrams, and the same above the second.
const UNRELATED: f32 = 0.4;
const THE_SAME: f32 = 0.8;
/// A word that is spoken `COMMON` times counts half, and one shorter than `LONG_BYTES` counts less.
const COMMON: f32 = 8.0;
const LONG_BYTES: f32 = 6.0;

type Trigram = [char; 3];

fn trigrams(word: &str) -> Vec<Trigram> {
    format!(" {word} ").chars().tuple_windows().map(|(a, b, c)| [a, b, c]).unique().collect()
}

/// The words of a narration, by their trigrams.
pub struct TrigramIndex<'a> {
    cells: usize,
    /// Each word has its number of trigrams, and the cells in which it is spoken.
    words: Vec<(usize, &'a [usize])>,
    having: HashMap<Trigram, Vec<usize>>,
}

pub struct StepWord {
    /// The weights of a step's words add up to about the square root of their number.
    pub weight: f32,
    /// This is the similarity to the words spoken in each cell, from 0 to 1.
    pub similarity: PrefixSums,
    /// This is the maximum over all cells.
    best_similarity: f32,
}

pub struct Mentions {
    pub words: Vec<StepWord>,
    /// In each cell, the weight of the words that are said there.
    pub hits: PrefixSums,
    /// This is like `hits`, but the step's first words count positively and its last words negatively.
    pub early_hits: PrefixSums,
}

impl Mentions {
    /// Returns the share of the words' weight that is spoken anywhere.
    pub fn share_heard(&self) -> f32 {
        let heard: f32 = self.words.iter().map(|word| word.weight * word.best_similarity.powi(2)).sum();
        heard / self.words.iter().map(|word| word.weight).sum::<f32>().max(f32::EPSILON)
    }
}

impl<'a> TrigramIndex<'a> {
    pub fn of(narration: &'a Narration) -> Self {
        let mut index = Self { cells: narration.cells, words: Vec::new(), having: HashMap::new() };
        for (number, (word, cells)) in narration.words.iter().enumerate() {
            let trigrams = trigrams(word);
            index.words.push((trigrams.len(), cells));
            trigrams.into_iter().for_each(|trigram| index.having.entry(trigram).or_default().push(number));
        }
        index
    }

    pub fn mentions_of(&self, step: &str) -> Mentions {
        let word = |text: &String| {
            let similarity = self.similarity_per_cell(text);
            let rarity = 1.0 / (1.0 + similarity.iter().sum::<f32>() / COMMON);
            let best_similarity = similarity.iter().copied().fold(0.0, f32::max);
            let weight = rarity * (text.len() as f32 / LONG_BYTES).min(1.0);
            StepWord { weight, similarity: similarity.into_iter().collect(), best_similarity }
        };
        let mut words = words_of(step).iter().take(MOST_WORDS).map(word).collect_vec();
        let weight = words.iter().map(|word| word.weight).sum::<f32>().max(0.1).sqrt();
        words.iter_mut().for_each(|word| word.weight /= weight);

        // `emphasis` takes a word's relative position in the step, from 0 to 1.
        let hits = |emphasis: fn(f32) -> f32| {
            let in_cell = |cell: isize| -> f32 {
                let hit = |(place, word): (usize, &StepWord)| {
                    emphasis((place as f32 + 0.5) / words.len() as f32)
                        * word.weight
                        * word.similarity.within(cell..cell + 1)
                };
                words.iter().enumerate().map(hit).sum()
            };
            (0..self.cells as isize).map(in_cell).collect()
        };
        Mentions { hits: hits(|_| 1.0), early_hits: hits(|place| 1.0 - 2.0 * place), words }
    }

    fn similarity_per_cell(&self, word: &str) -> Vec<f32> {
        let own = trigrams(word);
        let mut similarity = vec![0f32; self.cells];
        for (other, shared) in own.iter().filter_map(|trigram| self.having.get(trigram)).flatten().counts() {
            let (trigrams, cells) = self.words[*other];
            let share = 2.0 * shared as f32 / (own.len() + trigrams) as f32;
            let alike = ((share - UNRELATED) / (THE_SAME - UNRELATED)).min(1.0);
            cells.iter().for_each(|&cell| similarity[cell] = similarity[cell].max(alike));
        }
        similarity
    }
}
