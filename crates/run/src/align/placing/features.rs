//! The features of a step's span, of a gap between spans, and of a step's absence. Each score is linear in them.
//!
//! Lengths are relative to the recording, so that weights fitted on short steps also suit long ones.

use std::sync::LazyLock;

use serde::{Deserialize, Serialize};

use super::lattice::{CellSpan, Lattice};
use super::mentions::{Mentions, StepWord, TrigramIndex};
use super::narration::{Narration, PrefixSums};
use super::presence::PresenceWeights;

/// A span is at most this many times the recording's length divided by the number of steps.
const LONGEST_SPAN: usize = 4;
/// This weighs the square root of a pause's seconds at a span's edge. It is hand-set, as the training data lack pauses.
const PAUSE_WEIGHT: f32 = 1.0;
/// Scores are logarithms, and their products must stay finite.
const EXTREME_SCORE: f32 = 80.0;

/// There is one weight for each feature, in the order in which [`SpanFeatures`] returns them.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct CrfWeights {
    pub span: [f32; 25],
    pub gap: [f32; 3],
    pub absence: [f32; 3],
}

#[derive(Serialize, Deserialize)]
pub struct Fitted {
    #[serde(flatten)]
    pub crf: CrfWeights,
    pub presence: PresenceWeights,
}

/// These weights are written by fit.rs.
pub static FITTED: LazyLock<Fitted> =
    LazyLock::new(|| serde_json::from_str(include_str!("weights.json")).expect("the weights are valid"));

pub struct SpanFeatures<'a> {
    narration: &'a Narration,
    pub steps: Vec<Mentions>,
    /// For each cell, this is the maximum of the hits over all steps.
    any_hits: PrefixSums,
    /// These are the mean numbers of cells and of words per step.
    usual_cells: f32,
    usual_words: f32,
}

fn root(sum: f32) -> f32 {
    sum.max(0.0).sqrt()
}

impl<'a> SpanFeatures<'a> {
    pub fn new(narration: &'a Narration, steps: &[String]) -> Self {
        let index = TrigramIndex::of(narration);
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

    /// Returns the exponentials of all scores, after multiplying each by `inverse_temperature`.
    pub fn odds(&self, weights: &CrfWeights, inverse_temperature: f32) -> Lattice {
        let odds = |features: &[f32], weights: &[f32], more: f32| {
            let score = features.iter().zip(weights).map(|(feature, weight)| feature * weight).sum::<f32>() + more;
            f64::from((inverse_temperature * score).clamp(-EXTREME_SCORE, EXTREME_SCORE).exp())
        };
        let Narration { cells, after_a_pause, before_a_pause, .. } = self.narration;
        let of_span = |step: usize, span: CellSpan| {
            let pauses = after_a_pause[span.start] + before_a_pause[span.end];
            odds(&self.of_span(step, span), &weights.span, PAUSE_WEIGHT * pauses)
        };
        let gaps = (0..*cells).map(|gap| odds(&self.of_gap(gap), &weights.gap, 0.0));
        let absences = (0..self.steps.len()).map(|step| odds(&self.of_absence(step), &weights.absence, 0.0));
        Lattice::new(self.longest_span(), of_span, gaps.collect(), absences.collect())
    }

    pub fn of_span(&self, step: usize, span: CellSpan) -> [f32; 25] {
        let Narration { cells, talk, openers, continuity, .. } = self.narration;
        let Mentions { words, hits, early_hits, .. } = &self.steps[step];
        let [start, end] = [span.start, span.end].map(|edge| edge as isize);
        let length = (end - start) as f32;
        let density = |series: &PrefixSums| series.within(start..end) / length.sqrt();
        let density_of = |other: usize| self.steps.get(other).map_or(0.0, |other| density(&other.hits));
        // People say what they do a little before they do it.
        let times_said = |word: &StepWord| word.similarity.within(start - 1..end);
        let around_the_start = start - 2..start + 2;
        let first_word =
            words.first().map_or(0.0, |word| word.weight * word.similarity.within(around_the_start.clone()));
        let relative_length = (length / self.usual_cells).ln();
        let relative_words = ((words.len() + 1) as f32 / (self.usual_words + 1.0)).ln();
        let nearness = |cells_away: usize| (-15.0 * cells_away as f32 / *cells as f32).exp();
        [
            // The step's words: how many are said in the span, how few outside it, and how close together.
            words.iter().map(|word| word.weight * times_said(word).min(1.0)).sum(),
            words.iter().map(|word| word.weight * times_said(word) / (word.similarity.total() + 0.5)).sum(),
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
            // The span's length, and its distance from the start and the end of the recording.
            relative_length,
            relative_length.powi(2),
            relative_length * relative_words,
            nearness(span.start),
            nearness(cells - span.end),
            // Signs of a change of topic in the narration.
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

    /// Returns the mean share of the other steps' words that is said anywhere.
    pub fn heard_of_others(&self, step: usize) -> f32 {
        let others = self.steps.iter().map(Mentions::share_heard).sum::<f32>() - self.steps[step].share_heard();
        (others + 0.5) / self.steps.len() as f32
    }

    /// The features are centred and scaled, so that their weights converge as quickly as the others.
    pub fn of_absence(&self, step: usize) -> [f32; 3] {
        // If the other steps are hardly mentioned either, the narrator says little or the transcript is poor.
        [3.0, 6.0 * (self.steps[step].share_heard() - 0.5), 6.0 * (self.heard_of_others(step) - 0.6)]
    }
}
