//! A damaged file gives an error, and never an answer.

use super::*;
use crate::compatibility::copy_of;
use crate::support::{Ran, wait_until};

/// Runs `check` while the file's byte `at` some place is another.
fn with_damage(lab: &Lab, file: &str, at: impl Fn(&[u8]) -> usize, check: impl Fn()) {
    let whole = std::fs::read(lab.path(file)).unwrap();
    let mut damaged = whole.clone();
    damaged[at(&whole)] ^= 1;
    lab.write(file, damaged);
    check();
    lab.write(file, whole);
}

/// Just after the first place where `bytes` have `mark`.
fn after(mark: &'static [u8]) -> impl Fn(&[u8]) -> usize {
    move |bytes| memchr::memmem::find(bytes, mark).unwrap() + mark.len()
}

#[test]
fn every_file_of_a_dataset_is_checked_as_it_is_read() {
    for lab in [with_pictures(8), copy_of("1")] {
        let fails = |line: &'static str| drop(lab.fails(line, 1, "damaged"));
        let shard = "hvo-data/datasets/wikihvo/data/train-00000-of-00001.tar";
        with_damage(&lab, shard, after(br#""headline":""#), || fails("train word-counts"));
        with_damage(&lab, shard, after(b"JFIF\0\x01"), || fails("export --format parquet --out out"));

        let links = "hvo-data/datasets/wikihvo/links.jsonl";
        lab.write(links, lab.read(links).split_inclusive('\n').skip(1).collect::<String>());
        ["export --format jsonl --out out", "export --format links --out out"].into_iter().for_each(fails);
        assert!(!lab.path("out").exists());
        lab.write("hvo-data/datasets/wikihvo/rejected.jsonl", "\n");
        fails("stats --rejected");
    }
}

#[test]
fn every_file_of_a_run_is_checked() {
    let lab = with_pictures(8);
    lab.ok("train pairwise --pipeline tiny.toml");
    let files = lab.files("hvo-data/runs/pairwise/model");
    assert_eq!(files.len(), 10);
    for file in files.keys().filter(|file| !file.ends_with("checksums.json")) {
        let file = format!("hvo-data/runs/pairwise/model/{}", file.display());
        with_damage(
            &lab,
            &file,
            |bytes| bytes.len() / 2,
            || drop(lab.fails("order pairwise steps.jsonl", 1, "damaged")),
        );
    }
    let weights = "hvo-data/runs/pairwise/model/weights.safetensors";
    with_damage(
        &lab,
        weights,
        |bytes| bytes.len() - 1,
        || {
            lab.fails("train pairwise --pipeline tiny.toml --init pairwise --run next", 1, "damaged");
            lab.run("verify").says("weights.safetensors is missing or damaged");
        },
    );
    std::fs::remove_file(lab.path("hvo-data/runs/pairwise/model/checksums.json")).unwrap();
    lab.fails("eval pairwise", 1, "is not whole");
}

#[test]
fn training_does_not_continue_from_a_damaged_checkpoint() {
    let lab = with_pictures(8);
    let state = "hvo-data/runs/vota/checkpoint/state.safetensors";
    let mut training = lab.command("train vota --pipeline tiny.toml --epochs 100000").spawn().unwrap();
    wait_until(|| lab.path(state).exists());
    training.kill().unwrap();
    Ran::of(training);
    with_damage(
        &lab,
        state,
        |bytes| bytes.len() / 2,
        || drop(lab.fails("train vota", 1, "state.safetensors is damaged")),
    );
}
