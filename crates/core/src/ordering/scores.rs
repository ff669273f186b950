//! A test set's scores. These types are the JSON of `hvo eval` and `hvo score`.

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::bootstrap::{Bounds, GroupSums, PROPORTION};
use super::sign_flips::{Contrast, Differences, FLIPS, PairedGroups};
use super::{Metrics, PairOdds, Prediction, Reliability, Replies, Retrieval, Truth, Validity};
use crate::random::Rng;

/// WikiHVO-short holds the procedures of this many steps or fewer.
pub(super) const SHORT_STEPS: usize = 3;

#[derive(Clone, Debug)]
pub struct Outcome {
    pub prediction: Prediction,
    pub truth: Truth,
    pub group: Group,
}

/// Identifies a group of procedures that are not independent, such as those of one article.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Group(u64);

impl Group {
    pub fn named(name: &str) -> Self {
        Self(Rng::keyed(0, name).next_u64())
    }
}

/// Four values that add up over procedures.
pub(super) type ScoreRow = [f64; 4];

/// These are the bounds of Acc, PMR, tau and LCS.
pub(super) const RANGES: [Bounds; 4] = [PROPORTION, PROPORTION, [-1.0, 1.0], PROPORTION];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Scores {
    pub all: SubsetScores,
    pub short: SubsetScores,
    pub long: SubsetScores,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pairs: Option<PairSubsets>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub constraints: Option<Validity>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub beam: Option<BeamMisses>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub retrieval: Option<Retrieval>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub calibration: Option<Reliability>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replies: Option<Replies>,
}

/// Of the `n` procedures short enough for the exact search, those whose best order the beam does not find.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BeamMisses {
    pub n: usize,
    pub missed: usize,
}

/// Means over procedures. A subset without procedures has no scores, rather than zeros.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SubsetScores {
    pub n: usize,
    /// Older logs lack this key.
    #[serde(default)]
    pub groups: usize,
    #[serde(flatten)]
    pub mean: Metrics<Option<f64>>,
    pub intervals: Metrics<Option<[f64; 2]>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PairSubsets {
    /// Pairs that are neighbours in the true order.
    pub adjacent: PairScores,
    pub all: PairScores,
}

/// Each pair counts once, as shown. The positive class is the pairwise paper's label 1: shown in the wrong order.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PairScores {
    pub n: usize,
    #[serde(flatten)]
    pub value: Classification<f64>,
    pub intervals: Classification<[f64; 2]>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Classification<T> {
    pub accuracy: T,
    pub precision: T,
    pub recall: T,
    pub f1: T,
}

impl<T> From<[T; 4]> for Classification<T> {
    fn from([accuracy, precision, recall, f1]: [T; 4]) -> Self {
        Self { accuracy, precision, recall, f1 }
    }
}

impl Scores {
    pub fn of(outcomes: &[Outcome]) -> Self {
        let is_short = |outcome: &&Outcome| outcome.truth.order.positions().len() <= SHORT_STEPS;
        let pairs = PairScores::of(outcomes, 1).zip(PairScores::of(outcomes, usize::MAX));
        let searched: Vec<bool> = outcomes.iter().filter_map(|outcome| outcome.prediction.beam_missed).collect();
        let beam = BeamMisses { n: searched.len(), missed: searched.iter().filter(|&&missed| missed).count() };
        Self {
            all: SubsetScores::of(outcomes.iter()),
            short: SubsetScores::of(outcomes.iter().filter(is_short)),
            long: SubsetScores::of(outcomes.iter().filter(|outcome| !is_short(outcome))),
            pairs: pairs.map(|(adjacent, all)| PairSubsets { adjacent, all }),
            constraints: Validity::of(outcomes),
            beam: Some(beam).filter(|beam| beam.n > 0),
            retrieval: Retrieval::of(outcomes),
            calibration: Reliability::of(outcomes),
            replies: Replies::total(outcomes.iter().map(|outcome| &outcome.prediction)),
        }
    }
}

impl Outcome {
    pub fn metrics(&self) -> Metrics {
        if self.prediction.is_guess {
            Metrics::by_chance(&self.truth)
        } else {
            Metrics::of(&self.prediction.order, &self.truth)
        }
    }

    pub(super) fn row(&self) -> ScoreRow {
        let Metrics { acc, pmr, tau, lcs } = self.metrics();
        [acc, pmr, tau, lcs]
    }

    /// Returns the confusion matrix of the pairs at most `max_distance` apart in the true order: rightly kept, wrongly
    /// swapped, wrongly kept and rightly swapped. Returns `None` if the model classifies no pairs.
    pub(super) fn confusion(&self, max_distance: usize) -> Option<ScoreRow> {
        let odds = self.prediction.pairs.as_ref()?;
        let ranks = self.truth.nearest_to(&self.prediction.order).ranks();
        let mut counts = [0.0; 4];
        for (a, b) in PairOdds::pairs(ranks.len()).filter(|&(a, b)| ranks[a].abs_diff(ranks[b]) <= max_distance) {
            let is_swapped = ranks[a] > ranks[b];
            let called_swapped = odds.log_odds(a, b) < 0.0;
            counts[2 * usize::from(is_swapped) + usize::from(called_swapped)] += 1.0;
        }
        Some(counts)
    }
}

impl SubsetScores {
    pub fn of<'a>(outcomes: impl Iterator<Item = &'a Outcome>) -> Self {
        let row = |outcome: &Outcome| {
            let [acc, pmr, tau, lcs] = outcome.row();
            (outcome.group, [acc, pmr, tau, lcs, 1.0])
        };
        let group_sums: GroupSums<5> = outcomes.map(row).collect();
        let [.., n] = group_sums.total();
        let found = group_sums.estimate(|[sums @ .., n]| sums.map(|sum| sum / n), RANGES);
        Self {
            n: n as usize,
            groups: group_sums.groups().len(),
            mean: found.as_ref().map(|found| found.values.map(Some).into()).unwrap_or_default(),
            intervals: found.map(|found| found.intervals.map(Some).into()).unwrap_or_default(),
        }
    }

    /// Each item holds two outcomes for one procedure, and the second's scores are subtracted from the first's.
    pub fn paired_difference<'a>(outcomes: impl Iterator<Item = (&'a Outcome, &'a Outcome)>) -> Self {
        let rows = outcomes.map(|(first, second)| (first.group, first.row(), second.row())).collect_vec();
        let are_the_same = rows.iter().all(|(_, first, second)| first == second);
        let contrast = |column: usize| {
            let difference = |&(group, first, second): &(Group, ScoreRow, ScoreRow)| {
                (group, Differences { weight: 1.0, of_models: vec![first[column] - second[column]] })
            };
            let groups = PairedGroups::of(rows.iter().map(difference))?;
            Some(if are_the_same { Contrast::NONE } else { groups.contrasts(RANGES[column], FLIPS)[0] })
        };
        let found: [_; 4] = std::array::from_fn(contrast);
        Self {
            n: rows.len(),
            groups: rows.iter().map(|&(group, ..)| group).sorted().dedup().count(),
            mean: found.map(|found| Some(found?.difference)).into(),
            intervals: found.map(|found| Some(found?.interval)).into(),
        }
    }
}

impl PairScores {
    fn of(outcomes: &[Outcome], max_distance: usize) -> Option<Self> {
        let row = |outcome: &Outcome| Some((outcome.group, outcome.confusion(max_distance)?));
        let group_sums: GroupSums<4> = outcomes.iter().map(row).collect::<Option<_>>()?;
        let n = group_sums.total().iter().sum::<f64>() as usize;
        let found = group_sums.estimate(classification, [PROPORTION; 4])?;
        Some(Self { n, value: found.values.into(), intervals: found.intervals.into() })
    }
}

/// The four scores of a [`Classification`], from the counts of [`Outcome::confusion`].
pub(super) fn classification([true_keeps, false_alarms, misses, hits]: ScoreRow) -> [f64; 4] {
    let share = |part: f64, rest: f64| if part > 0.0 { part / (part + rest) } else { 0.0 };
    let errors = false_alarms + misses;
    [share(true_keeps + hits, errors), share(hits, false_alarms), share(hits, misses), share(2.0 * hits, errors)]
}
