//! A recording's speech on a grid of time.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

use hvo_core::procedure::Cue;
use itertools::Itertools;
use unicode_normalization::UnicodeNormalization;
use unicode_segmentation::UnicodeSegmentation;

/// A cell usually lasts this many seconds. It is shorter if the steps need more, and longer in a long recording.
const USUAL_CELL: f64 = 2.0;
const LEAST_CELLS_A_STEP: usize = 8;
const MOST_CELLS: usize = 1_800;
/// These words often open an English sentence on a new topic.
const OPENERS: &str = "now next then so first second finally lastly okay ok alright after once let also another";
/// A silence of fewer seconds is not a pause, and a longer one counts as the maximum.
pub const PAUSES: Range<f64> = 0.1..2.0;
/// Continuity compares the words of this many cells on each side of a boundary.
const CONTEXT: usize = 10;

/// Splits at Unicode's word boundaries, which the weights were fitted with. These keep "1,000" whole, for example.
pub fn words_of(text: &str) -> Vec<String> {
    let plain = text.nfkc().collect::<String>().to_lowercase().replace(['\'', '’', '.', ':', '_'], " ");
    plain.unicode_words().map(String::from).collect()
}

/// Prefix sums over the cells, which give the sum of any range in constant time.
#[derive(Clone)]
pub struct PrefixSums(Vec<f32>);

impl FromIterator<f32> for PrefixSums {
    fn from_iter<Values: IntoIterator<Item = f32>>(values: Values) -> Self {
        let sums = values.into_iter().scan(0.0, |sum, value| {
            *sum += value;
            Some(*sum)
        });
        Self([0.0].into_iter().chain(sums).collect())
    }
}

impl PrefixSums {
    /// The cells may reach past either end.
    pub fn within(&self, cells: Range<isize>) -> f32 {
        let up_to = |edge: isize| self.0[edge.clamp(0, self.0.len() as isize - 1) as usize];
        up_to(cells.end) - up_to(cells.start)
    }

    pub fn total(&self) -> f32 {
        self.0[self.0.len() - 1]
    }
}

pub struct Narration {
    pub cells: usize,
    /// This is a cell's length in seconds.
    pub cell: f64,
    /// Maps each word to the cell of each of its occurrences.
    pub words: BTreeMap<String, Vec<usize>>,
    /// This is the number of words in each cell, relative to the mean.
    pub talk: PrefixSums,
    /// This is 1 where a sentence starts with one of [`OPENERS`].
    pub openers: PrefixSums,
    /// For each edge between cells, how alike the words before and after it are.
    pub continuity: Vec<f32>,
    /// For each boundary, these are the square roots of the seconds of a pause that ends there, and of one that starts.
    pub after_a_pause: Vec<f32>,
    pub before_a_pause: Vec<f32>,
}

impl Narration {
    /// `speech` is in order, and `duration` is above 0.
    pub fn new(speech: &[Cue], duration: f64, steps: usize) -> Self {
        let cells = ((duration / USUAL_CELL).round() as usize).min(MOST_CELLS).max(LEAST_CELLS_A_STEP * steps);
        let cell = duration / cells as f64;
        let edge_at = |seconds: f64| ((seconds / cell).round() as usize).min(cells);

        let mut words = BTreeMap::<String, Vec<usize>>::new();
        let mut talk = vec![0f32; cells];
        let mut openers = vec![0.0; cells + 1];
        for cue in speech {
            let said = words_of(&cue.text);
            if said.iter().take(2).any(|word| OPENERS.split(' ').contains(&word.as_str())) {
                openers[edge_at(cue.start)] = 1.0;
            }
            // A cue's words are taken to be evenly spread over it.
            let pace = (cue.end - cue.start) / said.len() as f64;
            for (place, word) in said.into_iter().enumerate() {
                let at = (((cue.start + pace * (place as f64 + 0.5)) / cell) as usize).min(cells - 1);
                talk[at] += 1.0;
                words.entry(word).or_default().push(at);
            }
        }
        let usual_talk = talk.iter().sum::<f32>().max(1.0) / cells as f32;

        let [mut after_a_pause, mut before_a_pause] = [(); 2].map(|()| vec![0f32; cells + 1]);
        for pause in pauses(speech) {
            let strength = (pause.end - pause.start).min(PAUSES.end).sqrt() as f32;
            for edge in [&mut before_a_pause[edge_at(pause.start)], &mut after_a_pause[edge_at(pause.end)]] {
                *edge = edge.max(strength);
            }
        }
        Self {
            cells,
            cell,
            talk: talk.iter().map(|words| (words / usual_talk).min(2.0)).collect(),
            openers: openers.into_iter().collect(),
            continuity: continuity(&words, cells),
            words,
            after_a_pause,
            before_a_pause,
        }
    }
}

/// Yields the pauses between cues, in seconds.
pub fn pauses(speech: &[Cue]) -> impl Iterator<Item = Range<f64>> {
    let gaps = speech.iter().tuple_windows().map(|(earlier, later)| earlier.end..later.start);
    gaps.filter(|gap| gap.end - gap.start > PAUSES.start)
}

/// The cosine between the words on the two sides of each edge, where rare ones count most (Hearst, 1997).
fn continuity(words: &BTreeMap<String, Vec<usize>>, cells: usize) -> Vec<f32> {
    // For each edge, the squared weights of the words before it, after it, and on both sides.
    let mut sums = vec![[0f32; 3]; cells + 1];
    for times in words.values() {
        let weight = (1.0 + times.len() as f32 / 4.0).powi(-2);
        let mut sides = HashMap::<usize, [bool; 2]>::new();
        for &cell in times.iter().dedup() {
            for edge in (cell + 1).saturating_sub(CONTEXT)..=cells.min(cell + CONTEXT) {
                sides.entry(edge).or_default()[usize::from(edge <= cell)] = true;
            }
        }
        for (edge, [is_before, is_after]) in sides {
            for (sum, counts) in sums[edge].iter_mut().zip([is_before, is_after, is_before && is_after]) {
                *sum += if counts { weight } else { 0.0 };
            }
        }
    }
    sums.into_iter().map(|[before, after, both]| both / ((before * after).sqrt() + 0.1)).collect()
}
