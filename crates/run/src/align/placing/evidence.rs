//! What speaks for a step's span, for a gap between two, and for a step's absence. Each is a weighted sum of signs.
//!
//! Lengths count in shares of the recording, so that what was fitted on short steps holds for long ones.

use std::sync::LazyLock;

use serde::{Deserialize, Serialize};

use super::lattice::{Span, Table};
use super::mentions::{Index, Mentions, Word};
use super::narration::{Narration, Series};

/// A span is at most so many times the recording's length over the number of steps.
const LONGEST_SPAN: usize = 4;
/// For each root second of a pause at a span's edge. It is set by hand, since the fitted data have no pauses.
const PAUSE_WEIGHT: f32 = 1.0;
/// Of the weight of the steps' words. "The" and "a" alone give about half as much.
const UNHEARD: f32 = 0.2;
/// Scores are logarithms, and their products must stay finite.
const EXTREME_SCORE: f32 = 80.0;

/// A value for each sign, in the order of the functions of [`Evidence`].
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Weights {
    pub span: [f32; 25],
    pub gap: [f32; 3],
    pub absence: [f32; 3],
}

/// fit.rs writes them.
pub static FITTED: LazyLock<Weights> =
    LazyLock::new(|| serde_json::from_str(include_str!("weights.json")).expect("the weights are valid"));

pub struct Evidence<'a> {
    narration: &'a Narration,
    steps: Vec<Mentions>,
    /// In each cell, the hits of the step that has most.
    any_hits: Series,
    /// The recording's cells over its steps, and the mean number of their words.
    usual_cells: f32,
    usual_words: f32,
}

fn root(sum: f32) -> f32 {
    sum.max(0.0).sqrt()
}

impl<'a> Evidence<'a> {
    pub fn new(narration: &'a Narration, steps: &[String]) -> Self {
        let index = Index::of(narration);
        let steps: Vec<Mentions> = steps.iter().map(|step| index.mentions_of(step)).collect();
        let most_hits = |cell: isize| steps.iter().map(|step| step.hits.within(cell..cell + 1)).fold(0.0, f32::max);
        Self {
            narration,
            any_hits: (0..narration.cells as isize).map(most_hits).collect(),
            usual_cells: narration.cells as f32 / steps.len() as f32,
            usual_words: steps.iter().map(|step| step.words.len()).sum::<usize>() as f32 / steps.len() as f32,
            steps,
        }
    }

    pub fn longest_span(&self) -> usize {
        (LONGEST_SPAN * self.narration.cells / self.steps.len()).min(self.narration.cells)
    }

    /// `boldness` multiplies every score.
    pub fn odds(&self, weights: &Weights, boldness: f32) -> Table {
        let odds = |signs: &[f32], weights: &[f32], more: f32| {
            let score = signs.iter().zip(weights).map(|(sign, weight)| sign * weight).sum::<f32>() + more;
            f64::from((boldness * score).clamp(-EXTREME_SCORE, EXTREME_SCORE).exp())
        };
        let Narration { cells, after_a_pause, before_a_pause, .. } = self.narration;
        let of_span = |step: usize, span: Span| {
            let pauses = after_a_pause[span.start] + before_a_pause[span.end];
            odds(&self.of_span(step, span), &weights.span, PAUSE_WEIGHT * pauses)
        };
        let gaps = (0..*cells).map(|gap| odds(&self.of_gap(gap), &weights.gap, 0.0));
        let absences = (0..self.steps.len()).map(|step| odds(&self.of_absence(step), &weights.absence, 0.0));
        Table::new(self.longest_span(), of_span, gaps.collect(), absences.collect())
    }

    pub fn of_span(&self, step: usize, span: Span) -> [f32; 25] {
        let Narration { cells, talk, openers, continuity, .. } = self.narration;
        let Mentions { words, hits, early_hits, .. } = &self.steps[step];
        let [start, end] = [span.start, span.end].map(|edge| edge as isize);
        let length = (end - start) as f32;
        let density = |series: &Series| series.within(start..end) / length.sqrt();
        let density_of = |other: usize| self.steps.get(other).map_or(0.0, |other| density(&other.hits));
        // People say what they do a little before they do it.
        let times_said = |word: &Word| word.likeness.within(start - 1..end);
        let around_the_start = start - 2..start + 2;
        let first_word = words.first().map_or(0.0, |word| word.weight * word.likeness.within(around_the_start.clone()));
        let relative_length = (length / self.usual_cells).ln();
        let relative_words = ((words.len() + 1) as f32 / (self.usual_words + 1.0)).ln();
        let nearness = |cells_away: usize| (-15.0 * cells_away as f32 / *cells as f32).exp();
        [
            // The step's words: how many are said in the span, how few outside it, and how close together.
            words.iter().map(|word| word.weight * times_said(word).min(1.0)).sum(),
            words.iter().map(|word| word.weight * times_said(word) / (word.likeness.total() + 0.5)).sum(),
            density(hits),
            // Where they fall around its edges.
            root(hits.within(start - 5..start - 2)),
            root(hits.within(start - 2..start)),
            root(hits.within(start..start + 2)),
            root(hits.within(start + 2..start + 5)),
            root(hits.within(end - 5..end - 2)),
            root(hits.within(end..end + 2)),
            root(first_word),
            early_hits.within(around_the_start),
            early_hits.within(end - 4..end),
            // The other steps' words.
            density_of(step.wrapping_sub(1)),
            density_of(step + 1),
            density(&self.any_hits),
            // Its length, and its place against the greeting and the farewell.
            relative_length,
            relative_length.powi(2),
            relative_length * relative_words,
            nearness(span.start),
            nearness(cells - span.end),
            // The narration's own turns.
            openers.within(start - 1..start + 1).min(1.0),
            openers.within(end..end + 2).min(1.0),
            openers.within(start + 1..end) / length.sqrt(),
            talk.within(start..end) / length,
            5.0 * continuity[span.end],
        ]
    }

    pub fn of_gap(&self, cells: usize) -> [f32; 3] {
        [f32::from(cells == 0), (cells as f32).ln_1p(), (cells as f32 / self.usual_cells).min(4.0)]
    }

    /// Whether so little is said of the steps that they must be those of another video.
    pub fn are_unheard(&self) -> bool {
        self.steps.iter().map(Mentions::share_heard).sum::<f32>() < UNHEARD * self.steps.len() as f32
    }

    /// The signs are centred and scaled, so that they are fitted as quickly as the others.
    pub fn of_absence(&self, step: usize) -> [f32; 3] {
        let heard = self.steps[step].share_heard();
        // Where the other steps are hardly said either, the narrator is sparing or the transcript is poor.
        let others: f32 = self.steps.iter().map(Mentions::share_heard).sum::<f32>() - heard;
        let heard_of_others = (others + 0.5) / self.steps.len() as f32;
        [3.0, 6.0 * (heard - 0.5), 6.0 * (heard_of_others - 0.6)]
    }
}
