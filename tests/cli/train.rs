//! Runs, from the outside: their settings, their interruption, and what `eval` and `order` do with them.

use std::io::Write;
use std::process::Stdio;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::support::{Lab, Ran, noise_records, records_in, wait_until};

pub fn with_dataset(records: impl IntoIterator<Item = Value>, split: &str) -> Lab {
    let lab = Lab::new();
    lab.write_tiny_pipeline();
    lab.write_records("steps.jsonl", records);
    lab.ok("import steps.jsonl");
    lab.ok(&format!("build --require text --split {split}"));
    lab
}

#[test]
fn nothing_leaks_the_order_of_noise() {
    let lab = with_dataset(noise_records(0..900), "3:1:6");
    for model in ["vota", "pairwise"] {
        lab.ok(&format!("train {model} --pipeline tiny.toml"));
        let all = &lab.json(&format!("eval {model}"))["all"];
        assert_eq!(all["n"], 540);
        assert!(all["tau"].as_f64().unwrap().abs() < 0.1, "{model}: {all}");
    }
}

#[test]
fn a_run_keeps_its_settings_and_its_dataset() {
    let lab = with_dataset(noise_records(0..20), "8:1:1");
    let first = lab.json("train vota --pipeline tiny.toml --max-steps 3 --seed 7");
    assert_eq!(
        (&first["run"], &first["steps"], &first["validation"]["all"]["n"]),
        (&json!("vota"), &json!(3), &json!(2))
    );
    assert!(!lab.path("hvo-data/runs/vota/checkpoint").exists());
    assert_eq!(lab.json("eval vota --on validation")["all"], first["validation"]["all"]);

    assert_eq!(lab.json("train vota"), first);
    lab.fails("train vota --seed 8 --max-steps 4", 1, "seed is 7, not 8; vota.train.max_steps is 3, not 4");
    lab.fails("train pairwise --run vota", 1, "another model");
    lab.ok("build --require text --split 0:0:1");
    lab.fails("train vota", 1, "was trained on the dataset");
    lab.ok("eval vota").says("has been rebuilt").says("Left out 16 procedures");
    lab.fails("eval vota --on validation", 1, "no procedure in its validation split");
    lab.fails("train vota --run other --pipeline tiny.toml", 1, "nothing to train on");
    lab.fails("eval votta", 1, "has vota");

    let newer = lab.read("hvo-data/runs/vota/model/model.json").replace("\"format\": 2", "\"format\": 99");
    lab.write("hvo-data/runs/vota/model/model.json", newer);
    lab.fails("eval vota", 1, "has format 99");
}

#[test]
fn a_wrong_setting_or_device_leaves_no_run_behind() {
    let lab = with_dataset(noise_records(0..10), "8:1:1");
    lab.fails("train vota --pipeline tiny.toml --device cuda", 1, "--device cpu");
    lab.fails("train vota --pipeline tiny.toml --set vota.heads=5", 1, "does not divide into 5");
    lab.fails("train vota --pipeline tiny.toml --set vota.inputs.text_encoder=tiny-resnet", 1, "not a whole encoder");
    lab.fails("train vota --pipeline tiny.toml --set vota.inputs.text=false", 1, "has only text");
    let offline = Ran::of(lab.command("train vota --pipeline paper").env("HF_HOME", lab.path("hf")).spawn().unwrap());
    offline.says("add --pipeline cpu").says("HF_HUB_OFFLINE");
    assert!(!lab.path("hvo-data/runs").exists());
}

#[test]
fn without_a_gpu_a_new_run_takes_the_cpu_size_and_one_that_exists_keeps_its_own() {
    const SAID: &str = "Taking the size cpu";
    let lab = with_dataset(noise_records(0..20), "8:1:1");
    let encoders = "inputs = { text_encoder = 'tiny-bert', vision_encoder = 'tiny-resnet' }";
    let runs = "[run.old]\nmodel = 'vota'";
    lab.write("hvo-data/hvo.toml", format!("[vota]\n{encoders}\ntrain.max_steps = 1\n{runs}"));
    let batch_of = |run: &str| {
        let definition: Value =
            serde_json::from_str(&lab.read(&format!("hvo-data/runs/{run}/model/model.json"))).unwrap();
        definition["method"]["vota"]["train"]["batch"].clone()
    };
    lab.ok("train vota --run new").says(SAID);
    assert_eq!(batch_of("new"), 8);

    lab.ok("train vota --run old --pipeline paper --pipeline hvo-data/hvo.toml");
    for line in ["train vota --run old", "train vota --run tuned --init old", "run --require text"] {
        assert!(!lab.ok(line).stderr.contains(SAID), "{line}");
    }
    assert_eq!([batch_of("old"), batch_of("tuned")], [4, 4]);
    assert!(!lab.path("hvo-data/runs/.outdated").exists());

    // The machine that queues jobs need not have the GPU that they get.
    std::fs::remove_dir_all(lab.path("hvo-data/runs")).unwrap();
    assert!(!lab.ok("run --dry-run --executor slurm").stderr.contains(SAID));
    lab.ok("run --dry-run --executor slurm --set slurm.gpus=0").says(SAID);
}

#[test]
fn a_run_that_is_interrupted_and_then_killed_ends_with_the_weights_of_an_unbroken_one() {
    let lab = with_dataset(noise_records(0..100), "8:1:1");
    let train = |run: &str| format!("train vota --pipeline tiny.toml --epochs 12 --run {run}");
    lab.ok(&train("unbroken"));
    let logged =
        || std::fs::read_to_string(lab.path("hvo-data/runs/broken/metrics.jsonl")).map_or(0, |log| log.lines().count());

    // With no interval, the kill is likely to meet the writing of a checkpoint.
    for (signal, interval) in [(Signal::TERM, 600), (Signal::KILL, 600), (Signal::KILL, 0)] {
        let line = format!("{} --set checkpoint_seconds={interval}", train("broken"));
        let before = logged();
        let child = lab.command(&line).spawn().unwrap();
        wait_until(|| logged() > before);
        // A stopped process cannot finish while the second writer starts.
        kill_process(Pid::from_child(&child), Signal::STOP).unwrap();
        lab.fails(&train("broken"), 1, "another hvo is writing the run");
        [signal, Signal::CONT].into_iter().for_each(|signal| kill_process(Pid::from_child(&child), signal).unwrap());
        assert_eq!(Ran::of(child).stderr.contains("which is saved"), signal == Signal::TERM);
        lab.fails("eval broken", 1, "has not finished training");
    }
    lab.ok("train vota --run broken").says("Continuing from step");
    let [broken, unbroken] = ["broken", "unbroken"].map(|run| {
        let log = records_in(&lab.read(&format!("hvo-data/runs/{run}/metrics.jsonl")));
        let losses: Vec<Value> = log.iter().map(|line| json!([line["kind"], line["steps"], line["loss"]])).collect();
        (losses, lab.files(&format!("hvo-data/runs/{run}/model")))
    });
    assert_eq!(broken.0, unbroken.0);
    assert!(broken.1 == unbroken.1, "the models differ");
}

#[test]
fn order_and_eval_take_a_users_own_files() {
    let records = (0..60).map(|id| json!({"id": id, "steps": ["aaa", "bbb", "ccc", "ddd"]}));
    let lab = with_dataset(records, "1:0:0");
    for model in ["vota", "pairwise"] {
        lab.ok(&format!("train {model} --pipeline tiny.toml --epochs 8"));
        // The numbers are stripped, as they were from the training set.
        lab.write("list.txt", "\u{feff}1. ccc\r\n2. aaa\r\n\r\n3. ddd\r\n4. bbb\r\n");
        let long: Vec<String> = (0..60).map(|step| format!("a rather long step number {step}")).collect();
        lab.write_records("mine.jsonl", [json!({"id": "one", "steps": ["aaa"]}), json!({"id": "long", "steps": long})]);
        let ordered = lab.json(&format!("order {model} list.txt mine.jsonl"))["procedures"].take();
        assert_eq!([&ordered[0]["id"], &ordered[0]["order"]], [&json!("list"), &json!([1, 3, 0, 2])]);
        assert_eq!(ordered[1], json!({"id": "one", "order": [0], "confidence": [], "unsure": []}));
        let mut positions: Vec<usize> = serde_json::from_value(ordered[2]["order"].clone()).unwrap();
        positions.sort();
        assert_eq!(positions, Vec::from_iter(0..60));
    }

    for (flags, code) in [("", 1), ("--set any_language=true", 0)] {
        let mut child = lab.command(&format!("order vota - {flags}")).stdin(Stdio::piped()).spawn().unwrap();
        child.stdin.take().unwrap().write_all("これは手順です\nあれも手順です\n".as_bytes()).unwrap();
        let ran = Ran::of(child);
        assert_eq!((ran.code, ran.stderr.contains("does not know the language")), (Some(code), code == 1));
    }

    lab.write_records("mine.jsonl", [json!({"id": "mute", "steps": [{"image": "a.jpg"}, "bbb"]})]);
    lab.fails("order vota mine.jsonl", 1, "cannot order mute: step 1: it has no text");

    let reversed = json!({"steps": ["ddd", "ccc", "bbb", "aaa"], "alternatives": [[3, 2, 1, 0]]});
    lab.write_records(
        "true.jsonl",
        [json!({"steps": ["aaa", "bbb", "ccc", "ddd"]}), reversed, json!({"steps": ["aaa"]})],
    );
    let scores = lab.json("eval vota --input true.jsonl --set include_seen=true");
    assert_eq!([&scores["all"]["n"], &scores["all"]["pmr"], &scores["unscored"]], [&json!(2), &json!(1.0), &json!(1)]);
}

#[test]
fn each_ablation_and_each_row_of_table_2_is_one_setting() {
    let lab = Lab::new();
    lab.write_tiny_pipeline();
    for shade in 0..24u8 {
        image::RgbImage::from_pixel(32, 32, image::Rgb([10 * shade; 3]))
            .save(lab.path(&format!("{shade}.png")))
            .unwrap();
    }
    let procedure = |id: usize, word: &str| {
        let step = |at| json!({"headline": format!("{word} {at} {id}"), "image": format!("{}.png", 3 * id + at)});
        json!({"id": id, "split": (["train", "validation"][id % 2]), "steps": ([0, 1, 2].map(step))})
    };
    lab.write_records("steps.jsonl", (0..8).map(|id| procedure(id, "stir")));
    lab.ok("import steps.jsonl");
    lab.ok("build --require image --split 1:1:0");

    let train = |model: &str, flags: &str, reads: &str| {
        std::fs::remove_dir_all(lab.path("hvo-data/runs")).ok();
        let ran = lab.ok(&format!("train {model} --pipeline tiny.toml --max-steps 2 {flags} --json"));
        assert_eq!(lab.json(&format!("eval {model} --on validation"))["all"], ran.json()["validation"]["all"]);
        ran.says(&format!("from its {reads}:")).json()["loss"].to_string()
    };
    let both = "text and images";
    let losses = [
        ("vota", "", both),
        ("vota", "--set vota.inputs.text=false", "images"),
        ("vota", "--set vota.inputs.vision=false", "text"),
        ("vota", "--set vota.fusion=none", both),
        ("vota", "--set vota.lambda=1", both),
        ("vota", "--set vota.visual=patches", both),
        ("vota", "--pipeline released", both),
        ("pairwise", "", both),
        ("pairwise", "--set pairwise.inputs.text=false", "images"),
        ("pairwise", "--set pairwise.inputs.vision=false", "text"),
        ("pairwise", "--set pairwise.head=concat", both),
        ("pairwise", "--set pairwise.head=next-sentence", "text"),
        ("pairwise", "--set pairwise.batching=pairs", both),
        ("pairwise", "--set pairwise.tune_vision=true", both),
    ]
    .map(|(model, flags, reads)| train(model, flags, reads));
    assert_eq!(losses.iter().collect::<std::collections::HashSet<_>>().len(), losses.len(), "{losses:?}");

    // Without text, other words change nothing.
    train("vota", "--set vota.inputs.text=false", "images");
    lab.write_records("other.jsonl", (0..8).map(|id| procedure(id, "whisk it well")));
    assert_eq!(lab.json("order vota steps.jsonl"), lab.json("order vota other.jsonl"));
    assert!(!lab.path("hvo-data/runs/vota/model/text").exists());
}
