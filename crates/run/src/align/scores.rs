//! Scores an alignment against the times that its input had.

use std::fmt::{self, Display, Formatter};
use std::ops::Range;

use hvo_core::console::count;
use hvo_core::console::scores::percent;
use hvo_core::ordering::{Estimate, Group, GroupSums, PROPORTION};
use hvo_core::procedure::Step;
use itertools::Itertools;
use serde::ser::{Serialize, SerializeMap, Serializer};

use super::Aligned;
use super::placing::{MATCHING_OVERLAP, overlap};

/// Each metric has a key for JSON and a name for tables.
type Names = &'static [(&'static str, &'static str)];
const OF_PLACED: Names = &[("middle", "Middle within the given span"), ("iou", "Mean IoU")];
const OF_PROPOSED: Names = &[
    ("f1", "F1 at IoU 0.5"),
    ("precision", "Precision"),
    ("recall", "Recall"),
    ("equal_parts_f1", "F1 of equal parts, given their number"),
];

pub struct AlignmentScores {
    /// This counts the steps that had times.
    steps: usize,
    names: Names,
    values: Vec<f64>,
    intervals: Vec<[f64; 2]>,
}

/// A missing end is the next start, or the recording's end.
pub fn spans_of(steps: &[Step], duration: f64) -> Vec<Option<Range<f64>>> {
    let span = |step: &Step| {
        let start = step.start.or(step.end.map(|_| 0.0))?;
        let later_starts = steps.iter().filter_map(|other| other.start).filter(|&other| other > start);
        Some(start..step.end.unwrap_or_else(|| later_starts.fold(duration, f64::min)))
    };
    steps.iter().map(span).collect()
}

impl AlignmentScores {
    /// Returns `None` if no step had times. If there are both written and proposed steps, it scores the written.
    pub fn of(all: &[Aligned]) -> Option<Self> {
        let timed = all.iter().filter(|one| one.given.iter().any(Option::is_some));
        let (proposed, placed): (Vec<_>, Vec<_>) = timed.partition(|one| one.is_proposed);
        let group = |one: &Aligned| Group::named(&one.procedure.group);
        if !placed.is_empty() {
            let group_sums: GroupSums<3> = placed.into_iter().map(|one| (group(one), tally_placed(one))).collect();
            let estimate =
                group_sums.estimate(|[steps, middles, ious]| [middles / steps, ious / steps], [PROPORTION; 2])?;
            return Some(Self::new(group_sums.total()[0], OF_PLACED, estimate));
        }
        let group_sums: GroupSums<4> = proposed.into_iter().map(|one| (group(one), tally_proposed(one))).collect();
        let statistics = |[steps, proposed, matched, by_equal_parts]: [f64; 4]| {
            let precision = matched / proposed.max(f64::MIN_POSITIVE);
            [2.0 * matched / (steps + proposed), precision, matched / steps, by_equal_parts / steps]
        };
        Some(Self::new(group_sums.total()[0], OF_PROPOSED, group_sums.estimate(statistics, [PROPORTION; 4])?))
    }

    fn new<const N: usize>(steps: f64, names: Names, Estimate { values, intervals }: Estimate<N>) -> Self {
        Self { steps: steps as usize, names, values: values.into(), intervals: intervals.into() }
    }
}

/// A step that is not found scores nothing.
fn tally_placed(one: &Aligned) -> [f64; 3] {
    let found = spans_of(&one.procedure.steps, one.duration());
    let pairs = one.given.iter().zip(&found).filter_map(|(given, found)| Some((given.as_ref()?, found.as_ref()?)));
    let has_the_middle = |(given, found): &(&Range<f64>, &Range<f64>)| given.contains(&found.start.midpoint(found.end));
    let middles = pairs.clone().filter(has_the_middle).count();
    [one.given.iter().flatten().count() as f64, middles as f64, pairs.map(|(given, found)| overlap(given, found)).sum()]
}

fn tally_proposed(one: &Aligned) -> [f64; 4] {
    let given = one.given.iter().flatten().collect_vec();
    let proposed = spans_of(&one.procedure.steps, one.duration()).into_iter().flatten().collect_vec();
    let part = one.duration() / given.len() as f64;
    let equal_parts = (0..given.len()).map(|at| at as f64 * part..(at + 1) as f64 * part).collect_vec();
    // Each span matches at most one step.
    let matches = |spans: &[Range<f64>]| {
        let matching = |step: &&Range<f64>| spans.iter().position(|span| overlap(span, step) >= MATCHING_OVERLAP);
        given.iter().filter_map(matching).unique().count()
    };
    [given.len(), proposed.len(), matches(&proposed), matches(&equal_parts)].map(|number| number as f64)
}

impl Serialize for AlignmentScores {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let keys = || self.names.iter().map(|&(key, _)| key);
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("n", &self.steps)?;
        keys().zip(&self.values).try_for_each(|(key, value)| map.serialize_entry(key, value))?;
        map.serialize_entry("intervals", &std::collections::BTreeMap::from_iter(keys().zip(&self.intervals)))?;
        map.end()
    }
}

impl Display for AlignmentScores {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        let figures = self.values.iter().zip(&self.intervals).map(|(&value, &interval)| percent(value, interval));
        let rows = self.names.iter().zip(figures).map(|((_, name), figure)| [name.to_string(), figure]);
        write!(
            out,
            "Against the given times of {}, in percent:\n{}",
            count(self.steps, "step"),
            hvo_core::console::table(1, rows)
        )
    }
}
