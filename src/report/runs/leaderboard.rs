//! A leaderboard of runs for each test set.

use std::cmp::Reverse;

use hvo_core::console::count;
use hvo_core::console::scores::subset_rows;
use itertools::Itertools;
use maud::{Markup, html};

use super::{Run, Scored};
use crate::report::{panel, table_labelled};

type RankedRun<'a> = (&'a Run, &'a Scored);

/// Sorts by tau. A run that has seen part of the test set is not comparable, so it comes last.
pub fn ranked(runs: &[Run]) -> Vec<RankedRun<'_>> {
    let tau = |scored: &Scored| scored.found.scores.all.mean.tau.unwrap_or(f64::NEG_INFINITY);
    let scored = runs.iter().filter_map(|run| Some((run, run.scored.as_ref().ok()?)));
    scored.sorted_by(|(_, a), (_, b)| (a.seen() > 0).cmp(&(b.seen() > 0)).then(tau(b).total_cmp(&tau(a)))).collect()
}

pub fn section(runs: &[Run]) -> Markup {
    let by_test_set = ranked(runs)
        .into_iter()
        .into_group_map_by(|(_, scored)| (scored.dataset.manifest.stats.fingerprint, scored.split));
    let title = |leaderboard: &[RankedRun]| leaderboard[0].1.test_set(&leaderboard[0].0.definition);
    let test_sets = by_test_set.into_values().sorted_by_cached_key(|leaderboard| {
        (Reverse(leaderboard.len()), title(leaderboard), leaderboard[0].0.name.clone())
    });
    html! {
        @for leaderboard in test_sets { .panels { (panel(title(&leaderboard), table(&leaderboard))) } }
        @for run in runs { @if let Err(cause) = &run.scored { p { (run.link()) " has no scores: " (format!("{cause:#}")) } } }
    }
}

fn table(leaderboard: &[RankedRun]) -> Markup {
    let rows = subset_rows(leaderboard.iter().map(|(_, scored)| ("", &scored.found.scores.all)));
    table_labelled(&rows, |at, _| {
        let (run, scored) = leaderboard[at];
        html! {
            (run.link())
            @if scored.found.seen_in_training > 0 {
                span.tag.rejected { "too high: trained on " (count(scored.found.seen_in_training, "procedure")) " of these" }
            } @else if scored.seen() > 0 {
                span.tag.rejected { "not comparable: without " (count(scored.seen(), "procedure")) " that it trained on" }
            } @else if at == 0 && leaderboard.len() > 1 {
                span.tag.validation { "best" }
            }
        }
    })
}
