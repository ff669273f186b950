//! Calibrates probabilities, so that four in five of the neighbours that get 80% are in the right order.

use serde::{Deserialize, Serialize};

use super::pairs::sigmoid;
use super::{Alarm, Outcome};

/// The powers that are tried. One below 1 suits a model that is most overconfident where it is surest.
const POWERS: [f64; 6] = [0.25, 0.5, 0.75, 1.0, 1.25, 1.5];
const BINS: usize = 10;

/// The alarm threshold and the calibration, which are both fitted on the validation split.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct CalibrationState {
    #[serde(flatten)]
    pub alarm: Alarm,
    pub calibration: Option<Calibration>,
}

impl CalibrationState {
    pub fn fit(validation: &[Outcome]) -> Self {
        Self { alarm: Alarm::fit(validation), calibration: Calibration::fit(validation) }
    }
}

/// Maps log-odds `x` to `scale * |x|^power` with the sign of `x`, so no decision changes.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Calibration {
    pub scale: f64,
    pub power: f64,
}

/// Two steps that follow each other in a predicted order.
struct Neighbours {
    /// These are the log-odds before calibration.
    log_odds: f64,
    probability: f64,
    is_right: bool,
}

fn neighbours_of(Outcome { prediction, truth, .. }: &Outcome) -> Vec<Neighbours> {
    let Some(odds) = prediction.odds().filter(|_| !prediction.is_guess) else { return Vec::new() };
    let ranks = truth.nearest_to(&prediction.order).ranks();
    let judged = |(&[first, second], probability): (&[usize; 2], f64)| Neighbours {
        log_odds: odds.log_odds(first, second),
        probability,
        is_right: ranks[first] < ranks[second],
    };
    prediction.order.positions().array_windows().zip(prediction.confidence()).map(judged).collect()
}

impl Calibration {
    pub(super) fn apply(self, log_odds: f64) -> f64 {
        (self.scale * log_odds.abs().powf(self.power)).copysign(log_odds)
    }

    /// Fits by maximum likelihood. Returns `None` with fewer procedures than an alarm needs.
    fn fit(validation: &[Outcome]) -> Option<Self> {
        let each: Vec<_> = validation.iter().map(neighbours_of).filter(|own| !own.is_empty()).collect();
        if each.len() < Alarm::FEWEST_ORDERS {
            return None;
        }
        let neighbours: Vec<Neighbours> = each.into_iter().flatten().collect();
        // Platt's smoothed targets keep a model without mistakes from becoming certain.
        let doubt = 1.0 / (neighbours.len() + 2) as f64;
        let target = |one: &Neighbours| if one.is_right { 1.0 - doubt } else { doubt };
        let loss = |calibration: &Self| -> f64 {
            let of_one = |one: &Neighbours| {
                let log_odds = calibration.apply(one.log_odds);
                log_odds.max(0.0) + (-log_odds.abs()).exp().ln_1p() - target(one) * log_odds
            };
            neighbours.iter().map(of_one).sum()
        };
        let best_with = |power: f64| {
            let unscaled = Self { scale: 1.0, power };
            let points: Vec<_> = neighbours.iter().map(|one| (unscaled.apply(one.log_odds), target(one))).collect();
            Self { scale: best_scale(&points), power }
        };
        POWERS.map(best_with).into_iter().min_by(|a, b| loss(a).total_cmp(&loss(b)))
    }
}

/// `points` are log-odds with their targets. The loss is convex in the scale, so this bisects its slope.
fn best_scale(points: &[(f64, f64)]) -> f64 {
    let slope = |scale: f64| points.iter().map(|(odds, target)| odds * (sigmoid(scale * odds) - target)).sum::<f64>();
    let mut low: f64 = 1e-4;
    let mut high = 1e4;
    while high / low > 1.001 {
        let middle = (low * high).sqrt();
        if slope(middle) < 0.0 {
            low = middle;
        } else {
            high = middle;
        }
    }
    low
}

/// How the probabilities of predicted neighbours compare with how often they are right.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reliability {
    /// This counts pairs of neighbours.
    pub n: usize,
    /// The expected calibration error: the mean gap between `said` and `right`, with each bin weighed by its `n`.
    pub error: f64,
    /// These are the non-empty ones of ten equal bins.
    pub bins: Vec<Bin>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Bin {
    pub n: usize,
    /// `said` is the mean probability, and `right` is the accuracy.
    pub said: f64,
    pub right: f64,
}

impl Reliability {
    /// Returns `None` if no prediction has odds.
    pub fn of(outcomes: &[Outcome]) -> Option<Self> {
        let mut neighbours: Vec<Neighbours> = outcomes.iter().flat_map(neighbours_of).collect();
        neighbours.sort_by(|a, b| a.probability.total_cmp(&b.probability));
        let tenth = |one: &Neighbours| ((one.probability * BINS as f64) as usize).min(BINS - 1);
        let bin = |members: &[Neighbours]| Bin {
            n: members.len(),
            said: members.iter().map(|one| one.probability).sum::<f64>() / members.len() as f64,
            right: members.iter().filter(|one| one.is_right).count() as f64 / members.len() as f64,
        };
        let bins: Vec<Bin> = neighbours.chunk_by(|a, b| tenth(a) == tenth(b)).map(bin).collect();
        let gaps: f64 = bins.iter().map(|bin| bin.n as f64 * (bin.said - bin.right).abs()).sum();
        let n = neighbours.len();
        (n > 0).then(|| Self { n, error: gaps / n as f64, bins })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ordering::{Group, Order, PairOdds, PairSearch};
    use crate::random::Rng;

    /// Makes outcomes of two steps, from a model that `distorts` the true log-odds.
    fn outcomes(count: usize, distorts: fn(f64) -> f64, rng: &mut Rng) -> Vec<Outcome> {
        let outcome = |_| {
            let log_odds = 1.5 * rng.normal();
            let order = if rng.unit() < sigmoid(log_odds) { vec![0, 1] } else { vec![1, 0] };
            Outcome {
                prediction: PairOdds::new(2, [distorts(log_odds)]).search(PairSearch::Exact, 1),
                truth: Order::new(order).unwrap().into(),
                group: Group::named(""),
            }
        };
        (0..count).map(outcome).collect()
    }

    #[test]
    fn a_model_that_is_too_sure_or_too_shy_is_reliable_on_new_procedures_once_calibrated() {
        let distortions: [fn(f64) -> f64; 3] = [|odds| 5.0 * odds, |odds| 0.1 * odds, |odds| 4.0 * odds * odds.abs()];
        for (distorts, seed) in distortions.into_iter().zip(1..) {
            let mut rng = Rng::new(seed);
            let calibration = Calibration::fit(&outcomes(3_000, distorts, &mut rng));
            let mut unseen = outcomes(6_000, distorts, &mut rng);
            assert!(Reliability::of(&unseen).unwrap().error > 0.1);
            unseen.iter_mut().for_each(|outcome| outcome.prediction.calibration = calibration);
            let found = Reliability::of(&unseen).unwrap();
            assert!(found.error < 0.025 && found.n == 6_000, "{calibration:?} {found:?}");
        }
    }

    #[test]
    fn few_procedures_give_no_calibration_and_faultless_ones_no_certainty() {
        let mut faultless = outcomes(19, f64::signum, &mut Rng::new(1));
        faultless.iter_mut().for_each(|outcome| outcome.truth.order = outcome.prediction.order.clone());
        assert_eq!(Calibration::fit(&faultless[1..]), None);
        let surest = sigmoid(Calibration::fit(&faultless).unwrap().apply(1.0));
        assert!((surest - 20.0 / 21.0).abs() < 1e-3, "{surest}");
    }
}
