//! Decodes pairwise probabilities into a full order (the pairwise paper, section 3.4).

use serde::{Deserialize, Serialize};

use super::{Order, OrderScore, Prediction, ScoredOrder};

/// This is the paper's beam width.
pub const PAIR_BEAM: usize = 128;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum PairSearch {
    /// The search is exact for short procedures, and uses the beam for long ones.
    Exact,
    Beam,
}

/// For every two steps, the log-odds that the one comes before the other.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PairOdds {
    steps: usize,
    /// `[steps, steps]`, antisymmetric.
    log_odds: Vec<f64>,
}

pub(super) fn sigmoid(log_odds: f64) -> f64 {
    1.0 / (1.0 + (-log_odds).min(700.0).exp())
}

impl PairOdds {
    /// Every `(a, b)` with `a < b`.
    pub fn pairs(steps: usize) -> impl Iterator<Item = (usize, usize)> {
        (0..steps).flat_map(move |a| (a + 1..steps).map(move |b| (a, b)))
    }

    /// Every `(a, b)` with `a != b`.
    pub fn ordered_pairs(steps: usize) -> impl Iterator<Item = (usize, usize)> {
        (0..steps).flat_map(move |a| (0..steps).filter(move |&b| b != a).map(move |b| (a, b)))
    }

    /// Takes one value from `judged` for each of [`Self::pairs`]: the log-odds that `a` comes before `b`.
    pub fn new(steps: usize, judged: impl IntoIterator<Item = f64>) -> Self {
        let mut log_odds = vec![0.0; steps * steps];
        for ((a, b), odds) in Self::pairs(steps).zip(judged) {
            log_odds[a * steps + b] = odds;
            log_odds[b * steps + a] = -odds;
        }
        Self { steps, log_odds }
    }

    /// The odds of a model that says nothing of which step comes before which.
    pub fn even(steps: usize) -> Self {
        Self::new(steps, [])
    }

    pub(super) fn steps(&self) -> usize {
        self.steps
    }

    pub fn log_odds(&self, first: usize, second: usize) -> f64 {
        self.log_odds[first * self.steps + second]
    }

    /// Renumbers the steps as [`Order::renumbered`] does.
    pub(super) fn renumbered(&self, numbers: &Order) -> Self {
        let earlier = numbers.ranks();
        Self::new(self.steps, Self::pairs(self.steps).map(|(a, b)| self.log_odds(earlier[a], earlier[b])))
    }

    pub(super) fn map(&self, change: impl Fn(f64) -> f64) -> Self {
        Self::new(self.steps, Self::pairs(self.steps).map(|(a, b)| change(self.log_odds(a, b))))
    }

    pub fn probability(&self, first: usize, second: usize) -> f64 {
        sigmoid(self.log_odds(first, second))
    }

    pub(super) fn log_probability(&self, first: usize, second: usize) -> f64 {
        let odds = self.log_odds(first, second);
        odds.min(0.0) - (-odds.abs()).exp().ln_1p()
    }

    /// B-TSort's topological sort. Each pair is an edge, whatever its probability, and the order is the reverse
    /// postorder of a depth-first search by shown position. That drops the edges that close a cycle.
    pub fn topological(&self) -> ScoredOrder {
        let mut is_met = vec![false; self.steps];
        let mut left = Vec::new();
        while let Some(root) = is_met.iter().position(|is_met| !is_met) {
            let mut path = vec![root];
            while let Some(&step) = path.last() {
                is_met[step] = true;
                match (0..self.steps).find(|&next| !is_met[next] && self.log_odds(step, next) > 0.0) {
                    Some(next) => path.push(next),
                    None => left.extend(path.pop()),
                }
            }
        }
        let order = Order::new(left.into_iter().rev().collect()).expect("each step is left once");
        OrderScore::of_independent(self).of(order)
    }

    /// The mean of several models' probabilities for the same steps.
    pub fn average(models: &[&Self]) -> Self {
        // The two directions are summed separately, since 1 - p loses all its digits where the models are sure.
        let chance = |a, b| models.iter().map(|odds| odds.probability(a, b)).sum::<f64>();
        let steps = models.first().map_or(0, |odds| odds.steps);
        Self::new(steps, Self::pairs(steps).map(|(a, b)| chance(a, b).ln() - chance(b, a).ln()))
    }

    /// Runs both searches where both apply, to tell whether the beam would miss the best order.
    pub fn search(self, search: PairSearch, width: usize) -> Prediction {
        let score = OrderScore::of_independent(&self);
        let mut runners_up = score.beam(width);
        let exact = score.exact();
        let beam_missed = exact.as_ref().map(|exact| exact.score > runners_up[0].score + 1e-9);
        let best = exact.filter(|_| search == PairSearch::Exact).unwrap_or_else(|| runners_up[0].clone());
        runners_up.retain(|other| other.order != best.order);
        Prediction { runners_up, pairs: Some(self), beam_missed, ..best.into() }
    }

    /// Searches as exactly as possible, without reporting whether the paper's beam would miss.
    pub fn best(self, width: usize) -> Prediction {
        Prediction { beam_missed: None, ..self.search(PairSearch::Exact, width) }
    }
}
