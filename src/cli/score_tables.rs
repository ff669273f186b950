//! Scores for people: percentages as the papers print them, each with its 95% interval.

use hvo_model::ordering::{BeamMisses, PairScores, Retrieval, Scores, SubsetScores};

use super::output::table;
use crate::console::count;

fn percent(value: f64, [low, high]: [f64; 2]) -> String {
    format!("{:.1} [{:.1}, {:.1}]", 100.0 * value, 100.0 * low, 100.0 * high)
}

pub fn subset_table<'a>(rows: impl IntoIterator<Item = (&'a str, &'a SubsetScores)>) -> String {
    let row = |(name, SubsetScores { n, mean, intervals }): (&str, &SubsetScores)| {
        let cell =
            |value: Option<f64>, interval| value.zip(interval).map_or("-".into(), |(v, range)| percent(v, range));
        let tau = mean
            .tau
            .zip(intervals.tau)
            .map_or("-".into(), |(tau, [low, high])| format!("{tau:.3} [{low:.3}, {high:.3}]"));
        let [acc, pmr, lcs] =
            [cell(mean.acc, intervals.acc), cell(mean.pmr, intervals.pmr), cell(mean.lcs, intervals.lcs)];
        [name.into(), n.to_string(), acc, pmr, tau, lcs]
    };
    table(1, [["", "n", "Acc", "PMR", "tau", "LCS"].map(String::from)].into_iter().chain(rows.into_iter().map(row)))
}

pub fn score_tables(scores: &Scores) -> String {
    let mut parts = vec![subset_table([("short", &scores.short), ("long", &scores.long), ("all", &scores.all)])];
    if let Some(pairs) = &scores.pairs {
        let row = |name: &str, PairScores { n, value, intervals }: &PairScores| {
            let [accuracy, f1] = [percent(value.accuracy, intervals.accuracy), percent(value.f1, intervals.f1)];
            let [precision, recall] =
                [percent(value.precision, intervals.precision), percent(value.recall, intervals.recall)];
            [name.into(), n.to_string(), accuracy, precision, recall, f1]
        };
        let header = ["pairs", "n", "Accuracy", "Precision", "Recall", "F1"].map(String::from);
        parts.push(table(1, [header, row("adjacent", &pairs.adjacent), row("all", &pairs.all)]));
    }
    if let Some(Retrieval { n, candidates, value, intervals }) = &scores.retrieval {
        let [r1, r5, r10] = [(value.r1, intervals.r1), (value.r5, intervals.r5), (value.r10, intervals.r10)]
            .map(|(v, range)| percent(v, range));
        let header = ["retrieval", "n", "among", "R@1", "R@5", "R@10"].map(String::from);
        parts
            .push(table(1, [header, ["media to text".into(), n.to_string(), format!("{candidates:.0}"), r1, r5, r10]]));
    }
    let mut notes = "Short is 3 steps or fewer. Brackets are 95% bootstrap intervals over procedures.\n".to_owned();
    if let Some(BeamMisses { n, missed }) = scores.beam {
        notes +=
            &format!("The beam misses the best order in {missed} of {} searched exactly.\n", count(n, "procedure"));
    }
    parts.join("\n") + "\n" + &notes
}
