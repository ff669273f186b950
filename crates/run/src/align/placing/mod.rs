//! Steps into a narration, from words alone.

mod choice;
mod evidence;
#[cfg(test)]
mod fit;
mod lattice;
mod mentions;
mod narration;

use std::collections::BTreeSet;
use std::ops::Range;

use hvo_core::procedure::{Cue, MAX_STEPS};
use itertools::Itertools;

pub use self::choice::overlap;
use self::choice::{Belief, Candidate, best_in_order};
use self::evidence::{Evidence, FITTED};
use self::lattice::Span;
use self::narration::Narration;
pub use self::narration::pauses;

/// Of a middle that lies within the true span, beside the overlap with it.
const WORTH_OF_THE_MIDDLE: f64 = 1.25;
/// Steps are proposed as if there were one for each so many seconds, and at least a few.
const SECONDS_A_STEP: f64 = 55.0;
const FEWEST_PROPOSED: usize = 3;
/// Without their texts, the evidence for steps is less to be trusted.
const BOLDNESS_WITHOUT_TEXTS: f32 = 0.7;
/// A span is a step if it overlaps a true one by so much. It is proposed if that is at least so likely.
pub const MATCHING_OVERLAP: f64 = 0.5;
const WORTH_PROPOSING: f64 = 0.2;

#[derive(Clone, Debug, PartialEq)]
pub struct Placed {
    pub seconds: Range<f64>,
    pub confidence: f64,
}

impl Placed {
    fn of(Candidate { span, confidence, .. }: Candidate, narration: &Narration) -> Self {
        let cells = span.cells();
        Self { seconds: cells.start * narration.cell..cells.end * narration.cell, confidence: confidence.min(1.0) }
    }
}

/// Each step's span, if it is found. Its confidence is the probability that its middle lies within the true span.
pub fn place(steps: &[String], speech: &[Cue], duration: f64) -> Vec<Option<Placed>> {
    let narration = &Narration::new(speech, duration, steps.len());
    let evidence = Evidence::new(narration, steps);
    if evidence.are_unheard() {
        return vec![None; steps.len()];
    }
    let probabilities = evidence.odds(&FITTED, 1.0).into_probabilities();
    let candidates_of = |step: usize| {
        let belief: Belief = probabilities.spans_of(step).collect();
        let candidate = |span: Span| {
            let cells = span.cells();
            let middle = cells.start.midpoint(cells.end);
            // On an edge it counts half.
            let confidence =
                belief.expected(|truth| ((middle - truth.start).min(truth.end - middle) + 0.5).clamp(0.0, 1.0));
            let nearness = belief.expected(|truth| overlap(&cells, truth)) + WORTH_OF_THE_MIDDLE * confidence;
            // No step that is there is given up to make another's span a little better.
            Candidate { span, gain: 1.0 + nearness, confidence }
        };
        let is_there = probabilities.absences[step] < 0.5;
        belief.candidates().filter(|_| is_there).map(candidate).collect_vec()
    };
    let chosen = best_in_order(&(0..steps.len()).map(candidates_of).collect_vec(), narration.cells);
    chosen.into_iter().map(|candidate| Some(Placed::of(candidate?, narration))).collect()
}

/// The spans that steps are likely to have. A confidence is the probability that the span matches a step's.
pub fn propose(speech: &[Cue], duration: f64) -> Vec<Placed> {
    let count = ((duration / SECONDS_A_STEP).round() as usize).clamp(FEWEST_PROPOSED, MAX_STEPS);
    let narration = Narration::new(speech, duration, count);
    let mut odds = Evidence::new(&narration, &vec![String::new(); count]).odds(&FITTED, BOLDNESS_WITHOUT_TEXTS);
    odds.absences.fill(0.0);
    let probabilities = odds.into_probabilities();

    // Which of the blank steps has a span is of no account, so the number that is proposed is free.
    let beliefs: Vec<Belief> = (0..count).map(|step| probabilities.spans_of(step).collect()).collect();
    let reaches = beliefs.iter().map(Belief::reach).collect_vec();
    let candidate = |span: Span| {
        let near = beliefs.iter().zip(&reaches).filter(|(_, reach)| reach.start < span.end && span.start < reach.end);
        let matches = |truth: &Range<f64>| f64::from(overlap(&span.cells(), truth) >= MATCHING_OVERLAP);
        let confidence: f64 = near.map(|(belief, _)| belief.expected(matches)).sum();
        Candidate { span, gain: confidence - WORTH_PROPOSING, confidence }
    };
    let spans: BTreeSet<Span> = beliefs.iter().flat_map(Belief::candidates).collect();
    let candidates = spans.into_iter().map(candidate).filter(|candidate| candidate.gain > 0.0).collect_vec();
    let chosen = best_in_order(&vec![&candidates[..]; MAX_STEPS.min(2 * count)], narration.cells);
    chosen.into_iter().flatten().map(|candidate| Placed::of(candidate, &narration)).collect()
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
