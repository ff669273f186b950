//! One score for every order of a procedure's steps, and the searches for the best order under it.

use serde::{Deserialize, Serialize};

use super::beam::search_until;
use super::moves::Moves;
use super::{Order, PairOdds, Prediction, Prefix, ScoredOrder};

/// The exact search keeps scores for each subset of steps; past this many, only the beam is offered.
pub const EXACT_SEARCH_LIMIT: usize = 16;

/// A step's shown position. `None` stands for the start or the end of the procedure.
pub type Neighbour = Option<usize>;

/// An order's log-probability, up to a constant. It has a term for each step that comes *before* another, and a term
/// for each step that comes *next* after another.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct OrderScore {
    steps: usize,
    /// `[steps, steps]`, with 0 on the diagonal.
    before: Vec<f64>,
    /// `[steps + 1, steps + 1]`. The last row is the start, and the last column is the end.
    next: Vec<f64>,
}

impl OrderScore {
    /// A step is in many pairs, which mostly repeat the same evidence. So the pairs weigh `2 / steps` each, and about
    /// as much together as the terms of `next`.
    pub fn new(before: &PairOdds, next: impl Fn(Neighbour, Neighbour) -> f64) -> Self {
        let weight = 2.0 / before.steps() as f64;
        Self::from_fn(before.steps(), |a, b| weight * before.log_probability(a, b), next)
    }

    /// The pairwise paper's score, which takes the pairs as independent.
    pub(super) fn of_independent(pairs: &PairOdds) -> Self {
        Self::from_fn(pairs.steps(), |a, b| pairs.log_probability(a, b), |_, _| 0.0)
    }

    /// The mean of several models' scores for the same steps.
    pub fn mean(scores: &[Self]) -> Self {
        let mean = |term: &dyn Fn(&Self) -> f64| scores.iter().map(term).sum::<f64>() / scores.len() as f64;
        let steps = scores.first().map_or(0, |score| score.steps);
        Self::from_fn(steps, |a, b| mean(&|score| score.before(a, b)), |a, b| mean(&|score| score.next(a, b)))
    }

    fn from_fn(steps: usize, before: impl Fn(usize, usize) -> f64, next: impl Fn(Neighbour, Neighbour) -> f64) -> Self {
        let mut score = Self { steps, before: Vec::new(), next: Vec::new() };
        for a in 0..steps {
            score.before.extend((0..steps).map(|b| if a == b { 0.0 } else { before(a, b) }));
        }
        let neighbours = || (0..steps).map(Some).chain([None]);
        for a in neighbours() {
            score.next.extend(neighbours().map(|b| if a == b { 0.0 } else { next(a, b) }));
        }
        score
    }

    pub(super) fn before(&self, first: usize, second: usize) -> f64 {
        self.before[first * self.steps + second]
    }

    pub(super) fn next(&self, first: Neighbour, second: Neighbour) -> f64 {
        self.next[first.unwrap_or(self.steps) * (self.steps + 1) + second.unwrap_or(self.steps)]
    }

    /// Renumbers the steps as [`Order::renumbered`] does.
    pub(super) fn renumbered(&self, numbers: &Order) -> Self {
        let earlier = numbers.ranks();
        let neighbour = |step: Neighbour| step.map(|step| earlier[step]);
        let next = |a, b| self.next(neighbour(a), neighbour(b));
        Self::from_fn(self.steps, |a, b| self.before(earlier[a], earlier[b]), next)
    }

    pub(super) fn of(&self, order: Order) -> ScoredOrder {
        let at = order.positions();
        let before: f64 = PairOdds::pairs(self.steps).map(|(a, b)| self.before(at[a], at[b])).sum();
        let next: f64 = order.neighbours().map(|(a, b)| self.next(a, b)).sum();
        ScoredOrder { order, score: before + next }
    }

    /// Finds the best order, and the others of a beam of `width`. A pair's log-odds are what the score loses if that
    /// pair is reversed.
    pub fn search(self, width: usize) -> Prediction {
        let mut runners_up = self.beam(width);
        let best = self.exact().unwrap_or_else(|| self.improved(runners_up[0].order.clone()));
        runners_up.retain(|other| other.order != best.order);
        let pairs = Some(self.margins(&best, &runners_up));
        Prediction { runners_up, pairs, order_score: Some(self), ..best.into() }
    }

    /// Placing a step decides its pairs with all unplaced steps, so they are scored at once.
    pub(super) fn beam(&self, width: usize) -> Vec<ScoredOrder> {
        let before_all: Vec<f64> = (0..self.steps).map(|a| (0..self.steps).map(|b| self.before(a, b)).sum()).collect();
        let gain = |placed: &[usize], step: usize| {
            let next = self.next(placed.last().copied(), Some(step));
            if placed.len() + 1 == self.steps {
                return next + self.next(Some(step), None);
            }
            next + (before_all[step] - placed.iter().map(|&other| self.before(step, other)).sum::<f64>())
        };
        let gains = |prefix: &Prefix| (0..self.steps).map(|step| gain(&prefix.placed, step)).collect();
        search_until(0, &[self.steps], width, |prefixes| prefixes.iter().map(gains).collect()).remove(0)
    }

    /// Finds the best order by dynamic programming over subsets, as Held and Karp do.
    pub(super) fn exact(&self) -> Option<ScoredOrder> {
        let steps = Some(self.steps).filter(|&steps| steps <= EXACT_SEARCH_LIMIT)?;
        // `[sets, steps]`: the best score of an order that ends the procedure with that set, and starts with that step.
        let mut best = vec![0.0; steps << steps];
        // Returns the best step of `set` to follow `last`, with the score from there on. Ties go to the earlier one.
        let continuation = |best: &[f64], last: Neighbour, set: usize| {
            let tried = members(set).map(|step| (Some(step), self.next(last, Some(step)) + best[set * steps + step]));
            tried
                .reduce(|kept, other| if other.1 > kept.1 { other } else { kept })
                .unwrap_or((None, self.next(last, None)))
        };
        for set in 1..1 << steps {
            for first in members(set) {
                let (_, rest) = continuation(&best, Some(first), set ^ 1 << first);
                best[set * steps + first] = rest + members(set).map(|other| self.before(first, other)).sum::<f64>();
            }
        }
        let mut unplaced = (1 << steps) - 1;
        let (_, score) = continuation(&best, None, unplaced);
        let mut positions = Vec::new();
        while let (Some(step), _) = continuation(&best, positions.last().copied(), unplaced) {
            positions.push(step);
            unplaced ^= 1 << step;
        }
        Some(ScoredOrder { order: Order::new(positions)?, score })
    }

    /// Makes the best move until none gains. A beam that starts at the wrong step finds long runs in the wrong order.
    fn improved(&self, mut order: Order) -> ScoredOrder {
        /// Smaller gains are rounding, and could go in a circle.
        const LEAST_GAIN: f64 = 1e-6;
        loop {
            let moves = Moves::new(self, order.positions());
            let gains = moves.all().map(|one| (one, moves.gain(one))).filter(|&(_, gain)| gain > LEAST_GAIN);
            let Some((best, _)) = gains.max_by(|a, b| a.1.total_cmp(&b.1)) else { return self.of(order) };
            order = best.apply(&order);
        }
    }

    /// The max-marginal of each pair, among the `others` and all orders that are one move from the `best`.
    fn margins(&self, best: &ScoredOrder, others: &[ScoredOrder]) -> PairOdds {
        let gains = Moves::new(self, best.order.positions()).best_gains_by_pair();
        let ranks = best.order.ranks();
        let others: Vec<_> = others.iter().map(|other| (other.order.ranks(), other.score - best.score)).collect();
        let margin = |first: usize, second: usize| {
            let reversing = others.iter().filter(|(ranks, _)| ranks[second] < ranks[first]);
            -reversing.map(|(_, gain)| *gain).fold(gains[ranks[first]][ranks[second]], f64::max).min(0.0)
        };
        let log_odds = |(a, b): (usize, usize)| if ranks[a] < ranks[b] { margin(a, b) } else { -margin(b, a) };
        PairOdds::new(self.steps, PairOdds::pairs(self.steps).map(log_odds))
    }
}

/// Yields the indices of the bits that are set, the lowest first.
fn members(mut set: usize) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lowest = (set != 0).then(|| set.trailing_zeros() as usize)?;
        set ^= 1 << lowest;
        Some(lowest)
    })
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;
    use crate::ordering::Shuffle;
    use crate::ordering::tests::all_orders;
    use crate::random::Rng;

    pub fn random_score(steps: usize, rng: &mut Rng) -> OrderScore {
        let before = PairOdds::new(steps, std::iter::repeat_with(|| 3.0 * rng.normal()));
        let next: Vec<f64> = (0..(steps + 1) * (steps + 1)).map(|_| rng.normal()).collect();
        OrderScore::new(&before, |a, b| next[a.unwrap_or(steps) * (steps + 1) + b.unwrap_or(steps)])
    }

    #[test]
    fn the_searches_and_the_odds_of_pairs_agree_with_brute_force() {
        let mut rng = Rng::new(7);
        for _ in 0..100 {
            let steps = 1 + rng.below(5);
            let score = random_score(steps, &mut rng);
            let mut all: Vec<_> = all_orders(steps).into_iter().map(|one| score.of(Order::new(one).unwrap())).collect();
            all.sort_by(|a, b| b.score.total_cmp(&a.score));
            let found = score.search(120);
            assert!(found.order == all[0].order && (found.score - all[0].score).abs() < 1e-9);
            assert!(found.runners_up.iter().map(|one| &one.order).eq(all[1..].iter().map(|one| &one.order)));
            for (a, b) in PairOdds::ordered_pairs(steps) {
                let best_with = |a, b| all.iter().find(|one| one.order.among(&[a, b]).positions() == [0, 1]).unwrap();
                let margin = best_with(a, b).score - best_with(b, a).score;
                assert!((found.odds().unwrap().log_odds(a, b) - margin).abs() < 1e-9);
            }
        }
    }

    #[test]
    fn a_chain_of_200_steps_is_found_though_nothing_marks_its_start() {
        let truth = Shuffle::random(200, &mut Rng::new(1)).inverse();
        let ranks = truth.ranks();
        let follows = |a: Neighbour, b: Neighbour| a.zip(b).is_some_and(|(a, b)| ranks[a] + 1 == ranks[b]);
        let score = OrderScore::new(&PairOdds::even(200), |a, b| f64::from(follows(a, b)));
        assert_ne!(score.beam(4)[0].order, truth);
        assert_eq!(score.search(4).order, truth);
    }

    #[test]
    fn a_score_without_a_direction_leaves_every_pair_even() {
        let distance = |a: Neighbour, b: Neighbour| a.zip(b).map_or(0.0, |(a, b)| a.abs_diff(b) as f64);
        let found = OrderScore::new(&PairOdds::even(20), |a, b| -distance(a, b)).search(1);
        assert!(found.order.positions().array_windows().all(|[a, b]| a.abs_diff(*b) == 1));
        assert_eq!(found.confidence(), [0.5; 19]);
    }
}
