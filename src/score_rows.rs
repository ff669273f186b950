//! Scores for people: percentages as the papers print them, each with its 95% interval.

use hvo_model::ordering::{PairScores, Retrieval, Scores, SubsetScores};

/// The header, then the rows.
pub type Rows = Vec<[String; 6]>;

pub fn percent(value: f64, [low, high]: [f64; 2]) -> String {
    format!("{:.1} [{:.1}, {:.1}]", 100.0 * value, 100.0 * low, 100.0 * high)
}

pub fn subset_rows<'a>(rows: impl IntoIterator<Item = (&'a str, &'a SubsetScores)>) -> Rows {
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
    [["", "n", "Acc", "PMR", "tau", "LCS"].map(String::from)].into_iter().chain(rows.into_iter().map(row)).collect()
}

/// The table of orders, then those of pairs and of retrieval where there are such scores.
pub fn rows_of(scores: &Scores) -> Vec<Rows> {
    let mut tables = vec![subset_rows([("short", &scores.short), ("long", &scores.long), ("all", &scores.all)])];
    if let Some(pairs) = &scores.pairs {
        let row = |name: &str, PairScores { n, value, intervals }: &PairScores| {
            let [accuracy, f1] = [percent(value.accuracy, intervals.accuracy), percent(value.f1, intervals.f1)];
            let [precision, recall] =
                [percent(value.precision, intervals.precision), percent(value.recall, intervals.recall)];
            [name.into(), n.to_string(), accuracy, precision, recall, f1]
        };
        let header = ["pairs", "n", "Accuracy", "Precision", "Recall", "F1"].map(String::from);
        tables.push(vec![header, row("adjacent", &pairs.adjacent), row("all", &pairs.all)]);
    }
    if let Some(Retrieval { n, candidates, value, intervals }) = &scores.retrieval {
        let [r1, r5, r10] = [(value.r1, intervals.r1), (value.r5, intervals.r5), (value.r10, intervals.r10)]
            .map(|(v, range)| percent(v, range));
        let header = ["retrieval", "n", "among", "R@1", "R@5", "R@10"].map(String::from);
        tables.push(vec![header, ["media to text".into(), n.to_string(), format!("{candidates:.0}"), r1, r5, r10]]);
    }
    tables
}
