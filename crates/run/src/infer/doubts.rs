//! Finds likely label errors: the held-out procedures whose stored order a model disagrees with most.

use std::collections::HashMap;

use hvo_core::ordering::Evidence;
use serde::{Deserialize, Serialize};

use super::predict::ScoredProcedure;

/// One in this many procedures is listed, within these bounds, because a model disagrees a little with most.
const JUDGED_TO_A_DOUBT: usize = 10;
const MOST_DOUBTS: [usize; 2] = [12, 100];

#[derive(Clone, Serialize, Deserialize)]
pub struct Doubt {
    /// This is the procedure's index in the dataset.
    pub entry: usize,
    /// This is what the best move of one step would gain, as in `hvo check`.
    pub evidence: f64,
    /// These are the stored positions of the most strongly disputed pair, in the model's order.
    pub pair: [usize; 2],
    pub probability: f64,
    /// This is the model's order, as stored positions.
    pub predicted: Vec<usize>,
}

/// Returns the strongest doubts first. `places` maps each procedure's key to its index in the dataset.
pub fn doubts(answers: &[ScoredProcedure], places: &HashMap<&str, usize>) -> Vec<Doubt> {
    let doubt = |ScoredProcedure { key, outcome, .. }: &ScoredProcedure| {
        let odds = outcome.prediction.calibrated_odds()?;
        let stored = outcome.truth.order.positions();
        let suspect = Evidence::BestMove.suspect(&outcome.prediction, &outcome.truth.order)?;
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
    let is_judged = |answer: &&ScoredProcedure| !answer.is_seen && !answer.outcome.prediction.is_guess;
    let disagrees = |answer: &&ScoredProcedure| !answer.outcome.truth.allows(&answer.outcome.prediction.order);
    let mut doubts: Vec<Doubt> = answers.iter().filter(is_judged).filter(disagrees).filter_map(doubt).collect();
    doubts.sort_by(|a, b| b.evidence.total_cmp(&a.evidence));
    let judged = answers.iter().filter(is_judged).count();
    doubts.truncate((judged / JUDGED_TO_A_DOUBT).clamp(MOST_DOUBTS[0], MOST_DOUBTS[1]));
    doubts
}
