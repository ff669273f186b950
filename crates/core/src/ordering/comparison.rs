//! The figures of a table's row: one model's outcomes for the same procedures, under one seed or several.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::bootstrap::{Bounds, GroupSums, PROPORTION};
use super::scores::{SHORT_STEPS, classification};
use super::sign_flips::{Contrast, Differences, FLIPS, PairedGroups};
use super::truth::shares;
use super::{Group, Outcome};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Subset {
    Short,
    Long,
    All,
    Pairs,
    AdjacentPairs,
    /// The procedures that have a partial order.
    Constraints,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Measure {
    /// The mean of each procedure's share of steps in place.
    Acc,
    /// The share of all steps in place, in which a long procedure counts for more.
    PooledAcc,
    Pmr,
    Tau,
    Lcs,
    Accuracy,
    Precision,
    Recall,
    F1,
    Valid,
    Kept,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Figure {
    /// This is the mean over seeds.
    pub mean: f64,
    /// This is the sample standard deviation over seeds, and `None` for a single seed.
    pub spread: Option<f64>,
    /// The interval resamples groups, after averaging each procedure over the seeds.
    pub interval: Option<[f64; 2]>,
}

/// A subset without procedures is left out, as are pairs where a model judges none.
pub type Figures = BTreeMap<Subset, BTreeMap<Measure, Figure>>;

/// `seeds` has each seed's outcomes, for the same procedures in the same order.
pub fn figures(seeds: &[Vec<Outcome>]) -> Figures {
    use Measure::*;
    let orders = |is_in: fn(usize) -> bool| {
        let tally = |outcome: &Outcome| {
            let [acc, pmr, tau, lcs] = outcome.row();
            let steps = outcome.truth.order.positions().len();
            is_in(steps).then_some([acc, pmr, tau, lcs, acc * steps as f64, steps as f64, 1.0])
        };
        let means =
            |[acc, pmr, tau, lcs, in_place, steps, n]: [f64; 7]| [acc / n, pmr / n, tau / n, lcs / n, in_place / steps];
        summarize(seeds, tally, means, [Acc, Pmr, Tau, Lcs, PooledAcc])
    };
    let pairs =
        |reach| summarize(seeds, |outcome| outcome.confusion(reach), classification, [Accuracy, Precision, Recall, F1]);
    let subsets = [
        (Subset::Short, orders(|steps| steps <= SHORT_STEPS)),
        (Subset::Long, orders(|steps| steps > SHORT_STEPS)),
        (Subset::All, orders(|_| true)),
        (Subset::Pairs, pairs(usize::MAX)),
        (Subset::AdjacentPairs, pairs(1)),
        (Subset::Constraints, summarize(seeds, Outcome::validity, shares, [Valid, Kept])),
    ];
    subsets.into_iter().filter_map(|(subset, figures)| Some((subset, figures?))).collect()
}

/// Averages one procedure's `tally` over the seeds. Returns `None` if any of them lacks it.
fn mean_tally<const N: usize>(
    seeds: &[Vec<Outcome>],
    procedure: usize,
    tally: impl Fn(&Outcome) -> Option<[f64; N]>,
) -> Option<[f64; N]> {
    let tallies: Vec<[f64; N]> = seeds.iter().map(|outcomes| tally(&outcomes[procedure])).collect::<Option<_>>()?;
    Some(std::array::from_fn(|at| tallies.iter().map(|tally| tally[at]).sum::<f64>() / seeds.len() as f64))
}

fn mean_tallies<const N: usize>(
    seeds: &[Vec<Outcome>],
    tally: impl Fn(&Outcome) -> Option<[f64; N]>,
) -> Vec<(Group, [f64; N])> {
    let mean = |procedure: usize| Some((seeds[0][procedure].group, mean_tally(seeds, procedure, &tally)?));
    (0..seeds.first().map_or(0, Vec::len)).filter_map(mean).collect()
}

fn summarize<const N: usize, const M: usize>(
    seeds: &[Vec<Outcome>],
    tally: impl Fn(&Outcome) -> Option<[f64; N]>,
    statistics: impl Fn([f64; N]) -> [f64; M],
    measures: [Measure; M],
) -> Option<BTreeMap<Measure, Figure>> {
    let over_seeds = GroupSums::from_iter(mean_tallies(seeds, &tally));
    let intervals = over_seeds.estimate(&statistics, measures.map(Measure::range))?.intervals;
    let of_seed =
        |outcomes| statistics(GroupSums::from_iter(mean_tallies(std::slice::from_ref(outcomes), &tally)).total());
    let values = seeds.iter().map(of_seed).collect::<Vec<_>>();
    let count = seeds.len() as f64;
    let figure = |at: usize| {
        let mean = values.iter().map(|own| own[at]).sum::<f64>() / count;
        let squares: f64 = values.iter().map(|own| (own[at] - mean).powi(2)).sum();
        Figure { mean, spread: (count > 1.0).then(|| (squares / (count - 1.0)).sqrt()), interval: Some(intervals[at]) }
    };
    Some(measures.into_iter().zip((0..M).map(figure)).collect())
}

impl Measure {
    fn range(self) -> Bounds {
        if self == Self::Tau { [-1.0, 1.0] } else { PROPORTION }
    }

    /// Returns what a procedure adds to the measure's numerator and denominator. Returns `None` if the denominator
    /// depends on the model, because two models cannot then be paired.
    fn parts(self, outcome: &Outcome) -> Option<[f64; 2]> {
        let [acc, pmr, tau, lcs] = outcome.row();
        let steps = outcome.truth.order.positions().len() as f64;
        match self {
            Self::Acc => Some([acc, 1.0]),
            Self::PooledAcc => Some([acc * steps, steps]),
            Self::Pmr => Some([pmr, 1.0]),
            Self::Tau => Some([tau, 1.0]),
            Self::Lcs => Some([lcs, 1.0]),
            Self::Accuracy => outcome.confusion(usize::MAX).map(|counts| [counts[0] + counts[3], counts.iter().sum()]),
            Self::Precision | Self::Recall | Self::F1 | Self::Valid | Self::Kept => None,
        }
    }

    /// Computes each row minus the row `best`, corrected for all the pairs of rows that could have been compared. That
    /// row gets `None`, as does one that lacks the measure.
    pub fn contrasts(self, rows: &[Vec<Vec<Outcome>>], best: usize) -> Vec<Option<Contrast>> {
        let procedures = &rows[best][0];
        let parts = |row: usize, procedure| mean_tally(&rows[row], procedure, |outcome| self.parts(outcome));
        let has_the_measure = |row: usize| (0..procedures.len()).any(|procedure| parts(row, procedure).is_some());
        let tested: Vec<usize> = (0..rows.len()).filter(|&row| row != best && has_the_measure(row)).collect();
        let differences = |(procedure, outcome): (usize, &Outcome)| {
            let [of_best, weight] = parts(best, procedure)?;
            let of_models = tested.iter().map(|&row| Some(parts(row, procedure)?[0] - of_best));
            Some((outcome.group, Differences { weight, of_models: of_models.collect::<Option<_>>()? }))
        };
        let groups = PairedGroups::of(procedures.iter().enumerate().filter_map(differences));
        let found = groups.filter(|_| !tested.is_empty()).map(|groups| groups.contrasts(self.range(), FLIPS));
        let scores = |row: usize, at| (mean_tally(&rows[row], at, |outcome| Some(outcome.row())), parts(row, at));
        let mut contrasts = vec![None; rows.len()];
        for (row, found) in tested.into_iter().zip(found.unwrap_or_default()) {
            let is_the_same = (0..procedures.len()).all(|procedure| scores(row, procedure) == scores(best, procedure));
            contrasts[row] = Some(if is_the_same { Contrast::NONE } else { found });
        }
        contrasts
    }
}
