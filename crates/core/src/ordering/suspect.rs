//! The step that a model would most like to move in a given order, and the evidence against it.

use serde::{Deserialize, Serialize};

use super::moves::{Move, Moves};
use super::{Order, OrderScore, PairOdds, Prediction};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Suspect {
    /// This is the step's index in the given order.
    pub place: usize,
    pub evidence: f64,
    /// This is the index that its best move takes it to, if the evidence is that move's gain.
    target: Option<usize>,
}

/// What is measured against a step. A threshold holds only for the measure that it was fitted with.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Evidence {
    /// The gain in score from moving the step to its best position.
    #[default]
    BestMove,
    /// The sum of the log-odds against the step's pairs. A stored threshold that names no measure has this one.
    Disagreement,
}

impl Evidence {
    pub(super) fn of_unnamed() -> Self {
        Self::Disagreement
    }

    /// Of steps that are equally suspect, the first is named. Returns `None` if the prediction has no odds.
    pub fn suspect(self, prediction: &Prediction, given: &Order) -> Option<Suspect> {
        let given = given.positions();
        let places = 0..given.len();
        // Evidence grows with a procedure's length. These powers of it make the rates of false alarms more alike, on the
        // validation split of wikiHow's recipes.
        let (against_each, length_power): (Vec<(Option<usize>, f64)>, _) = match self {
            Self::BestMove => {
                let score = prediction.score_of_orders()?;
                let moves = Moves::new(&score, given);
                (
                    places
                        .map(|place| best_move(&moves, place, given.len()))
                        .map(|(to, gain)| (Some(to), gain))
                        .collect(),
                    0.25,
                )
            }
            Self::Disagreement => {
                let odds = prediction.odds()?;
                let sum = |place| places.clone().map(|other| against(odds, given, [place, other]).max(0.0)).sum();
                (places.clone().map(|place| (None, sum(place))).collect(), 1.75)
            }
        };
        let divisor = (given.len() as f64).powf(length_power);
        let all = against_each.into_iter().enumerate().map(|(place, (target, sum))| Suspect {
            place,
            evidence: sum / divisor,
            target,
        });
        Some(all.fold(Suspect::default(), |worst, next| if next.evidence > worst.evidence { next } else { worst }))
    }
}

/// Returns the best index for the step at `from`, with the gain of moving it there. That is 0 if the step is best left in its place.
fn best_move(moves: &Moves, from: usize, steps: usize) -> (usize, f64) {
    let gains = (0..steps).map(|to| (to, if to == from { 0.0 } else { moves.gain(Move::of_step(from, to)) }));
    gains.max_by(|a, b| a.1.total_cmp(&b.1)).expect("the step has a place")
}

/// The log-odds that the steps at two places should be the other way round.
fn against(odds: &PairOdds, given: &[usize], [a, b]: [usize; 2]) -> f64 {
    odds.log_odds(given[a.max(b)], given[a.min(b)])
}

impl Suspect {
    /// Returns the indices of the suspect and of the step that conflicts with it most, in the model's order.
    pub fn worst_pair(self, odds: &PairOdds, given: &[usize]) -> [usize; 2] {
        let weight = |other: &usize| against(odds, given, [self.place, *other]);
        let is_passed =
            |other: &usize| self.target.is_none_or(|to| (to.min(self.place)..=to.max(self.place)).contains(other));
        let others = (0..given.len()).filter(|&other| other != self.place).filter(is_passed);
        let other = others.max_by(|a, b| weight(a).total_cmp(&weight(b))).unwrap_or(self.place);
        [self.place.max(other), self.place.min(other)]
    }

    /// Returns `given` with the suspect moved to its most probable position.
    pub fn put_back(self, score: &OrderScore, given: &Order) -> Order {
        let (to, _) = best_move(&Moves::new(score, given.positions()), self.place, given.positions().len());
        Move::of_step(self.place, to).apply(given)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_step_that_was_moved_is_the_suspect_by_either_measure() {
        let odds = PairOdds::new(5, [2.0; 10]);
        let prediction = odds.clone().best(1);
        for measure in [Evidence::BestMove, Evidence::Disagreement] {
            let suspect = |given: [usize; 5]| measure.suspect(&prediction, &Order::new(given.into()).unwrap()).unwrap();
            assert_eq!(suspect([0, 1, 2, 3, 4]).evidence, 0.0);
            assert_eq!(suspect([1, 2, 3, 0, 4]).place, 3);
            let given = [0, 4, 1, 2, 3];
            assert_eq!((suspect(given).place, suspect(given).worst_pair(&odds, &given)), (1, [4, 1]));
            let score = prediction.score_of_orders().unwrap();
            assert_eq!(suspect(given).put_back(&score, &Order::new(given.into()).unwrap()), Order::as_shown(5));
        }
    }

    #[test]
    fn the_evidence_is_what_the_best_move_gains() {
        // Each step scores 1 for following the one before it, and moving step 3 back gains two such terms.
        let follows = |a: Option<usize>, b: Option<usize>| f64::from(a.is_some() && a.map(|a| a + 1) == b);
        let prediction = OrderScore::new(&PairOdds::even(4), follows).search(1);
        let suspect = Evidence::BestMove.suspect(&prediction, &Order::new(vec![0, 3, 1, 2]).unwrap()).unwrap();
        assert!(suspect.place == 1 && (suspect.evidence - 2.0 / 4f64.powf(0.25)).abs() < 1e-9, "{suspect:?}");
    }

    #[test]
    fn the_pair_that_is_named_is_one_that_the_move_reverses_even_without_a_direction() {
        let distance = |a: Option<usize>, b: Option<usize>| a.zip(b).map_or(0.0, |(a, b)| a.abs_diff(b) as f64);
        let prediction = OrderScore::new(&PairOdds::even(6), |a, b| -distance(a, b)).search(1);
        let given = Order::new(vec![1, 2, 0, 3, 4, 5]).unwrap();
        let suspect = Evidence::BestMove.suspect(&prediction, &given).unwrap();
        assert!(suspect.evidence > 0.0 && suspect.worst_pair(prediction.odds().unwrap(), given.positions())[0] <= 2);
    }
}
