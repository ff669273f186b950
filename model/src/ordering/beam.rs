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
    let is_forced = |prefixes: &[Vec<usize>]| prefixes[0].len() + 1 == steps;
    search(
        steps,
        width,
        |prefixes| if is_forced(prefixes) { vec![0.0; prefixes.len() * steps] } else { score_next(prefixes) },
    )
}

/// The same, for a model that scores the last step too.
fn search(steps: usize, width: usize, mut score_next: impl FnMut(&[Vec<usize>]) -> Vec<f64>) -> Vec<Scored> {
    let (mut prefixes, mut scores) = (vec![Vec::new()], vec![0.0]);
    for _ in 0..steps {
        let gains = score_next(&prefixes);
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
    let mut choices = Choices::default();
    let beam = beam_search(steps, width, |prefixes| choices.note(prefixes, score_next(prefixes)));
    choices.prediction(beam, |a, b| a - b)
}

/// SVO's search, which adds up the chances themselves, each from 0 to 1. An order's score is the logarithm of their mean.
pub fn summing_search(steps: usize, width: usize, chances: impl Fn(&[Vec<usize>]) -> Vec<f64>) -> Prediction {
    let mut choices = Choices::default();
    let mut beam = search(steps, width, |prefixes| choices.note(prefixes, chances(prefixes)));
    let logarithm = |chance: f64| chance.max(f64::MIN_POSITIVE).ln();
    beam.iter_mut().for_each(|order| order.score = logarithm(order.score / steps as f64));
    choices.prediction(beam, |a, b| logarithm(a) - logarithm(b))
}

/// What a model gave each step after each prefix that it was asked about.
#[derive(Default)]
struct Choices(HashMap<Vec<usize>, Vec<f64>>);

impl Choices {
    fn note(&mut self, prefixes: &[Vec<usize>], scores: Vec<f64>) -> Vec<f64> {
        self.0.extend(prefixes.iter().cloned().zip(scores.chunks(scores.len() / prefixes.len()).map(<[f64]>::to_vec)));
        scores
    }

    fn prediction(&self, mut beam: Vec<Scored>, log_odds: impl Fn(f64, f64) -> f64) -> Prediction {
        let best = beam.remove(0);
        let ranks = best.order.ranks();
        let of_pair = |(a, b): (usize, usize)| {
            let choice = &self.0[&best.order.positions()[..ranks[a].min(ranks[b])]];
            log_odds(choice[a], choice[b])
        };
        let implied_pairs = Some(PairOdds::new(ranks.len(), PairOdds::pairs(ranks.len()).map(of_pair)));
        Prediction { runners_up: beam, implied_pairs, ..best.into() }
    }
}
