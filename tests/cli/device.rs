//! Training and scoring on a device that is not the CPU, and that fails as a GPU does.

use hvo_core::random::Rng;
use hvo_model::encoders::miniature;
use hvo_model::methods::{Category, Entry};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::support::{Lab, Ran, noise_records, records_in, wait_until};

const AMPLE: usize = 1 << 40;
/// The devices draw their dropout differently, so they agree only without it.
const STILL: &str = "--set vota.dropout=0 --set pairwise.dropout=0 --set baselines.dropout=0 \
    --set joint.dropout=0 --set joint.media_dropout=0 --set joint.feature_dropout=0";

/// 16 procedures to train on, and 4 each for validation and test. Their steps have words and a picture.
fn lab_with_dropout(dropout: f64) -> Lab {
    let lab = Lab::new();
    lab.write_tiny_pipeline();
    miniature::write_bert(&lab.path("tiny-bert"), dropout).unwrap();
    miniature::write_bart(&lab.path("tiny-bart"), dropout).unwrap();
    let mut rng = Rng::new(1);
    for number in 0..8 {
        let picture = image::RgbImage::from_fn(8, 8, |_, _| [(); 3].map(|()| rng.below(256) as u8).into());
        picture.save(lab.path(&format!("{number}.png"))).unwrap();
    }
    let with_pictures = |(id, mut record): (usize, Value)| {
        for (at, step) in record["steps"].as_array_mut().unwrap().iter_mut().enumerate() {
            step["image"] = json!(format!("{}.png", (id + at) % 8));
        }
        record["split"] = json!(["train", "train", "train", "train", "validation", "test"][id / 4]);
        record
    };
    lab.write_records("steps.jsonl", noise_records(0..24).enumerate().map(with_pictures));
    lab.ok("import steps.jsonl");
    lab.ok("build --require image --groups-only");
    lab
}

fn train(model: &str, run: &str, flags: &str) -> String {
    let corpus = if model == "pretrain" { "--corpus corpus.jsonl" } else { "" };
    format!("train {model} --run {run} --pipeline tiny.toml {corpus} {flags}")
}

fn logged(lab: &Lab, run: &str, keys: &[&str]) -> Vec<f64> {
    let lines = records_in(&lab.read(&format!("hvo-data/runs/{run}/metrics.jsonl")));
    lines.iter().flat_map(|line| keys.iter().filter_map(|&key| line[key].as_f64())).collect()
}

fn curve(lab: &Lab, run: &str) -> Vec<f64> {
    logged(lab, run, &["loss", "gradient_norm"])
}

#[track_caller]
fn assert_close(found: &[f64], expected: &[f64], tolerance: f64, what: &str) {
    let is_close = |(found, expected): (&f64, &f64)| (found - expected).abs() <= tolerance * expected.abs();
    assert!(!found.is_empty() && found.len() == expected.len(), "{what}: {found:?} and {expected:?}");
    assert!(found.iter().zip(expected).all(is_close), "{what}: {found:?} and {expected:?}");
}

/// Stops training as soon as it has logged anything, and continues it.
fn train_with_a_break(lab: &Lab, line: &str, run: &str) {
    let child = lab.on_second_device(line).spawn().unwrap();
    wait_until(|| lab.path(&format!("hvo-data/runs/{run}/metrics.jsonl")).exists());
    kill_process(Pid::from_child(&child), Signal::INT).unwrap();
    Ran::of(child).says("which is saved");
    lab.run_on_second_device(line, AMPLE).ok().says("Continuing from step");
}

fn assert_trains_resumes_and_scores_as_on_the_cpu(lab: &Lab, model: &str, flags: &str) {
    std::fs::remove_dir_all(lab.path("hvo-data/runs")).ok();
    // Later gradients jump apart where rounding has put a unit on the other side of a ReLU's kink.
    let first_update = format!("{STILL} --max-steps 1 {flags}");
    lab.ok(&train(model, "cpu-once", &first_update));
    lab.run_on_second_device(&train(model, "second-once", &first_update), AMPLE).ok();
    assert_close(&curve(lab, "second-once"), &curve(lab, "cpu-once"), 1e-4, model);

    let flags = format!("{STILL} --epochs 9 --max-steps 8 {flags}");
    lab.ok(&train(model, "cpu", &flags));
    // These two have no updates to be stopped between.
    if ["random", "word-counts"].contains(&model) {
        lab.run_on_second_device(&train(model, "second", &flags), AMPLE).ok();
    } else {
        train_with_a_break(lab, &train(model, "second", &flags), "second");
    }
    let losses = |run| logged(lab, run, &["loss"]);
    assert_close(&losses("second"), &losses("cpu"), 1e-3, model);
    assert_scores_as_on_the_cpu(lab, "second");
}

fn assert_scores_as_on_the_cpu(lab: &Lab, run: &str) {
    // Every procedure has the same few images.
    let eval = |file: &str| format!("eval {run} --dataset wikihvo --predictions {file} --set include_seen=true");
    lab.ok(&eval("cpu.jsonl"));
    lab.run_on_second_device(&eval("second.jsonl"), AMPLE).ok().usage();
    assert_eq!(
        lab.read("second.jsonl"),
        lab.read("cpu.jsonl"),
        "{}",
        lab.read(&format!("hvo-data/runs/{run}/model/model.json"))
    );
}

#[test]
fn the_papers_models_and_pretraining_train_resume_and_score_as_on_the_cpu() {
    let lab = lab_with_dropout(0.0);
    lab.write_records("corpus.jsonl", noise_records(100..140));
    for (model, flags) in [
        ("pretrain", ""),
        ("vota", ""),
        ("vota", "--pipeline released --set vota.train.accumulate=2"),
        ("pairwise", "--set pairwise.head=next-sentence"),
        ("pairwise", "--set pairwise.tune_vision=true --set pairwise.augment=false"),
    ] {
        assert_trains_resumes_and_scores_as_on_the_cpu(&lab, model, flags);
    }
}

/// Every second one, so that two tests share the work.
fn assert_baselines_work_as_on_the_cpu(first: usize) {
    let lab = lab_with_dropout(0.0);
    for baseline in Entry::all().filter(|entry| entry.category == Category::Baseline).skip(first).step_by(2) {
        assert_trains_resumes_and_scores_as_on_the_cpu(&lab, baseline.name, "");
    }
}

#[test]
fn half_of_the_baselines_train_resume_and_score_as_on_the_cpu() {
    assert_baselines_work_as_on_the_cpu(0);
}

#[test]
fn the_other_baselines_train_resume_and_score_as_on_the_cpu() {
    assert_baselines_work_as_on_the_cpu(1);
}

#[test]
fn bfloat16_with_packed_attention_stays_near_the_cpus_float32() {
    let lab = lab_with_dropout(0.0);
    for model in ["vota", "pairwise", "joint"] {
        // joint's own layers then have a head size of 4, which FlashAttention does not take.
        let flags = format!("{STILL} --max-steps 1 --set joint.heads=8");
        lab.ok(&train(model, &format!("{model}-cpu"), &flags));
        let in_bf16 = format!("{flags} --set {model}.train.precision=bf16");
        lab.run_on_second_device(&train(model, model, &in_bf16), AMPLE).ok();
        assert_close(&curve(&lab, model), &curve(&lab, &format!("{model}-cpu")), 5e-2, model);
    }
}

/// The operations of one update of VOTA in bfloat16, with the paper's number of layers and narrow ones.
fn operations_of_an_update(lab: &Lab) -> usize {
    miniature::write_deep_bart(&lab.path("deep-bart"), 0.1, 12).unwrap();
    let depth = "--set vota.inputs.text_encoder=deep-bart --set vota.step_layers=2 --set vota.sequence_layers=2";
    // The first run also fills the cache of features. All updates lie within one epoch.
    let [_, few, more] = [4, 2, 4].map(|updates| {
        std::fs::remove_dir_all(lab.path("hvo-data/runs")).ok();
        let flags = format!("{depth} --set vota.train.precision=bf16 --set vota.beam=1 --max-steps {updates}");
        lab.run_on_second_device(&train("vota", "vota", &flags), AMPLE).ok().usage().operations
    });
    (more - few) / 2
}

#[test]
fn an_update_dispatches_at_most_three_fifths_of_what_separate_projections_and_casts_did() {
    /// Counted in the same way at commit 1878014.
    const WITH_SEPARATE_PROJECTIONS_AND_CASTS: usize = 2_068;
    let operations = operations_of_an_update(&lab_with_dropout(0.1));
    println!("hvo dispatches {operations} operations for an update");
    assert!(5 * operations <= 3 * WITH_SEPARATE_PROJECTIONS_AND_CASTS, "{operations}");
}

mod python {
    use std::process::{Command, Stdio};

    use super::*;
    use crate::support::repository;

    #[test]
    #[ignore = "needs Python's packages"]
    fn an_update_dispatches_fewer_operations_than_the_pytorch_references() {
        let lab = lab_with_dropout(0.1);
        let own = operations_of_an_update(&lab);
        let mut script = Command::new(repository().join("scripts/python-tools"));
        script.args(["twins", "python"]).arg(repository().join("tests/reference/updates.py")).arg(lab.path("hvo-data"));
        let counted = Ran::of(script.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()).ok();
        let references: usize = counted.stdout.trim().parse().unwrap();
        println!("hvo dispatches {own} operations for an update, and the PyTorch reference {references}");
        assert!(own < references, "{own} and {references}");
    }
}

#[test]
fn joint_and_the_language_model_work_as_on_the_cpu() {
    let lab = lab_with_dropout(0.0);
    assert_trains_resumes_and_scores_as_on_the_cpu(&lab, "joint", "");
    lab.run_on_second_device(&train("language-model", "untrained", ""), AMPLE).ok();
    assert_scores_as_on_the_cpu(&lab, "untrained");
}

#[test]
fn a_resumed_run_has_the_dropout_of_an_unbroken_one() {
    let lab = lab_with_dropout(0.1);
    lab.run_on_second_device(&train("vota", "unbroken", "--epochs 3"), AMPLE).ok();
    train_with_a_break(&lab, &train("vota", "broken", "--epochs 3"), "broken");
    assert!(lab.files("hvo-data/runs/broken/model") == lab.files("hvo-data/runs/unbroken/model"));
}

#[test]
fn the_host_waits_once_in_ten_updates() {
    let lab = lab_with_dropout(0.1);
    // Small batches keep all updates within one epoch, so that both runs validate and save as often.
    for (model, flags) in [
        ("vota", "--set vota.train.batch=1"),
        ("pairwise", "--set pairwise.train.batch=1"),
        ("pairwise", "--set pairwise.train.batch=1 --set pairwise.tune_vision=true"),
    ] {
        // The first run also fills the cache of features.
        let [_, few, more] = [16, 5, 15].map(|updates| {
            std::fs::remove_dir_all(lab.path("hvo-data/runs")).ok();
            let line = train(model, "counted", &format!("--max-steps {updates} {flags}"));
            lab.run_on_second_device(&line, AMPLE).ok().usage().waits
        });
        assert_eq!(more - few, 1, "{model} {flags}");
    }
}

#[test]
fn a_batch_that_does_not_fit_is_learned_in_pieces_with_the_same_gradient() {
    const SAID: &str = "split into micro-batches";
    let lab = lab_with_dropout(0.0);
    // Frozen features, which the first run caches, would otherwise take the most memory.
    lab.run_on_second_device(&train("vota", "first", ""), AMPLE).ok();
    let flags = format!("{STILL} --pipeline released --set vota.train.batch=16 --epochs 4");
    let whole = lab.run_on_second_device(&train("vota", "whole", &flags), AMPLE).ok();
    assert!(!whole.stderr.contains(SAID));

    let pieces = lab.run_on_second_device(&train("vota", "pieces", &flags), whole.usage().peak_bytes / 2).ok();
    assert_eq!(pieces.stderr.matches(SAID).count(), 1, "{}", pieces.stderr);
    assert_close(&curve(&lab, "pieces"), &curve(&lab, "whole"), 1e-3, "in pieces");
}

#[test]
fn a_procedure_that_does_not_fit_names_the_setting_that_makes_it_fit() {
    let lab = Lab::new();
    lab.write_tiny_pipeline();
    let steps: Vec<String> = (0..120).map(|number| format!("add {number}")).collect();
    lab.write_records("steps.jsonl", noise_records(0..6).chain([json!({"id": "long", "steps": steps})]));
    lab.ok("import steps.jsonl");
    lab.ok("build --require text --split 1:0:0");
    let windowed = train("vota", "windowed", "--set vota.train.window=60");
    let capacity = lab.run_on_second_device(&windowed, AMPLE).ok().usage().peak_bytes;

    let failed = lab.run_on_second_device(&train("vota", "whole", ""), capacity);
    assert_eq!(failed.code, Some(1));
    failed.says("120 steps of long do not fit on mps").says("--set vota.train.window=60");
}

#[test]
fn scoring_halves_a_batch_that_does_not_fit_and_waits_once_a_round() {
    let lab = crate::train::with_dataset(noise_records(0..50), "1:0:4");
    lab.ok("train vota --pipeline tiny.toml --max-steps 2");
    let whole = lab.run_on_second_device("eval vota --predictions whole.jsonl", AMPLE).ok().usage();
    lab.run_on_second_device("eval vota --predictions halves.jsonl", whole.peak_bytes / 2).ok();
    assert_eq!(lab.read("halves.jsonl"), lab.read("whole.jsonl"));

    // One procedure of 2 steps takes one round, and 40 of up to 5 steps take four.
    lab.write("two.txt", "aaa\nbbb\n");
    assert_eq!(whole.waits - lab.run_on_second_device("order vota two.txt", AMPLE).ok().usage().waits, 3);
}

#[test]
fn the_doctor_tries_each_kind_of_work_and_names_a_remedy() {
    let lab = Lab::new();
    let verdicts = |ran: &Ran| {
        let checks = ran.json()["checks"].as_array().unwrap().clone();
        let verdict_of = |name| checks.iter().find(|check| check["name"] == name).unwrap()["verdict"].clone();
        json!(["transfers", "products", "attention", "convolution", "optimizer"].map(verdict_of))
    };
    assert_eq!(verdicts(&lab.run_on_second_device("doctor --json", AMPLE).ok()), json!(["ok", "ok", "ok", "ok", "ok"]));
    let cramped = lab.run_on_second_device("doctor --json", 20_000).says("Pass --device cpu");
    assert_eq!(verdicts(&cramped), json!(["ok", "fault", "fault", "fault", "ok"]));
    assert_eq!(cramped.code, Some(1));
}
