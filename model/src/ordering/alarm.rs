//! Whether a given order looks wrong, and which step is the suspect.

use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

use super::bootstrap::{SHARE, Tallies};
use super::{Group, Outcome, PairOdds};

/// One true order in this many raises an alarm.
const ONE_IN: usize = 20;
/// The procedures on which faults are planted. A shorter one has no move of [`FAR`] places.
const PLANTED_STEPS: RangeInclusive<usize> = 4..=10;
const FAR: usize = 3;
/// In a longer procedure a step has more pairs, and there are more steps to be the worst. Dividing by this power of
/// the length gives all lengths about the same share of false alarms, on the validation split of wikiHow's recipes.
const LENGTH_POWER: f64 = 1.75;

/// The step that a model disagrees with most, in a given order.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Suspect {
    /// In the given order.
    pub place: usize,
    /// 0 if the model agrees with every pair.
    pub evidence: f64,
}

impl Suspect {
    /// `given` lists shown positions. Of steps that are equally suspect, the first is named.
    pub fn of(odds: &PairOdds, given: &[usize]) -> Self {
        let against = |a: usize, b: usize| odds.log_odds(given[a.max(b)], given[a.min(b)]).max(0.0);
        let suspect = |place| {
            let sum: f64 = (0..given.len()).map(|other| against(place, other)).sum();
            Self { place, evidence: sum / (given.len() as f64).powf(LENGTH_POWER) }
        };
        let all = (0..given.len()).map(suspect);
        all.fold(
            Self { place: 0, evidence: 0.0 },
            |worst, next| if next.evidence > worst.evidence { next } else { worst },
        )
    }
}

/// How much evidence raises an alarm. Many swaps are harmless, so a model disagrees with most true orders somewhere.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Alarm {
    pub threshold: f64,
    /// The true orders that it was set on.
    pub n: usize,
    /// The share of moved steps that it finds in those orders, if any has a length for that.
    pub moved: Option<Share>,
}

struct Judged<'a> {
    odds: &'a PairOdds,
    truth: &'a [usize],
    group: Group,
}

fn judged(outcomes: &[Outcome]) -> impl Iterator<Item = Judged<'_>> {
    outcomes.iter().filter(|one| !one.prediction.is_guess).filter_map(|Outcome { prediction, truth, group }| {
        Some(Judged { odds: prediction.odds()?, truth: truth.order.positions(), group: *group })
    })
}

impl Alarm {
    /// The split-conformal quantile: a new true order exceeds it at most one time in [`ONE_IN`].
    pub fn set_on(validation: &[Outcome]) -> Self {
        let mut evidence: Vec<f64> = judged(validation).map(|one| Suspect::of(one.odds, one.truth).evidence).collect();
        evidence.sort_by(|a, b| b.total_cmp(a));
        let n = evidence.len();
        let threshold = evidence.get(((n + 1) / ONE_IN).saturating_sub(1)).copied().unwrap_or(0.0);
        let alarm = Self { threshold, n, moved: None };
        Self { moved: Fault::MOVED.share_found(validation, alarm), ..alarm }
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

/// The shares of orders that raise an alarm. Every fault of a kind is planted in turn, and procedures weigh alike.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Detection {
    /// Procedures of 4 to 10 steps.
    pub n: usize,
    pub false_alarms: Share,
    pub neighbours_swapped: Share,
    pub ends_exchanged: Share,
    /// One step moved by 3 places or more; and the same, counted only where that step is the suspect.
    pub moved: Share,
    pub moved_and_named: Share,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Share {
    pub value: f64,
    pub interval: [f64; 2],
}

/// An edit of the true order, from one place to another.
#[derive(Clone, Copy)]
struct Fault {
    edit: fn(&mut Vec<usize>, usize, usize),
    /// Of the two places and the number of steps.
    applies: fn(usize, usize, usize) -> bool,
    must_be_named: bool,
}

impl Fault {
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

    fn share_found(self, outcomes: &[Outcome], alarm: Alarm) -> Option<Share> {
        let row = |Judged { odds, truth, group }| {
            let steps = truth.len();
            let places = (0..steps).flat_map(|from| (0..steps).map(move |to| (from, to)));
            let is_found = |(from, to)| {
                let mut given = truth.to_vec();
                (self.edit)(&mut given, from, to);
                let suspect = Suspect::of(odds, &given);
                f64::from(alarm.is_raised_by(suspect) && (!self.must_be_named || suspect.place == to))
            };
            let found: Vec<f64> = places.filter(|&(from, to)| (self.applies)(from, to, steps)).map(is_found).collect();
            (group, [found.iter().sum::<f64>() / found.len() as f64, 1.0])
        };
        let tallies: Tallies<2> = fit_for_faults(outcomes).map(row).collect();
        let found = tallies.estimate(|[alarms, n]| [alarms / n], [SHARE])?;
        Some(Share { value: found.values[0], interval: found.intervals[0] })
    }
}

fn fit_for_faults(outcomes: &[Outcome]) -> impl Iterator<Item = Judged<'_>> {
    judged(outcomes).filter(|one| PLANTED_STEPS.contains(&one.truth.len()))
}

impl Detection {
    /// `None` without a procedure of a fitting length.
    pub fn of(outcomes: &[Outcome], alarm: Alarm) -> Option<Self> {
        let share = |fault: Fault| fault.share_found(outcomes, alarm);
        Some(Self {
            n: fit_for_faults(outcomes).count(),
            false_alarms: share(Fault::swap(|from, to, _| from + to == 0))?,
            neighbours_swapped: share(Fault::swap(|from, to, _| from + 1 == to))?,
            ends_exchanged: share(Fault::swap(|from, to, steps| from == 0 && to + 1 == steps))?,
            moved: share(Fault::MOVED)?,
            moved_and_named: share(Fault { must_be_named: true, ..Fault::MOVED })?,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ordering::PairSearch;
    use crate::ordering::Shuffle;
    use crate::random::Rng;

    /// A model whose log-odds are `skill` times the true distance, plus noise.
    fn outcomes(count: usize, skill: f64, rng: &mut Rng) -> Vec<Outcome> {
        let outcome = |number: usize| {
            let truth = Shuffle::random(4 + rng.below(5), rng).truth(&[]);
            let ranks = truth.order.ranks();
            let judge = |(a, b): (usize, usize)| skill * (ranks[b] as f64 - ranks[a] as f64) + rng.normal();
            let odds = PairOdds::new(ranks.len(), PairOdds::pairs(ranks.len()).map(judge));
            Outcome { prediction: odds.search(PairSearch::Beam, 1), truth, group: Group::named(&number.to_string()) }
        };
        (0..count).map(outcome).collect()
    }

    #[test]
    fn the_step_that_was_moved_is_the_suspect() {
        let odds = PairOdds::new(5, [2.0; 10]);
        assert_eq!(Suspect::of(&odds, &[0, 1, 2, 3, 4]).evidence, 0.0);
        assert_eq!(Suspect::of(&odds, &[1, 2, 3, 0, 4]).place, 3);
        assert_eq!(Suspect::of(&odds, &[0, 4, 1, 2, 3]).place, 1);
    }

    #[test]
    fn one_true_order_in_twenty_raises_an_alarm_and_only_skill_finds_more_faults() {
        let mut rng = Rng::new(3);
        for (skill, found) in [(0.0, 0.02..0.08), (1.0, 0.95..1.01)] {
            let alarm = Alarm::set_on(&outcomes(1_500, skill, &mut rng));
            let detection = Detection::of(&outcomes(1_500, skill, &mut rng), alarm).unwrap();
            assert!((0.03..0.07).contains(&detection.false_alarms.value), "{detection:?}");
            assert!(found.contains(&detection.ends_exchanged.value) && found.contains(&detection.moved.value));
            assert!((alarm.moved.unwrap().value - detection.moved.value).abs() < 0.03, "{alarm:?}");
            assert!(detection.moved_and_named.value <= detection.moved.value);
        }
    }

    #[test]
    fn too_few_true_orders_give_their_highest_evidence() {
        let few = outcomes(18, 0.0, &mut Rng::new(1));
        let alarm = Alarm::set_on(&few);
        assert!(
            !alarm.is_calibrated() && judged(&few).all(|one| !alarm.is_raised_by(Suspect::of(one.odds, one.truth)))
        );
        assert_eq!(Alarm::set_on(&[]), Alarm::default());
    }
}
