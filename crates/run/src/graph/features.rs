//! The features for whether a step depends directly on an earlier one, given the graph so far.

use std::collections::HashMap;

use hvo_core::ordering::StepSet;
use hvo_core::random::mix;
use hvo_data::curate::{split_words, words};
use itertools::Itertools;

/// Features and words are hashed into this many columns.
pub const COLUMNS: usize = 1 << 18;
/// The lookahead features have their own columns after those. A stored model that lacks them gives them no weight.
pub const COLUMNS_AHEAD: usize = 2 * MEASURES_AHEAD;
const MEASURES_AHEAD: usize = 5;
/// The lookahead features read this many later steps.
const STEPS_AHEAD: usize = 12;
/// Only a step's first words are read. A word is cut to its first letters, which joins "chop" and "chopped".
const MOST_WORDS: usize = 32;
const STEM_CHARS: usize = 5;
/// Dense features are multiplied by this, so that their weights are learned faster than those of single words.
const SCALE: f32 = 3.0;

/// A column, and its value.
pub type Feature = (usize, f32);

/// Returns the hashed stems of a step's words. `splits_unspaced` makes a word of each letter of a script without spaces.
pub fn stems(text: &str, splits_unspaced: bool) -> Vec<u64> {
    let stem = |word: &str| word.to_lowercase().trim_end_matches('s').chars().take(STEM_CHARS).collect::<String>();
    let stems = if splits_unspaced {
        split_words(text, char::is_alphabetic).map(stem).join(" ")
    } else {
        text.split(|c: char| !c.is_alphabetic()).map(stem).join(" ")
    };
    words(&stems).into_iter().take(MOST_WORDS).collect()
}

pub fn column(parts: [u64; 3]) -> usize {
    parts.into_iter().fold(0, |hash, part| mix(hash ^ part).wrapping_add(1)) as usize % COLUMNS
}

/// The state of the earlier step's result when the later step is reached.
#[derive(Clone, Copy, PartialEq)]
pub enum ResultState {
    JustBefore,
    /// No step depends on it yet.
    Waiting,
    Consumed,
}

/// Asks whether `later` depends directly on `earlier`.
pub struct EdgeQuery {
    pub earlier: usize,
    pub later: usize,
    pub state: ResultState,
    /// This is `earlier` and all its ancestors.
    pub branch: StepSet,
    /// These are the ancestors of `later` that have been found so far.
    pub settled: StepSet,
    /// How many steps were waiting when `later` was reached.
    pub waiting: usize,
}

struct Stem {
    stem: u64,
    /// The weight is high if the word is rare, both in training and in this procedure.
    weight: f32,
    steps: StepSet,
    first_step: usize,
}

/// A procedure's words.
pub struct ProcedureText {
    stems: Vec<Vec<u64>>,
    /// Each step has its distinct words.
    words: Vec<Vec<Stem>>,
}

impl ProcedureText {
    /// `rarity` gives a stem's inverse document frequency over the training steps.
    pub fn new(stems: Vec<Vec<u64>>, rarity: impl Fn(u64) -> f32) -> Self {
        let mut places = HashMap::<u64, (StepSet, usize)>::new();
        for (step, &stem) in stems.iter().enumerate().flat_map(|(step, own)| own.iter().map(move |stem| (step, stem))) {
            let (steps, _) = places.entry(stem).or_insert((StepSet::default(), step));
            *steps = steps.with(step);
        }
        let word = |&stem: &u64| {
            let (steps, first_step) = places[&stem];
            Stem { stem, weight: (rarity(stem) / 4.0).powi(2) / (steps.count() as f32).sqrt(), steps, first_step }
        };
        Self { words: stems.iter().map(|own| own.iter().unique().map(word).collect()).collect(), stems }
    }

    pub fn steps(&self) -> usize {
        self.stems.len()
    }

    /// Returns the features that depend on the graph so far.
    pub fn graph_features(&self, query: &EdgeQuery) -> impl Iterator<Item = Feature> {
        let &EdgeQuery { earlier, later, state, branch, settled, waiting } = query;
        let words = &self.words[later];
        let weight = |counts: &dyn Fn(&Stem) -> bool| {
            words.iter().filter(|word| counts(word)).map(|word| word.weight).sum::<f32>()
        };
        // A clue is a word that the step shares with the branch, but not with any of its known ancestors.
        let is_a_clue = move |word: &Stem| word.steps.intersects(branch) && !word.steps.intersects(settled);
        let clues = weight(&is_a_clue).sqrt();
        let has_an_ancestor = f32::from(settled.count() > 0);
        let log = |count: usize| (count as f32).ln_1p();
        let measures = [
            1.0,
            weight(&|word| word.steps.has(earlier)).sqrt(),
            weight(&|word| word.steps.intersects(branch)).sqrt(),
            clues,
            clues * has_an_ancestor,
            words.iter().filter(|word| is_a_clue(word)).map(|word| word.weight).fold(0.0, f32::max),
            weight(&|word| word.first_step == later) / (weight(&|_| true) + 0.1),
            weight(&|word| word.first_step < later && !word.steps.intersects(branch | settled)).sqrt(),
            has_an_ancestor,
            f32::from(later + 1 == self.steps()),
            later as f32 / self.steps() as f32,
            1.0 / (self.steps() - later) as f32,
            log(later - earlier - 1),
            log(self.stems[later].len()) - 2.3,
            log(self.stems[earlier].len()) - 2.3,
            log(branch.count() - 1),
            log(waiting - 1),
            log(settled.count()),
        ];
        let measured =
            (0..).zip(measures).map(move |(number, value)| (column([0, state as u64, number]), SCALE * value));
        let named = words.iter().filter(move |word| state != ResultState::Consumed && is_a_clue(word));
        measured.chain(named.map(|word| (column([1, 0, word.stem]), 1.0))).chain(self.lookahead_features(query))
    }

    /// If a later step mentions the earlier branch again, it was probably set aside, and `later` starts a new one.
    fn lookahead_features(
        &self,
        &EdgeQuery { earlier, later, state, branch, settled, .. }: &EdgeQuery,
    ) -> Vec<Feature> {
        if state == ResultState::Consumed {
            return Vec::new();
        }
        let is_of_the_branch =
            |word: &Stem| word.steps.intersects(branch) && !word.steps.intersects(settled.with(later));
        let mut most = [0.0f32; MEASURES_AHEAD];
        for words in self.words.iter().skip(later + 1).take(STEPS_AHEAD) {
            let weight = |counts: &dyn Fn(&Stem) -> bool| {
                words.iter().filter(|word| counts(word)).map(|word| word.weight).sum::<f32>().sqrt()
            };
            let measures = [
                weight(&is_of_the_branch),
                weight(&|word| is_of_the_branch(word) && branch.has(word.first_step)),
                weight(&|word| word.steps.has(earlier) && !word.steps.has(later)),
                weight(&|word| word.first_step == later),
                // It joins the two.
                weight(&is_of_the_branch).min(weight(&|word| word.steps.has(later) && !word.steps.intersects(branch))),
            ];
            most.iter_mut().zip(measures).for_each(|(most, measure)| *most = most.max(measure));
        }
        (COLUMNS + state as usize * MEASURES_AHEAD..).zip(most.map(|measure| SCALE * measure)).collect()
    }

    /// Returns the features of the two steps' words, such as "meanwhile" in the later, or "preheat" with "bake".
    pub fn word_features(&self, &EdgeQuery { earlier, later, state, .. }: &EdgeQuery) -> Vec<Feature> {
        if state == ResultState::Consumed {
            return Vec::new();
        }
        let each_word = |step: usize| self.words[step].iter().map(|word| [state as u64, word.stem]).collect_vec();
        let first_word = |step: usize| each_word(step).into_iter().take(1).collect_vec();
        let neighbours = self.stems[later].iter().tuple_windows().map(|(&a, &b)| [mix(a) ^ state as u64, b]);
        let crossed = self.words[earlier].iter().cartesian_product(&self.words[later]).map(|(a, b)| [a.stem, b.stem]);
        let bags = [
            each_word(later),
            first_word(later),
            each_word(earlier),
            first_word(earlier),
            neighbours.collect(),
            crossed.collect(),
        ];
        let features_of = |(kind, bag): (u64, Vec<[u64; 2]>)| {
            let value = 2.0 / (bag.len() as f32 + 1.0).sqrt();
            bag.into_iter().map(move |[a, b]| (column([kind, a, b]), value))
        };
        (2..).zip(bags).flat_map(features_of).collect()
    }

    /// Builds a graph step by step, and returns each step's ancestors. `depends_on` is asked about the earlier steps
    /// from the nearest backwards, skipping those that are ancestors already.
    pub fn build(&self, mut depends_on: impl FnMut(&EdgeQuery) -> bool) -> Vec<StepSet> {
        let mut ancestors: Vec<StepSet> = Vec::new();
        let mut consumed = StepSet::default();
        for later in 0..self.steps() {
            let waiting = later - consumed.count();
            let mut settled = StepSet::default();
            for earlier in (0..later).rev() {
                let state = match earlier {
                    _ if earlier + 1 == later => ResultState::JustBefore,
                    _ if consumed.has(earlier) => ResultState::Consumed,
                    _ => ResultState::Waiting,
                };
                let branch = ancestors[earlier].with(earlier);
                if !settled.has(earlier) && depends_on(&EdgeQuery { earlier, later, state, branch, settled, waiting }) {
                    settled |= branch;
                }
            }
            consumed |= settled;
            ancestors.push(settled);
        }
        ancestors
    }
}
