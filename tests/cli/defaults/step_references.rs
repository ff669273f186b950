//! A reference to another step does not reveal a position.

use super::*;
use crate::support::records_in;
use crate::train::with_dataset;

#[test]
fn a_dataset_masks_the_number_and_an_answer_keeps_the_users_words() {
    let steps = ["Step 2 feet to the left.", "Fold the dough from step one.", "Repeat steps 1-2 for 3 minutes."];
    let lab = with_dataset([json!({"steps": steps})], "1:0:0");
    let stored = || {
        let mut lines = records_in(&lab.read("hvo-data/datasets/wikihvo/steps.jsonl"));
        lines.sort_by_key(|line| line["position"].as_u64());
        lines.iter().map(|line| line["headline"].clone()).collect::<Vec<_>>()
    };
    assert_eq!(stored(), [steps[0], "Fold the dough from step N.", "Repeat steps N-N for 3 minutes."]);

    lab.ok("train word-counts");
    lab.write("mine.txt", steps.join("\n"));
    lab.ok("order word-counts mine.txt").says(steps[1]).says(steps[2]);

    lab.ok("build --require text --split 1:0:0 --set dataset.wikihvo.filters.strip_step_numbers=false");
    assert_eq!(stored(), steps);
}
