//! A leaderboard of runs for each test set.

use std::cmp::Reverse;

use hvo_core::console::count;
use hvo_core::console::scores::subset_rows;
use hvo_core::ordering::SubsetScores;
use itertools::Itertools;
use maud::{Markup, html};

use super::{CrossValidation, Run, Scored};
use crate::report::{Route, panel, table_labelled};

type RankedRun<'a> = (&'a Run, &'a Scored);

fn tau_of(scores: &SubsetScores) -> f64 {
    scores.mean.tau.unwrap_or(f64::NEG_INFINITY)
}

/// Sorts by tau. A run that has seen part of the test set is not comparable, so it comes last.
pub fn ranked(runs: &[Run]) -> Vec<RankedRun<'_>> {
    let tau = |scored: &Scored| tau_of(&scored.found.scores.all);
    let scored = runs.iter().filter_map(|run| Some((run, run.scored.as_ref().ok()?)));
    scored.sorted_by(|(_, a), (_, b)| (a.seen() > 0).cmp(&(b.seen() > 0)).then(tau(b).total_cmp(&tau(a)))).collect()
}

pub fn section(runs: &[Run], cross_validations: &[CrossValidation]) -> Markup {
    let is_pooled = |run: &Run| cross_validations.iter().any(|whole| run.cross_validation() == Some(whole.name));
    let by_dataset = cross_validations.iter().into_group_map_by(|whole| whole.folds[0].definition.dataset.fingerprint);
    let by_test_set = ranked(runs)
        .into_iter()
        .filter(|(run, _)| !is_pooled(run))
        .into_group_map_by(|(_, scored)| (scored.dataset.manifest.stats.fingerprint, scored.split));
    let title = |leaderboard: &[RankedRun]| leaderboard[0].1.test_set(&leaderboard[0].0.definition);
    let test_sets = by_test_set.into_values().sorted_by_cached_key(|leaderboard| {
        (Reverse(leaderboard.len()), title(leaderboard), leaderboard[0].0.name.clone())
    });
    html! {
        @for leaderboard in test_sets { .panels { (panel(title(&leaderboard), table(&leaderboard))) } }
        @for leaderboard in by_dataset.into_values().sorted_by_key(|leaderboard| leaderboard[0].name) {
            @let dataset = &leaderboard[0].folds[0].definition.dataset.name;
            .panels { (panel(format!("All of {dataset}, by cross-validation"), pooled_table(leaderboard))) }
        }
        @for run in runs { @if let Err(cause) = &run.scored { p { (run.link()) " has no scores: " (format!("{cause:#}")) } } }
    }
}

fn table(leaderboard: &[RankedRun]) -> Markup {
    let rows = subset_rows(leaderboard.iter().map(|(_, scored)| ("", &scored.found.scores.all)));
    let comparable = leaderboard.iter().filter(|(_, scored)| scored.seen() == 0);
    let comparable = comparable.map(|(_, scored)| &scored.found.scores.all).collect_vec();
    table_labelled(&rows, |at, _| {
        let (run, scored) = leaderboard[at];
        html! {
            (run.link())
            @if scored.found.seen_in_training > 0 {
                span.tag.rejected { "too high: trained on " (count(scored.found.seen_in_training, "procedure")) " of these" }
            } @else if scored.seen() > 0 {
                span.tag.rejected { "not comparable: without " (count(scored.seen(), "procedure")) " that it trained on" }
            } @else if leaderboard.len() > 1 {
                (tag_of_best(&scored.found.scores.all, &comparable))
            }
        }
    })
}

fn pooled_table(mut leaderboard: Vec<&CrossValidation>) -> Markup {
    leaderboard.sort_by(|a, b| tau_of(&b.scores).total_cmp(&tau_of(&a.scores)));
    let all = leaderboard.iter().map(|whole| &whole.scores).collect_vec();
    table_labelled(&subset_rows(all.iter().map(|&scores| ("", scores))), |at, _| {
        let CrossValidation { name, folds, scores } = leaderboard[at];
        html! {
            (folds[0].definition.marked(name))
            small { " folds" @for (number, fold) in (1..).zip(folds) { " " a href=(Route::run(&fold.name)) { (number) } } }
            @if all.len() > 1 { (tag_of_best(scores, &all)) }
        }
    })
}

/// Scores tie if the table shows the same tau for them. `all` is sorted, and has `own` in it.
fn tag_of_best(own: &SubsetScores, all: &[&SubsetScores]) -> Markup {
    let is_best = |scores: &SubsetScores| (1e3 * tau_of(scores)).round() == (1e3 * tau_of(all[0])).round();
    let is_tie = all.get(1).is_some_and(|second| is_best(second));
    html! { @if is_best(own) { span.tag.validation { (if is_tie { "tied" } else { "best" }) } } }
}
