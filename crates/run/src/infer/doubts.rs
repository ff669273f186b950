//! The procedures whose stored order a model most disbelieves, of those that it has not trained on.

use std::collections::HashMap;

use hvo_core::ordering::Suspect;
use serde::{Deserialize, Serialize};

use super::predict::Answer;

/// A run doubts one in so many of the procedures that it judges, within these bounds. It has some quarrel with most.
const JUDGED_TO_A_DOUBT: usize = 10;
const MOST_DOUBTS: [usize; 2] = [12, 100];

#[derive(Clone, Serialize, Deserialize)]
pub struct Doubt {
    /// In the dataset's index.
    pub entry: usize,
    /// As `hvo check` weighs it.
    pub evidence: f64,
    /// The places in the stored order of the two steps that it is surest of. That which it puts first is first.
    pub pair: [usize; 2],
    pub probability: f64,
    /// The model's own order, as places in the stored one.
    pub predicted: Vec<usize>,
}

/// The strongest first. `places` has each answer's place in the index, by its key.
pub fn doubts(answers: &[Answer], places: &HashMap<&str, usize>) -> Vec<Doubt> {
    let doubt = |Answer { key, outcome, .. }: &Answer| {
        let odds = outcome.prediction.calibrated_odds()?;
        let stored = outcome.truth.order.positions();
        let suspect = Suspect::of(&odds, stored);
        let pair = suspect.worst_pair(&odds, stored);
        let ranks = outcome.truth.order.ranks();
        (suspect.evidence > 0.0).then(|| Doubt {
            entry: places[key.as_str()],
            evidence: suspect.evidence,
            pair,
            probability: odds.probability(stored[pair[0]], stored[pair[1]]),
            predicted: outcome.prediction.order.positions().iter().map(|&shown| ranks[shown]).collect(),
        })
    };
    let is_judged = |answer: &&Answer| !answer.is_seen && !answer.outcome.prediction.is_guess;
    let disagrees = |answer: &&Answer| !answer.outcome.truth.allows(&answer.outcome.prediction.order);
    let mut doubts: Vec<Doubt> = answers.iter().filter(is_judged).filter(disagrees).filter_map(doubt).collect();
    doubts.sort_by(|a, b| b.evidence.total_cmp(&a.evidence));
    let judged = answers.iter().filter(is_judged).count();
    doubts.truncate((judged / JUDGED_TO_A_DOUBT).clamp(MOST_DOUBTS[0], MOST_DOUBTS[1]));
    doubts
}
