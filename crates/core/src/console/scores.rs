//! Scores for people: percentages as the papers print them, each with its 95% interval.

use crate::ordering::{
    BeamMisses, Detection, PairScores, Proportion, Reliability, Replies, Retrieval, Scores, SubsetScores, Validity,
};

use super::{count, table};

/// The first row is the header.
pub type Rows = Vec<Vec<String>>;

pub fn percent(value: f64, [low, high]: [f64; 2]) -> String {
    format!("{:.1} [{:.1}, {:.1}]", 100.0 * value, 100.0 * low, 100.0 * high)
}

pub fn subset_rows<'a, Name: Into<String>>(rows: impl IntoIterator<Item = (Name, &'a SubsetScores)>) -> Rows {
    let row = |(name, SubsetScores { n, groups, mean, intervals }): (Name, &SubsetScores)| {
        let cell =
            |value: Option<f64>, interval| value.zip(interval).map_or("-".into(), |(v, range)| percent(v, range));
        let tau = mean
            .tau
            .zip(intervals.tau)
            .map_or("-".into(), |(tau, [low, high])| format!("{tau:.3} [{low:.3}, {high:.3}]"));
        let [acc, pmr, lcs] =
            [cell(mean.acc, intervals.acc), cell(mean.pmr, intervals.pmr), cell(mean.lcs, intervals.lcs)];
        [name.into(), n.to_string(), groups.to_string(), acc, pmr, tau, lcs].into()
    };
    [["", "n", "groups", "Acc", "PMR", "tau", "LCS"].map(String::from).into()]
        .into_iter()
        .chain(rows.into_iter().map(row))
        .collect()
}

/// Returns the table of ordering metrics, and one each for any constraints, pairs and retrieval.
pub fn rows_of(scores: &Scores) -> Vec<Rows> {
    let mut tables = vec![subset_rows([("short", &scores.short), ("long", &scores.long), ("all", &scores.all)])];
    if let Some(Validity { n, valid, kept }) = scores.constraints {
        let [valid, kept] = [valid, kept].map(|share| percent(share.value, share.interval));
        let header = ["", "n", "Valid", "Kept"].map(String::from).into();
        tables.push(vec![header, vec!["with `before`".into(), n.to_string(), valid, kept]]);
    }
    if let Some(pairs) = &scores.pairs {
        let row = |name: &str, PairScores { n, value, intervals }: &PairScores| {
            let [accuracy, f1] = [percent(value.accuracy, intervals.accuracy), percent(value.f1, intervals.f1)];
            let [precision, recall] =
                [percent(value.precision, intervals.precision), percent(value.recall, intervals.recall)];
            vec![name.into(), n.to_string(), accuracy, precision, recall, f1]
        };
        let header = ["pairs", "n", "Accuracy", "Precision", "Recall", "F1"].map(String::from).into();
        tables.push(vec![header, row("adjacent", &pairs.adjacent), row("all", &pairs.all)]);
    }
    if let Some(Retrieval { n, candidates, value, intervals }) = &scores.retrieval {
        let [r1, r5, r10] = [(value.r1, intervals.r1), (value.r5, intervals.r5), (value.r10, intervals.r10)]
            .map(|(v, range)| percent(v, range));
        let header = ["retrieval", "n", "among", "R@1", "R@5", "R@10"].map(String::from).into();
        tables.push(vec![header, vec!["media to text".into(), n.to_string(), format!("{candidates:.0}"), r1, r5, r10]]);
    }
    tables
}

pub fn subset_table<'a>(rows: impl IntoIterator<Item = (impl Into<String>, &'a SubsetScores)>) -> String {
    table(1, subset_rows(rows))
}

pub fn score_tables(scores: &Scores) -> String {
    let tables: Vec<String> = rows_of(scores).into_iter().map(|rows| table(1, rows)).collect();
    let mut notes = "Short is 3 steps or fewer. Brackets are 95% intervals, from resampling groups.\n".to_owned();
    if let Some(BeamMisses { n, missed }) = scores.beam {
        notes +=
            &format!("The beam misses the best order in {missed} of {} searched exactly.\n", count(n, "procedure"));
    }
    if let Some(Reliability { n, error, .. }) = scores.calibration {
        notes += &format!("The calibration error is {error:.3}, over {} of neighbours.\n", count(n, "pair"));
    }
    notes.extend(scores.replies.map(|replies| note_on_replies(replies) + "\n"));
    tables.join("\n") + "\n" + &notes
}

pub fn note_on_replies(Replies { n, bad }: Replies) -> String {
    format!("{bad} of the model's {n} replies were no order. A procedure without a good one scores as chance does.")
}

/// Says how many procedures that a run saw in training were left out of its scores, and how many were scored.
pub fn notes_on_seen(left_out: usize, scored: usize) -> impl Iterator<Item = String> {
    let notes = [
        (left_out, format!("Left out {} that training has seen.", count(left_out, "procedure"))),
        (scored, format!("Too high: training has seen {}.", count(scored, "scored procedure"))),
    ];
    notes.into_iter().filter_map(|(procedures, note)| (procedures > 0).then_some(note))
}

pub fn detection_table(found: &Detection) -> String {
    let rows = [
        ("a valid order (false alarms)", found.false_alarms),
        ("two neighbours swapped", found.neighbours_swapped),
        ("the first and last step exchanged", found.ends_exchanged),
        ("a step moved 3 places or more", found.moved),
        ("the same, with that step as the suspect", found.moved_and_named),
    ];
    let rows = rows.map(|(fault, Proportion { value, interval })| [fault.to_owned(), percent(value, interval)]);
    format!("\nAlarms of `hvo check`, on {} of 4 to 10 steps:\n{}", count(found.n, "procedure"), table(1, rows))
}
