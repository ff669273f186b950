//! Beam search over orders, for any model that can score the next step.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use super::{Order, PairOdds, Prediction};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ScoredOrder {
    pub order: Order,
    /// The summed log-probabilities that the search maximized.
    pub score: f64,
}

/// A partial hypothesis for one procedure of the batch.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Prefix {
    pub procedure: usize,
    pub placed: Vec<usize>,
}

/// `[prefixes, steps]` scores for the next step. Those of steps already placed are ignored.
pub type NextScores = Vec<Vec<f64>>;

/// A decoder over a batch of encoded procedures, which gives the log-probability of each step coming next.
pub type NextSteps<'a> = Box<dyn Fn(&[Prefix]) -> NextScores + 'a>;

/// The best prefixes of one procedure, all of the same length.
struct Beam {
    steps: usize,
    prefixes: Vec<Prefix>,
    scores: Vec<f64>,
}

impl Beam {
    fn new(procedure: usize, steps: usize) -> Self {
        Self { steps, prefixes: vec![Prefix { procedure, placed: Vec::new() }], scores: vec![0.0] }
    }

    fn unplaced(&self) -> usize {
        self.steps - self.prefixes[0].placed.len()
    }

    /// Places one more step. Ties go to the earlier shown position.
    fn advance(&mut self, gains: &[Vec<f64>], width: usize) {
        let mut candidates: Vec<(f64, &Prefix, usize)> = Vec::new();
        for ((prefix, score), gains) in self.prefixes.iter().zip(&self.scores).zip(gains) {
            let unplaced = (0..self.steps).filter(|step| !prefix.placed.contains(step));
            candidates.extend(unplaced.map(|step| (score + gains[step], prefix, step)));
        }
        candidates.sort_by(|a, b| b.0.total_cmp(&a.0));
        candidates.truncate(width.max(1));
        let extended = |(score, prefix, step): (f64, &Prefix, usize)| {
            (Prefix { procedure: prefix.procedure, placed: [&prefix.placed[..], &[step]].concat() }, score)
        };
        (self.prefixes, self.scores) = candidates.into_iter().map(extended).unzip();
    }

    fn finish(mut self) -> Vec<ScoredOrder> {
        if self.unplaced() == 1 {
            self.advance(&vec![vec![0.0; self.steps]; self.prefixes.len()], self.prefixes.len());
        }
        let order_of = |prefix: Prefix| Order::new(prefix.placed).expect("each step is placed once");
        self.prefixes
            .into_iter()
            .zip(self.scores)
            .map(|(all, score)| ScoredOrder { order: order_of(all), score })
            .collect()
    }
}

/// Returns the final beam of each procedure, best first. `lengths` has each procedure's number of steps.
///
/// All beams advance together. In each round, `score_next` is called once for all their prefixes, and returns what each
/// next step adds to the score. The last step is forced.
pub fn beam_search(
    lengths: &[usize],
    width: usize,
    score_next: impl FnMut(&[Prefix]) -> NextScores,
) -> Vec<Vec<ScoredOrder>> {
    search_until(1, lengths, width, score_next)
}

/// Searches until each procedure has only `forced` steps left, which is 0 or 1.
pub(super) fn search_until(
    forced: usize,
    lengths: &[usize],
    width: usize,
    mut score_next: impl FnMut(&[Prefix]) -> NextScores,
) -> Vec<Vec<ScoredOrder>> {
    let mut beams: Vec<Beam> = lengths.iter().enumerate().map(|(number, &steps)| Beam::new(number, steps)).collect();
    loop {
        let open: Vec<&mut Beam> = beams.iter_mut().filter(|beam| beam.unplaced() > forced).collect();
        if open.is_empty() {
            return beams.into_iter().map(Beam::finish).collect();
        }
        let prefixes: Vec<Prefix> = open.iter().flat_map(|beam| beam.prefixes.clone()).collect();
        let mut gains = score_next(&prefixes).into_iter();
        for beam in open {
            let own: NextScores = gains.by_ref().take(beam.prefixes.len()).collect();
            beam.advance(&own, width);
        }
    }
}

/// [`beam_search`] for a model whose `score_next` is the log-probability of each step coming next. The odds of a pair
/// are those between its two steps at the moment when the best order takes the first of them.
pub fn pointer_search(
    lengths: &[usize],
    width: usize,
    score_next: impl Fn(&[Prefix]) -> NextScores,
) -> Vec<Prediction> {
    let mut log = ScoreLog::default();
    let beams = beam_search(lengths, width, |prefixes| log.note(prefixes, score_next(prefixes)));
    log.predictions(beams, |log_probability| log_probability)
}

/// SVO's search, which sums probabilities instead of their logarithms, and scores the last step too. An order's score
/// is the logarithm of their mean.
pub fn summing_search(lengths: &[usize], width: usize, chances: impl Fn(&[Prefix]) -> NextScores) -> Vec<Prediction> {
    let mut log = ScoreLog::default();
    let mut beams = search_until(0, lengths, width, |prefixes| log.note(prefixes, chances(prefixes)));
    let logarithm = |chance: f64| chance.max(f64::MIN_POSITIVE).ln();
    for ScoredOrder { order, score } in beams.iter_mut().flatten() {
        *score = logarithm(*score / order.positions().len() as f64);
    }
    log.predictions(beams, logarithm)
}

/// Records the model's scores after each prefix, from which the odds of pairs are derived.
#[derive(Default)]
struct ScoreLog(HashMap<Prefix, Vec<f64>>);

impl ScoreLog {
    fn note(&mut self, prefixes: &[Prefix], scores: NextScores) -> NextScores {
        self.0.extend(prefixes.iter().cloned().zip(scores.iter().cloned()));
        scores
    }

    fn predictions(&self, beams: Vec<Vec<ScoredOrder>>, log_probability: impl Fn(f64) -> f64) -> Vec<Prediction> {
        let prediction = |(procedure, mut beam): (usize, Vec<ScoredOrder>)| {
            let best = beam.remove(0);
            let ranks = best.order.ranks();
            let log_odds = |(a, b): (usize, usize)| {
                let placed = best.order.positions()[..ranks[a].min(ranks[b])].to_vec();
                let scores = &self.0[&Prefix { procedure, placed }];
                log_probability(scores[a]) - log_probability(scores[b])
            };
            let implied_pairs = Some(PairOdds::new(ranks.len(), PairOdds::pairs(ranks.len()).map(log_odds)));
            Prediction { runners_up: beam, implied_pairs, ..best.into() }
        };
        beams.into_iter().enumerate().map(prediction).collect()
    }
}
