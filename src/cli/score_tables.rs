//! Scores as text.

use hvo_model::ordering::{BeamMisses, Detection, Scores, Share, SubsetScores};

use super::output::table;
use crate::console::count;
use crate::score_rows::{percent, rows_of, subset_rows};

pub fn subset_table<'a>(rows: impl IntoIterator<Item = (&'a str, &'a SubsetScores)>) -> String {
    table(1, subset_rows(rows))
}

pub fn score_tables(scores: &Scores) -> String {
    let tables: Vec<String> = rows_of(scores).into_iter().map(|rows| table(1, rows)).collect();
    let mut notes = "Short is 3 steps or fewer. Brackets are 95% bootstrap intervals over procedures.\n".to_owned();
    if let Some(BeamMisses { n, missed }) = scores.beam {
        notes +=
            &format!("The beam misses the best order in {missed} of {} searched exactly.\n", count(n, "procedure"));
    }
    tables.join("\n") + "\n" + &notes
}

pub fn detection_table(found: &Detection) -> String {
    let rows = [
        ("the true order (false alarms)", found.false_alarms),
        ("two neighbours swapped", found.neighbours_swapped),
        ("the first and last step exchanged", found.ends_exchanged),
        ("a step moved 3 places or more", found.moved),
        ("the same, with that step as the suspect", found.moved_and_named),
    ];
    let rows = rows.map(|(fault, Share { value, interval })| [fault.to_owned(), percent(value, interval)]);
    format!("\nAlarms of `hvo check`, on {} of 4 to 10 steps:\n{}", count(found.n, "procedure"), table(1, rows))
}
