//! Places steps in a narration with a semi-Markov conditional random field, from the words alone.

mod decode;
mod features;
#[cfg(test)]
mod fit;
mod lattice;
mod mentions;
mod narration;
mod presence;

use std::collections::BTreeSet;
use std::ops::Range;

use hvo_core::procedure::{Cue, MAX_STEPS};
use itertools::Itertools;

pub use self::decode::overlap;
use self::decode::{Candidate, Posterior, best_in_order};
use self::features::{FITTED, SpanFeatures};
use self::lattice::CellSpan;
use self::narration::Narration;
pub use self::narration::pauses;
use self::presence::Evidence;

/// The reward for a midpoint within the true span is weighted by this, relative to the IoU.
const WORTH_OF_THE_MIDDLE: f64 = 1.25;
/// Proposals assume one step in this many seconds, and at least a few steps.
const SECONDS_A_STEP: f64 = 55.0;
const FEWEST_PROPOSED: usize = 3;
/// Without the steps' text, the scores are less reliable.
const INVERSE_TEMPERATURE_WITHOUT_TEXTS: f32 = 0.7;
/// A span matches a true one from the first IoU on, and is proposed if a match has at least the second probability.
pub const MATCHING_OVERLAP: f64 = 0.5;
const WORTH_PROPOSING: f64 = 0.2;

#[derive(Clone, Debug, PartialEq)]
pub struct Placement {
    pub seconds: Range<f64>,
    pub confidence: f64,
}

impl Placement {
    fn of(Candidate { span, confidence, .. }: Candidate, narration: &Narration) -> Self {
        let cells = span.cells();
        Self { seconds: cells.start * narration.cell..cells.end * narration.cell, confidence: confidence.min(1.0) }
    }
}

/// Each step's span, if it is found. Its confidence is the probability that its middle lies within the true span.
pub fn place(steps: &[String], speech: &[Cue], duration: f64) -> Vec<Option<Placement>> {
    let narration = &Narration::new(speech, duration, steps.len());
    let features = SpanFeatures::new(narration, steps);
    let probabilities = features.odds(&FITTED.crf, 1.0).into_probabilities();
    let candidates_of = |step: usize| {
        let posterior: Posterior = probabilities.spans_of(step).collect();
        let candidate = |span: CellSpan| {
            let cells = span.cells();
            let middle = cells.start.midpoint(cells.end);
            // On an edge it counts half.
            let confidence =
                posterior.expected(|truth| ((middle - truth.start).min(truth.end - middle) + 0.5).clamp(0.0, 1.0));
            let nearness = posterior.expected(|truth| overlap(&cells, truth)) + WORTH_OF_THE_MIDDLE * confidence;
            // The constant keeps the search from dropping a step to improve another's span a little.
            Candidate { span, gain: 1.0 + nearness, confidence }
        };
        let evidence = Evidence::of(&features, step, probabilities.absences[step], &posterior);
        let is_found = evidence.score(&FITTED.presence) > 0.0;
        posterior.candidates().filter(|_| is_found).map(candidate).collect_vec()
    };
    let chosen = best_in_order(&(0..steps.len()).map(candidates_of).collect_vec(), narration.cells);
    chosen.into_iter().map(|candidate| Some(Placement::of(candidate?, narration))).collect()
}

/// The spans that steps are likely to have. A confidence is the probability that the span matches a step's.
pub fn propose(speech: &[Cue], duration: f64) -> Vec<Placement> {
    let count = ((duration / SECONDS_A_STEP).round() as usize).clamp(FEWEST_PROPOSED, MAX_STEPS);
    let narration = Narration::new(speech, duration, count);
    let mut odds =
        SpanFeatures::new(&narration, &vec![String::new(); count]).odds(&FITTED.crf, INVERSE_TEMPERATURE_WITHOUT_TEXTS);
    odds.absences.fill(0.0);
    let probabilities = odds.into_probabilities();

    // The probabilities are summed over the blank steps, so the number of proposals is not fixed.
    let posteriors: Vec<Posterior> = (0..count).map(|step| probabilities.spans_of(step).collect()).collect();
    let reaches = posteriors.iter().map(Posterior::reach).collect_vec();
    let candidate = |span: CellSpan| {
        let near =
            posteriors.iter().zip(&reaches).filter(|(_, reach)| reach.start < span.end && span.start < reach.end);
        let matches = |truth: &Range<f64>| f64::from(overlap(&span.cells(), truth) >= MATCHING_OVERLAP);
        let confidence: f64 = near.map(|(posterior, _)| posterior.expected(matches)).sum();
        Candidate { span, gain: confidence - WORTH_PROPOSING, confidence }
    };
    let spans: BTreeSet<CellSpan> = posteriors.iter().flat_map(Posterior::candidates).collect();
    let candidates = spans.into_iter().map(candidate).filter(|candidate| candidate.gain > 0.0).collect_vec();
    let chosen = best_in_order(&vec![&candidates[..]; MAX_STEPS.min(2 * count)], narration.cells);
    chosen.into_iter().flatten().map(|candidate| Placement::of(candidate, &narration)).collect()
}

#[cfg(test)]
mod tests {
    use hvo_core::random::Rng;

    use super::*;

    #[test]
    fn spans_keep_their_order_within_any_recording() {
        const WORDS: [&str; 8] = ["now", "stir", "stirring", "the", "onions", "鍋", "", "…"];
        for seed in 0..40 {
            let mut rng = Rng::new(seed);
            let duration = [0.01, 3.0, 200.0][rng.below(3)];
            let text = |rng: &mut Rng| (0..rng.below(90)).map(|_| WORDS[rng.below(WORDS.len())]).join(" ");
            let steps = (0..1 + rng.below(12)).map(|_| text(&mut rng)).collect_vec();
            let starts = (0..rng.below(30)).map(|_| duration * rng.unit()).sorted_by(f64::total_cmp);
            let cue = |start: f64| Cue { start, end: duration.min(start + 9.0 * rng.unit()), text: text(&mut rng) };
            let speech = starts.map(cue).collect_vec();

            let placed = place(&steps, &speech, duration);
            assert_eq!(placed.len(), steps.len());
            for spans in [placed.into_iter().flatten().collect(), propose(&speech, duration)] {
                let edges = spans.iter().flat_map(|one| [one.seconds.start, one.seconds.end]);
                assert!([0.0].into_iter().chain(edges).chain([duration + 1e-9]).is_sorted(), "seed {seed}");
                assert!(spans.iter().all(|one| !one.seconds.is_empty() && (0.0..=1.0).contains(&one.confidence)));
            }
        }
    }
}
