//! Beam search over orders, for any model that can score the next step.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use super::{Order, PairOdds, Prediction};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Scored {
    pub order: Order,
    /// The summed log-probabilities that the search maximized.
    pub score: f64,
}

/// The orders of `steps` steps that a beam of `width` ends with, the best first. There is at least one.
///
/// `score_next` is given prefixes of equal length and returns, row by row as `[prefixes, steps]`, what appending each
/// step adds to a prefix's score. Its values for steps already placed are ignored, and the last step is forced.
/// Ties go to the earlier shown position.
pub fn beam_search(steps: usize, width: usize, mut score_next: impl FnMut(&[Vec<usize>]) -> Vec<f64>) -> Vec<Scored> {
    let (mut prefixes, mut scores) = (vec![Vec::new()], vec![0.0]);
    for placed in 0..steps {
        let gains = if placed + 1 < steps { score_next(&prefixes) } else { vec![0.0; prefixes.len() * steps] };
        let mut candidates: Vec<(f64, usize, usize)> = Vec::new();
        for (beam, prefix) in prefixes.iter().enumerate() {
            let unplaced = (0..steps).filter(|step| !prefix.contains(step));
            candidates.extend(unplaced.map(|step| (scores[beam] + gains[beam * steps + step], beam, step)));
        }
        candidates.sort_by(|a, b| b.0.total_cmp(&a.0));
        candidates.truncate(width.max(1));
        (prefixes, scores) =
            candidates.into_iter().map(|(score, beam, step)| ([&prefixes[beam][..], &[step]].concat(), score)).unzip();
    }
    let scored = |(order, score)| Scored { order: Order::new(order).expect("each step is placed once"), score };
    prefixes.into_iter().zip(scores).map(scored).collect()
}

/// [`beam_search`] for a model whose `score_next` is the log-probability of each step coming next. The odds of a pair
/// are those between its two steps at the moment when the best order takes the first of them.
pub fn pointer_search(steps: usize, width: usize, score_next: impl Fn(&[Vec<usize>]) -> Vec<f64>) -> Prediction {
    pointer_search_by(std::convert::identity, steps, width, score_next)
}

/// The same, for a beam that adds up some `gain` of each log-probability. The scores given are still their plain sums.
pub fn pointer_search_by(
    gain: fn(f64) -> f64,
    steps: usize,
    width: usize,
    score_next: impl Fn(&[Vec<usize>]) -> Vec<f64>,
) -> Prediction {
    let mut choices = HashMap::new();
    let mut runners_up = beam_search(steps, width, |prefixes| {
        let scores = score_next(prefixes);
        choices.extend(prefixes.iter().cloned().zip(scores.chunks(steps).map(<[f64]>::to_vec)));
        scores.into_iter().map(gain).collect()
    });
    for Scored { order, score } in &mut runners_up {
        let chosen = order.positions();
        *score = (0..steps - 1).fold(0.0, |sum, placed| sum + choices[&chosen[..placed]][chosen[placed]]);
    }
    let best = runners_up.remove(0);
    let ranks = best.order.ranks();
    let log_odds = |(a, b): (usize, usize)| {
        let choice = &choices[&best.order.positions()[..ranks[a].min(ranks[b])]];
        choice[a] - choice[b]
    };
    let implied_pairs = Some(PairOdds::new(steps, PairOdds::pairs(steps).map(log_odds)));
    Prediction { runners_up, implied_pairs, ..best.into() }
}
