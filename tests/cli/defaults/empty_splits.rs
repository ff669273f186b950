//! A split that was asked for is never empty.

use super::*;
use crate::train::with_dataset;

fn imported(records: impl IntoIterator<Item = Value>) -> Lab {
    let lab = Lab::new();
    lab.write_records("a.jsonl", records);
    lab.ok("import a.jsonl");
    lab
}

/// Noise in which each record's `key` is what `value_of` gives for its number.
fn noise_with(key: &str, procedures: usize, value_of: impl Fn(usize) -> String) -> Vec<Value> {
    let mut records: Vec<Value> = noise_records(0..procedures).collect();
    records.iter_mut().enumerate().for_each(|(at, record)| record[key] = json!(value_of(at)));
    records
}

#[test]
fn too_few_groups_stop_a_build_of_any_size() {
    let lab = imported(noise_with("group", 90, |at| format!("g{}", at % 2)));
    lab.fails("build --require text", 1, "the test split of pairwise would be empty").says("has 45 of the 90");
    assert!(!lab.path("hvo-data/datasets/wikihvo").exists());
    assert_eq!(sizes(&lab.json("build --require text --split 1:1:0")), [45, 45, 0]);

    imported(noise_records(0..2)).fails("build --require text", 1, "it has only 2 procedures").says("--split 1:0:0");
    assert_eq!(sizes(&imported(noise_records(0..3)).json("build --require text")), [1, 1, 1]);
}

#[test]
fn each_dataset_needs_every_split() {
    let lab = imported(noise_records(0..20).chain([json!({"steps": ["a", "b", "c", "d", "e", "f"]})]));
    let line = "build --require text --set dataset.wikihvo.filters.min_steps=6";
    lab.fails(line, 1, "the validation split of wikihvo would be empty").says("dataset.wikihvo.enabled=false");
}

#[test]
fn given_splits_are_completed_or_refused_and_a_test_set_needs_no_other() {
    let with_tests = |train: usize| noise_with("split", train + 2, |at| if at < 2 { "test" } else { "train" }.into());
    assert_eq!(sizes(&imported(with_tests(4)).json("build --require text")), [3, 1, 2]);
    imported(with_tests(1)).fails("build --require text", 1, "the validation split");
    assert_eq!(sizes(&imported(with_tests(0)).json("build --require text")), [0, 0, 2]);

    let mut leaking = with_tests(1);
    leaking[2]["steps"] = leaking[0]["steps"].clone();
    imported(leaking).fails("build --require text --split 1:0:1", 1, "the train split").says("--keep-leaks");
}

#[test]
fn a_fold_that_has_nothing_to_validate_on_is_refused() {
    // One fold is the large group, which cannot fill both of the other fold's remaining splits.
    let lab = with_dataset(noise_with("group", 23, |at| format!("g{}", at.min(3))), "1:0:0");
    let has_an_empty_split = |seed: &u32| {
        lab.ok(&format!("build --require text --split 1:0:0 --seed {seed}"));
        let ran = lab.run(&format!("train word-counts --folds 2 --run seed-{seed}"));
        assert!(!ran.stderr.contains("no validation scores"), "{}", ran.stderr);
        ran.code == Some(1) && ran.stderr.contains("would have an empty validation split")
    };
    assert!((0..8).any(|seed| has_an_empty_split(&seed)));
}
