//! Runs, from the outside: their settings, their interruption, and what `eval` and `order` do with them.

use std::io::Write;
use std::process::Stdio;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::support::site::{Reply, Site};
use crate::support::{Lab, Ran, noise_records, wait_until};

fn with_dataset(records: impl IntoIterator<Item = Value>, split: &str) -> Lab {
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
    lab.ok("eval vota").says("has been rebuilt").says("groups of 16 scored procedures");
    lab.fails("eval vota --on validation", 1, "no procedure in its validation split");
    lab.fails("train vota --run other --pipeline tiny.toml", 1, "nothing to train on");
    lab.fails("eval votta", 1, "has vota");

    let newer = lab.read("hvo-data/runs/vota/model/model.json").replace("\"format\": 1", "\"format\": 99");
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
    let offline = Ran::of(lab.command("train vota").env("HF_HOME", lab.path("hf")).spawn().unwrap());
    offline.says("add --pipeline cpu").says("HF_HUB_OFFLINE");
    assert!(!lab.path("hvo-data/runs").exists());
}

#[test]
fn a_run_that_is_interrupted_and_then_killed_ends_with_the_weights_of_an_unbroken_one() {
    let lab = with_dataset(noise_records(0..100), "8:1:1");
    let train = |run: &str| format!("train vota --pipeline tiny.toml --epochs 30 --run {run}");
    lab.ok(&train("unbroken"));
    let epochs_done =
        || std::fs::read_to_string(lab.path("hvo-data/runs/broken/metrics.jsonl")).map_or(0, |log| log.lines().count());

    for signal in [Signal::TERM, Signal::KILL] {
        let (before, child) = (epochs_done(), lab.command(&train("broken")).spawn().unwrap());
        wait_until(|| epochs_done() > before);
        // Held still, it cannot finish while the second writer starts.
        kill_process(Pid::from_child(&child), Signal::STOP).unwrap();
        lab.fails(&train("broken"), 1, "another hvo is writing the run");
        [signal, Signal::CONT].into_iter().for_each(|signal| kill_process(Pid::from_child(&child), signal).unwrap());
        assert_eq!(Ran::of(child).stderr.contains("which is saved"), signal == Signal::TERM);
        lab.fails("eval broken", 1, "has not finished training");
    }
    lab.ok("train vota --run broken").says("Continuing from step");
    assert!(lab.files("hvo-data/runs/broken") == lab.files("hvo-data/runs/unbroken"));
}

#[test]
fn order_and_eval_take_a_users_own_files() {
    let records = (0..60).map(|id| json!({"id": id, "steps": ["aaa", "bbb", "ccc", "ddd"]}));
    let lab = with_dataset(records, "8:1:1");
    for model in ["vota", "pairwise"] {
        lab.ok(&format!("train {model} --pipeline tiny.toml --epochs 8"));
        // The numbers are stripped, as they were from the training set.
        lab.write("list.txt", "\u{feff}1. ccc\r\n2. aaa\r\n\r\n3. ddd\r\n4. bbb\r\n");
        let long: Vec<String> = (0..60).map(|step| format!("a rather long step number {step}")).collect();
        lab.write_records("mine.jsonl", [json!({"id": "one", "steps": ["aaa"]}), json!({"id": "long", "steps": long})]);
        let ordered = lab.json(&format!("order {model} list.txt mine.jsonl"))["procedures"].take();
        assert_eq!(
            [&ordered[0], &ordered[1]],
            [&json!({"id": "list", "order": [1, 3, 0, 2]}), &json!({"id": "one", "order": [0]})]
        );
        let mut positions: Vec<usize> = serde_json::from_value(ordered[2]["order"].clone()).unwrap();
        positions.sort();
        assert_eq!(positions, Vec::from_iter(0..60));
    }

    let mut child = lab.command("order vota -").stdin(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all("これは手順です\nあれも手順です\n".as_bytes()).unwrap();
    Ran::of(child).ok().says("does not know the language");

    lab.write_records("mine.jsonl", [json!({"id": "mute", "steps": [{"image": "a.jpg"}, "bbb"]})]);
    lab.fails("order vota mine.jsonl", 1, "cannot order mute: step 1: it has no text");

    let reversed = json!({"steps": ["ddd", "ccc", "bbb", "aaa"], "alternatives": [[3, 2, 1, 0]]});
    lab.write_records(
        "true.jsonl",
        [json!({"steps": ["aaa", "bbb", "ccc", "ddd"]}), reversed, json!({"steps": ["aaa"]})],
    );
    let scores = lab.json("eval vota --input true.jsonl");
    assert_eq!([&scores["all"]["n"], &scores["all"]["pmr"], &scores["unscored"]], [&json!(2), &json!(1.0), &json!(1)]);
}

#[test]
fn an_encoder_is_fetched_by_name_once_and_its_token_stays_with_the_hub() {
    let lab = with_dataset(noise_records(0..10), "8:1:1");
    let folder = lab.path("tiny-bert");
    let storage = Site::serve(move |asked| Reply::ok(std::fs::read(folder.join(&asked.path[1..])).unwrap()));
    let (folder, storage_origin) = (lab.path("tiny-bert"), storage.origin.clone());
    let hub = Site::serve(move |asked| match asked.path.rsplit_once('/').unwrap() {
        (_, file) if !folder.join(file).exists() => Reply::status(404),
        (place, file) => {
            let reply = Reply::redirect(&format!("{storage_origin}/{file}")).header("X-Repo-Commit", "c0ffee");
            if place.starts_with("/lab/damaged") { reply.header("X-Linked-Etag", &"0".repeat(64)) } else { reply }
        }
    });
    let train = |run: &str, encoder: &str| {
        let mut command = lab
            .command(&format!("train vota --run {run} --pipeline tiny.toml --set vota.inputs.text_encoder={encoder}"));
        command
            .env_remove("HF_HUB_OFFLINE")
            .env("HF_HOME", lab.path("hf"))
            .envs([("HF_ENDPOINT", &*hub.origin), ("HF_TOKEN", "sesame")]);
        Ran::of(command.spawn().unwrap())
    };
    train("a", "lab/tiny").ok();
    train("b", "lab/tiny@c0ffee").ok();
    assert_eq!(storage.repeats(), [""; 0]);
    assert_eq!(lab.read("hf/hub/models--lab--tiny/refs/main"), "c0ffee");
    assert!(hub.log().iter().all(|asked| asked.headers.contains("bearer sesame")));
    assert!(!storage.log().iter().any(|asked| asked.headers.contains("sesame")));
    train("c", "lab/damaged").says("arrived damaged");
}
