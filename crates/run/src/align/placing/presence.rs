//! Judges whether a step is in the recording at all, by a logistic regression on what the placing found.

use super::decode::Posterior;
use super::features::SpanFeatures;
use super::mentions::StepWord;

/// A step's words count if they are said within this many cells of its span.
const NEARBY_CELLS: isize = 4;
/// The other steps are suspect if less than this share of their words is said anywhere.
const USUALLY_HEARD: f32 = 0.5;
/// Probabilities are kept this far from 0 and 1, so that their log-odds are finite.
const LEAST_PROBABILITY: f64 = 1e-9;

pub type PresenceWeights = [f32; 5];

pub struct Evidence(pub PresenceWeights);

impl Evidence {
    /// `absence` is the probability of the layouts that leave the step out, and `posterior` has its spans in the others.
    pub fn of(features: &SpanFeatures, step: usize, absence: f64, posterior: &Posterior) -> Self {
        let absence = absence.clamp(LEAST_PROBABILITY, 1.0 - LEAST_PROBABILITY);
        let words = &features.steps[step].words;
        let said_nearby = posterior.expected(|span| {
            let cells = span.start as isize - NEARBY_CELLS..span.end as isize + NEARBY_CELLS;
            let said = |word: &StepWord| word.weight * word.similarity.within(cells.clone()).min(1.0);
            f64::from(words.iter().map(said).sum::<f32>())
        });
        // A step's weights were divided by the root of their sum, so multiplying by their new sum undoes that.
        let scale: f32 = words.iter().map(|word| word.weight).sum();
        Self([
            1.0,
            ((1.0 - absence) / absence).ln() as f32,
            (scale * (said_nearby / (1.0 - absence)) as f32).max(0.0).sqrt(),
            // With more steps each has less room, which makes a chance match less likely.
            (features.steps.len() as f32).ln(),
            // The placing forgives a step if the others are hardly said either, but so it is with another video's steps.
            (USUALLY_HEARD - features.heard_of_others(step)).max(0.0),
        ])
    }

    /// The step counts as found if this is positive.
    pub fn score(&self, weights: &PresenceWeights) -> f32 {
        self.0.iter().zip(weights).map(|(feature, weight)| feature * weight).sum()
    }
}
