//! Where a step's words are said. Words are compared by their letters, which forgives endings and mishearings.

use std::collections::HashMap;

use itertools::Itertools;

use super::narration::{Narration, Series, words_of};

/// Of a step. What is to be done comes first, and advice after it.
const MOST_WORDS: usize = 64;
/// Shares of their trigrams, below which two words are unrelated and above which they are the same.
const UNRELATED: f32 = 0.4;
const THE_SAME: f32 = 0.8;
/// A word that is said so often counts half, and a shorter one than this counts less.
const COMMON: f32 = 8.0;
const LONG_BYTES: f32 = 6.0;

type Trigram = [char; 3];

fn trigrams(word: &str) -> Vec<Trigram> {
    format!(" {word} ").chars().tuple_windows().map(|(a, b, c)| [a, b, c]).unique().collect()
}

/// The words of a narration, by their trigrams.
pub struct Index<'a> {
    cells: usize,
    /// Each word's number of trigrams, and its cells.
    words: Vec<(usize, &'a [usize])>,
    having: HashMap<Trigram, Vec<usize>>,
}

pub struct Word {
    /// Those of a step add up to about the root of their number.
    pub weight: f32,
    /// In each cell, from 0 to 1.
    pub likeness: Series,
    /// The most of those.
    best_likeness: f32,
}

pub struct Mentions {
    pub words: Vec<Word>,
    /// In each cell, the weight of the words that are said there.
    pub hits: Series,
    /// The same, with the step's first words for it and its last words against.
    pub early_hits: Series,
}

impl Mentions {
    /// Of its words' weight, that which is said anywhere.
    pub fn share_heard(&self) -> f32 {
        let heard: f32 = self.words.iter().map(|word| word.weight * word.best_likeness.powi(2)).sum();
        heard / self.words.iter().map(|word| word.weight).sum::<f32>().max(f32::EPSILON)
    }
}

impl<'a> Index<'a> {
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
            let likeness = self.likeness_in_each_cell(text);
            let rarity = 1.0 / (1.0 + likeness.iter().sum::<f32>() / COMMON);
            let best_likeness = likeness.iter().copied().fold(0.0, f32::max);
            let weight = rarity * (text.len() as f32 / LONG_BYTES).min(1.0);
            Word { weight, likeness: likeness.into_iter().collect(), best_likeness }
        };
        let mut words = words_of(step).iter().take(MOST_WORDS).map(word).collect_vec();
        let weight = words.iter().map(|word| word.weight).sum::<f32>().max(0.1).sqrt();
        words.iter_mut().for_each(|word| word.weight /= weight);

        // `emphasis` is given a word's place in the step, from 0 to 1.
        let hits = |emphasis: fn(f32) -> f32| {
            let in_cell = |cell: isize| -> f32 {
                let hit = |(place, word): (usize, &Word)| {
                    emphasis((place as f32 + 0.5) / words.len() as f32)
                        * word.weight
                        * word.likeness.within(cell..cell + 1)
                };
                words.iter().enumerate().map(hit).sum()
            };
            (0..self.cells as isize).map(in_cell).collect()
        };
        Mentions { hits: hits(|_| 1.0), early_hits: hits(|place| 1.0 - 2.0 * place), words }
    }

    fn likeness_in_each_cell(&self, word: &str) -> Vec<f32> {
        let own = trigrams(word);
        let mut likeness = vec![0f32; self.cells];
        for (other, shared) in own.iter().filter_map(|trigram| self.having.get(trigram)).flatten().counts() {
            let (trigrams, cells) = self.words[*other];
            let share = 2.0 * shared as f32 / (own.len() + trigrams) as f32;
            let alike = ((share - UNRELATED) / (THE_SAME - UNRELATED)).min(1.0);
            cells.iter().for_each(|&cell| likeness[cell] = likeness[cell].max(alike));
        }
        likeness
    }
}
