//! What speaks for one step's resting directly on an earlier one, given the graph so far.

use std::collections::HashMap;

use hvo_core::ordering::StepSet;
use hvo_core::random::mix;
use hvo_data::curate::{split_words, words};
use itertools::Itertools;

/// Signs and words are hashed into so many columns.
pub const COLUMNS: usize = 1 << 18;
/// The columns after those, in which the measures of what follows have their own. A model that lacks them gives them no weight.
pub const COLUMNS_AHEAD: usize = 2 * MEASURES_AHEAD;
const MEASURES_AHEAD: usize = 5;
/// Those that are looked at.
const STEPS_AHEAD: usize = 12;
/// Of a step. A word counts by its first letters, which joins "chop" and "chopped".
const MOST_WORDS: usize = 32;
const STEM_CHARS: usize = 5;
/// Of measures, so that they are held back less than single words are.
const SCALE: f32 = 3.0;

/// A column, and its value.
pub type Sign = (usize, f32);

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

/// How the earlier step stands when the later one is reached.
#[derive(Clone, Copy, PartialEq)]
pub enum Standing {
    JustBefore,
    /// No step has taken up its result yet.
    Waiting,
    TakenUp,
}

/// Whether `later` rests directly on `earlier`.
pub struct Question {
    pub earlier: usize,
    pub later: usize,
    pub standing: Standing,
    /// `earlier`, with all that it rests on.
    pub branch: StepSet,
    /// All that `later` rests on so far.
    pub settled: StepSet,
    /// How many steps were waiting when `later` was reached.
    pub waiting: usize,
}

struct Word {
    stem: u64,
    /// High if it is rare, both in training and in this procedure.
    weight: f32,
    steps: StepSet,
    first_step: usize,
}

/// A procedure's words.
pub struct Text {
    stems: Vec<Vec<u64>>,
    /// Of each step, without repeats.
    words: Vec<Vec<Word>>,
}

impl Text {
    /// `rarity` is the logarithm of the training steps over those that have the stem.
    pub fn new(stems: Vec<Vec<u64>>, rarity: impl Fn(u64) -> f32) -> Self {
        let mut places = HashMap::<u64, (StepSet, usize)>::new();
        for (step, &stem) in stems.iter().enumerate().flat_map(|(step, own)| own.iter().map(move |stem| (step, stem))) {
            let (steps, _) = places.entry(stem).or_insert((StepSet::default(), step));
            *steps = steps.with(step);
        }
        let word = |&stem: &u64| {
            let (steps, first_step) = places[&stem];
            Word { stem, weight: (rarity(stem) / 4.0).powi(2) / (steps.count() as f32).sqrt(), steps, first_step }
        };
        Self { words: stems.iter().map(|own| own.iter().unique().map(word).collect()).collect(), stems }
    }

    pub fn steps(&self) -> usize {
        self.stems.len()
    }

    /// The signs that depend on the graph so far.
    pub fn of_the_graph(&self, question: &Question) -> impl Iterator<Item = Sign> {
        let &Question { earlier, later, standing, branch, settled, waiting } = question;
        let words = &self.words[later];
        let weight = |counts: &dyn Fn(&Word) -> bool| {
            words.iter().filter(|word| counts(word)).map(|word| word.weight).sum::<f32>()
        };
        // What the step names of the branch, and of nothing that it is known to rest on.
        let is_a_clue = move |word: &Word| word.steps.meets(branch) && !word.steps.meets(settled);
        let clues = weight(&is_a_clue).sqrt();
        let has_a_support = f32::from(settled.count() > 0);
        let log = |count: usize| (count as f32).ln_1p();
        let measures = [
            1.0,
            weight(&|word| word.steps.has(earlier)).sqrt(),
            weight(&|word| word.steps.meets(branch)).sqrt(),
            clues,
            clues * has_a_support,
            words.iter().filter(|word| is_a_clue(word)).map(|word| word.weight).fold(0.0, f32::max),
            weight(&|word| word.first_step == later) / (weight(&|_| true) + 0.1),
            weight(&|word| word.first_step < later && !word.steps.meets(branch | settled)).sqrt(),
            has_a_support,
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
            (0..).zip(measures).map(move |(number, value)| (column([0, standing as u64, number]), SCALE * value));
        let named = words.iter().filter(move |word| standing != Standing::TakenUp && is_a_clue(word));
        measured.chain(named.map(|word| (column([1, 0, word.stem]), 1.0))).chain(self.of_what_follows(question))
    }

    /// If a step further on names the earlier branch again, that was probably set aside, and the later step begins another.
    fn of_what_follows(&self, &Question { earlier, later, standing, branch, settled, .. }: &Question) -> Vec<Sign> {
        if standing == Standing::TakenUp {
            return Vec::new();
        }
        let is_of_the_branch = |word: &Word| word.steps.meets(branch) && !word.steps.meets(settled.with(later));
        let mut most = [0.0f32; MEASURES_AHEAD];
        for words in self.words.iter().skip(later + 1).take(STEPS_AHEAD) {
            let weight = |counts: &dyn Fn(&Word) -> bool| {
                words.iter().filter(|word| counts(word)).map(|word| word.weight).sum::<f32>().sqrt()
            };
            let measures = [
                weight(&is_of_the_branch),
                weight(&|word| is_of_the_branch(word) && branch.has(word.first_step)),
                weight(&|word| word.steps.has(earlier) && !word.steps.has(later)),
                weight(&|word| word.first_step == later),
                // It joins the two.
                weight(&is_of_the_branch).min(weight(&|word| word.steps.has(later) && !word.steps.meets(branch))),
            ];
            most.iter_mut().zip(measures).for_each(|(most, measure)| *most = most.max(measure));
        }
        (COLUMNS + standing as usize * MEASURES_AHEAD..).zip(most.map(|measure| SCALE * measure)).collect()
    }

    /// The signs of the two steps' own words, such as "meanwhile" in the later, or "preheat" with "bake".
    pub fn of_the_words(&self, &Question { earlier, later, standing, .. }: &Question) -> Vec<Sign> {
        if standing == Standing::TakenUp {
            return Vec::new();
        }
        let each_word = |step: usize| self.words[step].iter().map(|word| [standing as u64, word.stem]).collect_vec();
        let first_word = |step: usize| each_word(step).into_iter().take(1).collect_vec();
        let neighbours = self.stems[later].iter().tuple_windows().map(|(&a, &b)| [mix(a) ^ standing as u64, b]);
        let crossed = self.words[earlier].iter().cartesian_product(&self.words[later]).map(|(a, b)| [a.stem, b.stem]);
        let bags = [
            each_word(later),
            first_word(later),
            each_word(earlier),
            first_word(earlier),
            neighbours.collect(),
            crossed.collect(),
        ];
        let signs_of = |(kind, bag): (u64, Vec<[u64; 2]>)| {
            let value = 2.0 / (bag.len() as f32 + 1.0).sqrt();
            bag.into_iter().map(move |[a, b]| (column([kind, a, b]), value))
        };
        (2..).zip(bags).flat_map(signs_of).collect()
    }

    /// Builds a graph step by step. Each is asked about the earlier ones from the nearest back, but for those that it
    /// already rests on. Returns all that each rests on.
    pub fn build(&self, mut rests_on: impl FnMut(&Question) -> bool) -> Vec<StepSet> {
        let mut supports: Vec<StepSet> = Vec::new();
        let mut taken_up = StepSet::default();
        for later in 0..self.steps() {
            let waiting = later - taken_up.count();
            let mut settled = StepSet::default();
            for earlier in (0..later).rev() {
                let standing = match earlier {
                    _ if earlier + 1 == later => Standing::JustBefore,
                    _ if taken_up.has(earlier) => Standing::TakenUp,
                    _ => Standing::Waiting,
                };
                let branch = supports[earlier].with(earlier);
                if !settled.has(earlier) && rests_on(&Question { earlier, later, standing, branch, settled, waiting }) {
                    settled |= branch;
                }
            }
            taken_up |= settled;
            supports.push(settled);
        }
        supports
    }
}
