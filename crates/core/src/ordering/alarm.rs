//! How much evidence makes a given order look wrong, and how many faults that finds.

use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

use super::bootstrap::{GroupSums, PROPORTION};
use super::{Evidence, Order, Outcome, Suspect, Truth};
use crate::random::Rng;

/// The target rate of false alarms is one in this many.
const ONE_IN: usize = 20;
/// This many valid orders are sampled for each procedure that has a partial order.
const VALID_ORDERS: usize = 20;
/// Errors are injected into procedures of these lengths. A shorter one has no move of [`FAR`] places.
const PERTURBED_STEPS: RangeInclusive<usize> = 4..=10;
const FAR: usize = 3;

fn edited(order: &Order, perturbation: Perturbation, from: usize, to: usize) -> Order {
    let mut positions = order.positions().to_vec();
    (perturbation.edit)(&mut positions, from, to);
    Order::new(positions).expect("an edit only moves steps")
}

/// How much evidence raises an alarm. Many swaps are harmless, so a model disagrees with most true orders somewhere.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Alarm {
    pub threshold: f64,
    /// Procedures of up to 3 steps, of 4 to 10, and of more have their own thresholds, where there were enough of them.
    /// With one for all, the short and the long would raise most of the false alarms, and faults in the rest be missed.
    #[serde(default)]
    pub by_length: [Option<f64>; 3],
    #[serde(default = "Evidence::of_unnamed")]
    pub evidence: Evidence,
    /// The threshold was fitted on this many true orders.
    pub n: usize,
    /// This is its recall of moved steps in those orders, if any of them is long enough.
    pub moved: Option<Proportion>,
}

/// Yields the outcomes that have odds and are not guesses, each with its index.
fn judged(outcomes: &[Outcome]) -> impl Iterator<Item = (usize, &Outcome)> {
    outcomes.iter().enumerate().filter(|(_, one)| !one.prediction.is_guess && one.prediction.odds().is_some())
}

/// Returns orders that should raise no alarm: the true one, or random valid ones if there is a partial order.
fn valid_orders(truth: &Truth) -> Vec<Order> {
    let mut rng = Rng::keyed(0, "valid orders");
    match truth.before {
        Some(_) => (0..VALID_ORDERS).map(|_| truth.draw(&mut rng)).collect(),
        None => vec![truth.order.clone()],
    }
}

/// Returns an index into [`Alarm::by_length`].
fn band_of(steps: usize) -> usize {
    usize::from(steps >= *PERTURBED_STEPS.start()) + usize::from(steps > *PERTURBED_STEPS.end())
}

/// Applies conformal risk control, so that a new valid order exceeds the threshold at most once in [`ONE_IN`].
fn conformal_threshold(outcomes: &[&Outcome]) -> f64 {
    // The weights of one procedure's orders add up to `VALID_ORDERS`.
    let weighed = |outcome: &&Outcome| {
        let orders = valid_orders(&outcome.truth);
        let weight = VALID_ORDERS / orders.len();
        let suspects = orders.iter().filter_map(|order| Evidence::default().suspect(&outcome.prediction, order));
        suspects.map(|suspect| (suspect.evidence, weight)).collect::<Vec<_>>()
    };
    let mut evidence: Vec<(f64, usize)> = outcomes.iter().flat_map(weighed).collect();
    evidence.sort_by(|(a, _), (b, _)| b.total_cmp(a));
    // The new procedure is counted as a false alarm already.
    let mut alarms = VALID_ORDERS;
    let is_one_too_many = |&(_, weight): &(f64, usize)| {
        alarms += weight;
        alarms * ONE_IN > (outcomes.len() + 1) * VALID_ORDERS
    };
    evidence.into_iter().find(is_one_too_many).map_or(0.0, |(evidence, _)| evidence)
}

/// Takes an outcome's index and an order of its steps, and returns the suspect if that order raises an alarm.
pub type OrderCheck<'a> = dyn Fn(usize, &Order) -> Option<Suspect> + 'a;

impl Alarm {
    pub fn fit(validation: &[Outcome]) -> Self {
        let all: Vec<&Outcome> = judged(validation).map(|(_, outcome)| outcome).collect();
        let of_band = |band: usize| {
            let is_within = |outcome: &&Outcome| band_of(outcome.truth.order.positions().len()) == band;
            let within: Vec<&Outcome> = all.iter().copied().filter(is_within).collect();
            (within.len() >= Self::FEWEST_ORDERS).then(|| conformal_threshold(&within))
        };
        let by_length = std::array::from_fn(of_band);
        let alarm = Self { threshold: conformal_threshold(&all), by_length, n: all.len(), ..Self::default() };
        Self { moved: Perturbation::MOVED.share_found(validation, &alarm.by_evidence(validation)), ..alarm }
    }

    /// Returns the alarm with the one threshold that holds for a procedure of this length.
    pub fn for_steps(self, steps: usize) -> Self {
        Self { threshold: self.by_length[band_of(steps)].unwrap_or(self.threshold), by_length: [None; 3], ..self }
    }

    /// Returns a check that uses the threshold alone.
    fn by_evidence(self, outcomes: &[Outcome]) -> impl Fn(usize, &Order) -> Option<Suspect> {
        move |number, given| {
            let suspect = self.evidence.suspect(&outcomes[number].prediction, given)?;
            self.for_steps(given.positions().len()).is_raised_by(suspect).then_some(suspect)
        }
    }

    /// With fewer true orders, even their highest evidence is exceeded more than one time in [`ONE_IN`].
    pub const FEWEST_ORDERS: usize = ONE_IN - 1;

    pub fn is_calibrated(&self) -> bool {
        self.n >= Self::FEWEST_ORDERS
    }

    pub fn is_raised_by(&self, suspect: Suspect) -> bool {
        suspect.evidence > self.threshold
    }
}

/// The rates at which orders raise an alarm. Every error of a kind is injected in turn, and procedures have equal
/// weight. An edit that leaves the order valid is not an error.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Detection {
    /// This counts the procedures of 4 to 10 steps.
    pub n: usize,
    pub false_alarms: Proportion,
    pub neighbours_swapped: Proportion,
    pub ends_exchanged: Proportion,
    /// One step is moved by 3 places or more. The second rate also requires that step to be the suspect.
    pub moved: Proportion,
    pub moved_and_named: Proportion,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Proportion {
    pub value: f64,
    pub interval: [f64; 2],
}

/// An edit of the true order, which takes two indices.
#[derive(Clone, Copy)]
struct Perturbation {
    edit: fn(&mut Vec<usize>, usize, usize),
    /// Takes the two indices and the number of steps.
    applies: fn(usize, usize, usize) -> bool,
    must_be_named: bool,
}

impl Perturbation {
    const MOVED: Self = Self {
        edit: |order, from, to| {
            let step = order.remove(from);
            order.insert(to, step);
        },
        applies: |from, to, _| from.abs_diff(to) >= FAR,
        must_be_named: false,
    };

    fn swap(applies: fn(usize, usize, usize) -> bool) -> Self {
        Self { edit: |order, from, to| order.swap(from, to), applies, must_be_named: false }
    }

    fn share_found(self, outcomes: &[Outcome], check: &OrderCheck) -> Option<Proportion> {
        mean_share(outcomes, |number, truth| {
            let steps = truth.order.positions().len();
            let places = (0..steps).flat_map(|from| (0..steps).map(move |to| (from, to)));
            let is_found = |(from, to)| {
                let given = Some(edited(&truth.order, self, from, to)).filter(|given| !truth.allows(given))?;
                Some(check(number, &given).is_some_and(|suspect| !self.must_be_named || suspect.place == to))
            };
            places.filter(|&(from, to)| (self.applies)(from, to, steps)).filter_map(is_found).collect()
        })
    }
}

fn perturbable(outcomes: &[Outcome]) -> impl Iterator<Item = (usize, &Outcome)> {
    judged(outcomes).filter(|(_, outcome)| PERTURBED_STEPS.contains(&outcome.truth.order.positions().len()))
}

/// Averages the rate of true `trials` over the procedures that have any.
fn mean_share(outcomes: &[Outcome], trials: impl Fn(usize, &Truth) -> Vec<bool>) -> Option<Proportion> {
    let row = |(number, outcome): (usize, &Outcome)| {
        let trials = Some(trials(number, &outcome.truth)).filter(|trials| !trials.is_empty())?;
        Some((outcome.group, [trials.iter().filter(|&&is_true| is_true).count() as f64 / trials.len() as f64, 1.0]))
    };
    let group_sums: GroupSums<2> = perturbable(outcomes).filter_map(row).collect();
    let [share] = group_sums.estimate(|[shares, n]| [shares / n], [PROPORTION])?.shares();
    Some(share)
}

impl Detection {
    /// Returns `None` unless each kind of error can be injected into some procedure of a suitable length.
    pub fn of(outcomes: &[Outcome], check: &OrderCheck) -> Option<Self> {
        let share = |perturbation: Perturbation| perturbation.share_found(outcomes, check);
        let false_alarms =
            |number, truth: &Truth| valid_orders(truth).iter().map(|order| check(number, order).is_some()).collect();
        Some(Self {
            n: perturbable(outcomes).count(),
            false_alarms: mean_share(outcomes, false_alarms)?,
            neighbours_swapped: share(Perturbation::swap(|from, to, _| from + 1 == to))?,
            ends_exchanged: share(Perturbation::swap(|from, to, steps| from == 0 && to + 1 == steps))?,
            moved: share(Perturbation::MOVED)?,
            moved_and_named: share(Perturbation { must_be_named: true, ..Perturbation::MOVED })?,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ordering::{Group, PairOdds, PairSearch, PartialOrder, Shuffle};

    /// A model whose log-odds are `skill` times the true distance, plus noise.
    fn outcomes(count: usize, skill: f64, rng: &mut Rng) -> Vec<Outcome> {
        let outcome = |number: usize| {
            let truth = Truth::from(Shuffle::random(4 + rng.below(5), rng).inverse());
            let ranks = truth.order.ranks();
            let judge = |(a, b): (usize, usize)| skill * (ranks[b] as f64 - ranks[a] as f64) + rng.normal();
            let odds = PairOdds::new(ranks.len(), PairOdds::pairs(ranks.len()).map(judge));
            Outcome { prediction: odds.search(PairSearch::Beam, 1), truth, group: Group::named(&number.to_string()) }
        };
        (0..count).map(outcome).collect()
    }

    #[test]
    fn a_threshold_allows_for_every_valid_order() {
        let mut rng = Rng::new(5);
        // The model is sure of every pair, but the first three steps are free.
        let mut with_freedom = || {
            let mut all = outcomes(400, 1.0, &mut rng);
            for Outcome { truth, .. } in &mut all {
                let written = PartialOrder::from_fn(truth.order.positions().len(), |_, second| second > 2);
                truth.before = Some(written.among(&truth.order.ranks()));
            }
            all
        };
        let alarm = Alarm::fit(&with_freedom());
        let unseen = with_freedom();
        assert!(Detection::of(&unseen, &alarm.by_evidence(&unseen)).unwrap().false_alarms.value < 0.075);
        assert!(alarm.threshold > 1.5 * Alarm::fit(&outcomes(400, 1.0, &mut rng)).threshold);
    }

    #[test]
    fn one_true_order_in_twenty_raises_an_alarm_and_only_skill_finds_more_faults() {
        let mut rng = Rng::new(3);
        for (skill, found) in [(0.0, 0.02..0.08), (1.0, 0.95..1.01)] {
            let alarm = Alarm::fit(&outcomes(1_500, skill, &mut rng));
            let unseen = outcomes(1_500, skill, &mut rng);
            let detection = Detection::of(&unseen, &alarm.by_evidence(&unseen)).unwrap();
            assert!((0.03..0.07).contains(&detection.false_alarms.value), "{detection:?}");
            assert!(found.contains(&detection.ends_exchanged.value) && found.contains(&detection.moved.value));
            assert!((alarm.moved.unwrap().value - detection.moved.value).abs() < 0.03, "{alarm:?}");
            assert!(detection.moved_and_named.value <= detection.moved.value);
        }
    }

    #[test]
    fn each_length_gets_its_own_share_of_false_alarms() {
        let mut rng = Rng::new(4);
        // The model is far noisier on short procedures.
        let mut mixed = || {
            let short = |number: usize| Outcome {
                prediction: PairOdds::new(3, std::iter::repeat_with(|| 9.0 * rng.normal())).best(1),
                truth: Order::as_shown(3).into(),
                group: Group::named(&format!("short {number}")),
            };
            let short: Vec<Outcome> = (0..1_000).map(short).collect();
            [short, outcomes(1_000, 0.3, &mut rng)].concat()
        };
        let alarm = Alarm::fit(&mixed());
        let unseen = mixed();
        for numbers in [0..1_000, 1_000..2_000] {
            let alarms = numbers.filter_map(|at| alarm.by_evidence(&unseen)(at, &unseen[at].truth.order)).count();
            assert!((25..=75).contains(&alarms), "{alarms}");
        }
        assert_eq!(alarm.for_steps(11).threshold, alarm.threshold);
    }

    #[test]
    fn too_few_true_orders_give_their_highest_evidence() {
        let few = outcomes(18, 0.0, &mut Rng::new(1));
        let alarm = Alarm::fit(&few);
        assert!(
            !alarm.is_calibrated() && (0..18).all(|at| alarm.by_evidence(&few)(at, &few[at].truth.order).is_none())
        );
        assert_eq!(Alarm::fit(&[]), Alarm::default());
    }
}
