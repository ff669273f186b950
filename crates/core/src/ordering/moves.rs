//! The orders that are one move from a given one, and what each would gain in score.

use std::ops::Range;

use super::{Neighbour, Order, OrderScore, PairOdds};

/// A change to the steps at the indices `start..end` of an order.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Move {
    start: usize,
    /// The runs before and from this index change places. `None` reverses the steps instead.
    cut: Option<usize>,
    end: usize,
}

impl Move {
    /// Takes the step at one index to another.
    pub fn of_step(from: usize, to: usize) -> Self {
        Self { start: from.min(to), cut: Some(if from < to { from + 1 } else { from }), end: from.max(to) + 1 }
    }

    pub fn apply(self, order: &Order) -> Order {
        let mut positions = order.positions().to_vec();
        let moved = &mut positions[self.start..self.end];
        match self.cut {
            Some(cut) => moved.rotate_left(cut - self.start),
            None => moved.reverse(),
        }
        Order::new(positions).expect("a move keeps each step")
    }
}

/// Holds prefix sums over an order, with which any move's gain takes constant time.
pub struct Moves<'a> {
    score: &'a OrderScore,
    order: &'a [usize],
    /// `[i][j]` sums the gain from reversing each pair whose first index is under `i`, and whose second is under `j`.
    pairs: Vec<Vec<f64>>,
    /// `[i]` sums the gain from reversing each two neighbours up to the index `i`.
    neighbours: Vec<f64>,
}

impl<'a> Moves<'a> {
    pub fn new(score: &'a OrderScore, order: &'a [usize]) -> Self {
        let mut pairs = vec![vec![0.0; order.len() + 1]; order.len() + 1];
        for (i, &a) in order.iter().enumerate() {
            for (j, &b) in order.iter().enumerate() {
                let own = if i < j { score.before(b, a) - score.before(a, b) } else { 0.0 };
                pairs[i + 1][j + 1] = own + pairs[i + 1][j] + pairs[i][j + 1] - pairs[i][j];
            }
        }
        let mut neighbours = vec![0.0];
        for (i, &[a, b]) in order.array_windows().enumerate() {
            neighbours.push(neighbours[i] + score.next(Some(b), Some(a)) - score.next(Some(a), Some(b)));
        }
        Self { score, order, pairs, neighbours }
    }

    pub fn all(&self) -> impl Iterator<Item = Move> {
        PairOdds::pairs(self.order.len()).flat_map(|(start, last)| {
            let cuts = (start + 1..=last).map(Some).chain([None]);
            cuts.map(move |cut| Move { start, cut, end: last + 1 })
        })
    }

    pub fn gain(&self, Move { start, cut, end }: Move) -> f64 {
        let at = |index: usize| -> Neighbour { self.order.get(index).copied() };
        let next = |first, second| self.score.next(first, second);
        let [left, first, last, right] = [start.checked_sub(1).and_then(at), at(start), at(end - 1), at(end)];
        let old_ends = next(left, first) + next(last, right);
        let Some(cut) = cut else {
            let within = self.reversing(start..end, start..end) + self.neighbours[end - 1] - self.neighbours[start];
            return within + next(left, last) + next(first, right) - old_ends;
        };
        let new = next(left, at(cut)) + next(last, first) + next(at(cut - 1), right);
        self.reversing(start..cut, cut..end) + new - old_ends - next(at(cut - 1), at(cut))
    }

    /// The gain in the terms of *before*, from reversing each pair that has an index in each range.
    fn reversing(&self, firsts: Range<usize>, seconds: Range<usize>) -> f64 {
        let up_to = |end: usize| self.pairs[end][seconds.end] - self.pairs[end][seconds.start];
        up_to(firsts.end) - up_to(firsts.start)
    }

    /// `[i][j]`, for `i < j`: the highest gain of any move that reverses the steps at those indices.
    pub fn best_gains_by_pair(&self) -> Vec<Vec<f64>> {
        let steps = self.order.len();
        let mut best = vec![vec![f64::NEG_INFINITY; steps]; steps];
        for cut in (1..steps).map(Some).chain([None]) {
            // A move reverses a pair that lies within it and across its cut. So this is a running maximum over all
            // earlier starts and later ends.
            let mut running = vec![f64::NEG_INFINITY; steps + 1];
            for (start, row) in best.iter_mut().enumerate().take(cut.unwrap_or(steps)) {
                for last in (cut.unwrap_or(start + 1)..steps).rev() {
                    let own = self.gain(Move { start, cut, end: last + 1 });
                    running[last] = own.max(running[last]).max(running[last + 1]);
                    row[last] = row[last].max(running[last]);
                }
            }
        }
        best
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ordering::Shuffle;
    use crate::ordering::order_score::tests::random_score;
    use crate::random::Rng;

    #[test]
    fn every_gain_is_the_change_in_the_score() {
        let mut rng = Rng::new(3);
        for steps in (2..9).cycle().take(40) {
            let score = random_score(steps, &mut rng);
            let given = score.of(Shuffle::random(steps, &mut rng).inverse());
            let moves = Moves::new(&score, given.order.positions());
            let mut by_pair = vec![vec![f64::NEG_INFINITY; steps]; steps];
            for one in moves.all() {
                let moved = score.of(one.apply(&given.order));
                assert!((moves.gain(one) - (moved.score - given.score)).abs() < 1e-9, "{one:?}");
                let ranks = moved.order.among(given.order.positions()).ranks();
                for (i, j) in PairOdds::pairs(steps).filter(|&(i, j)| ranks[i] > ranks[j]) {
                    by_pair[i][j] = moves.gain(one).max(by_pair[i][j]);
                }
            }
            assert_eq!(moves.best_gains_by_pair(), by_pair);
        }
    }

    #[test]
    fn a_step_moves_in_either_direction() {
        let moved = |from, to| Move::of_step(from, to).apply(&Order::as_shown(4));
        assert_eq!([moved(0, 2).positions(), moved(3, 1).positions()], [[1, 2, 0, 3], [0, 3, 1, 2]]);
    }
}
