//! What users stored with an earlier release opens whole in this one. tests/released/ has a workspace for each format
//! version, with what its own release said of it. Those files are never rewritten.
//!
//! tests/released/2-joint adds datasets of format 2, in which only some steps have media, and a run of `joint` with
//! learned dependencies. It has its input, steps.jsonl, and no store, because a store holds the full path of an import.

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::support::site::{Site, fixture};
use crate::support::{Lab, Ran, repository, wait_until};

const CHECK: &str = "check pairwise records/procedures.jsonl";

/// Between them, these read every procedure, page, blob, shard and weight.
const QUESTIONS: [&str; 9] = [
    "status",
    "stats",
    "verify",
    "export --format jsonl --out records",
    "eval vota --on train",
    "eval pairwise --on train",
    "order vota records/procedures.jsonl",
    CHECK,
    "train pairwise --run unfinished",
];

const JOINT_QUESTIONS: [&str; 9] = [
    "stats",
    "verify",
    "export --format jsonl --out records",
    "eval joint --on train --graph",
    "eval joint --graph",
    "eval joint --dataset pairwise",
    "order joint steps.jsonl",
    "check joint steps.jsonl --threshold 0.01",
    "graph joint steps.jsonl",
];

/// The stored answers were given for the source clips, and an export encodes them anew under the source's name.
fn restore_source_clips(lab: &Lab) {
    let blobs = lab.files("hvo-data/blobs");
    for clip in lab.files("records/media").into_keys().filter(|file| file.extension().unwrap() == "mp4") {
        let hash = clip.file_stem().unwrap().to_str().unwrap();
        let source = blobs.iter().find(|(blob, _)| blob.file_name().unwrap().to_str().unwrap().starts_with(hash));
        std::fs::write(lab.path("records/media").join(&clip), source.unwrap().1).unwrap();
    }
}

fn answers(lab: &Lab) -> Value {
    // Its one validation procedure is too few for a threshold that `check` takes unasked.
    let alarm: Value = serde_json::from_str(&lab.read("hvo-data/runs/pairwise/model/alarm.json")).unwrap();
    let flags =
        |question| if question == CHECK { format!("--threshold {}", alarm["threshold"]) } else { String::new() };
    let answer = |question: &'static str| {
        let answer = lab.json(&format!("{question} {}", flags(question)));
        if question.starts_with("export") {
            restore_source_clips(lab);
        }
        (question, answer)
    };
    let mut answers: Value = QUESTIONS.into_iter().map(answer).collect();
    answers["train pairwise --run unfinished"]["seconds"].take();
    answers["records"] = json!(lab.read("records/procedures.jsonl"));
    answers
}

/// Later releases may add keys and check more files, and other processors round differently.
#[track_caller]
fn assert_holds(found: &Value, expected: &Value, place: &str) {
    match expected {
        Value::Number(least) if place.ends_with("/checked") => {
            assert!(found.as_u64() >= least.as_u64(), "{place}: {found} is less than {least}");
        }
        Value::Object(keys) => {
            keys.iter().for_each(|(key, value)| assert_holds(&found[key], value, &format!("{place}/{key}")))
        }
        Value::Array(items) if found.as_array().map(Vec::len) == Some(items.len()) => {
            items.iter().enumerate().for_each(|(at, item)| assert_holds(&found[at], item, &format!("{place}/{at}")));
        }
        Value::Number(number) if number.is_f64() => {
            let gap = found.as_f64().zip(number.as_f64()).map(|(found, expected)| (found - expected).abs());
            assert!(gap.is_some_and(|gap| gap < 2e-3), "{place}: {found} is not {expected}");
        }
        _ => assert_eq!(found, expected, "{place}"),
    }
}

pub fn copy_of(version: &str) -> Lab {
    let lab = Lab::new();
    let stored = repository().join("tests/released").join(version);
    lab.files(stored.to_str().unwrap()).into_iter().for_each(|(file, bytes)| lab.write(file.to_str().unwrap(), bytes));
    lab
}

fn stored_answers(lab: &Lab) -> Value {
    serde_json::from_str(&lab.read("answers.json")).unwrap()
}

/// Replaces all confidence intervals in `answers` by those at the same place in `later`.
fn replace_intervals(answers: &mut Value, later: &Value) {
    let Value::Object(entries) = answers else { return };
    for (key, value) in entries.iter_mut() {
        if key == "intervals" {
            *value = later["intervals"].clone();
        } else {
            replace_intervals(value, &later[key.as_str()]);
        }
    }
}

#[test]
fn a_workspace_of_each_version_answers_as_it_did_and_builds_the_same_datasets() {
    let labs = ["1", "2"].map(copy_of);
    let [mut first, second] = labs.each_ref().map(stored_answers);
    // The first release computed intervals by another method. Both workspaces score the same, so the second's apply.
    replace_intervals(&mut first, &second);
    assert_answers_as_it_did(&labs[0], &first);
    assert_answers_as_it_did(&labs[1], &second);
}

fn assert_answers_as_it_did(lab: &Lab, expected: &Value) {
    // An unfinished run asks for its encoder again.
    lab.write_tiny_pipeline();
    assert_eq!(expected.as_object().unwrap().len(), QUESTIONS.len() + 1);
    assert_holds(&answers(lab), expected, "");

    std::fs::remove_dir_all(lab.path("hvo-data/datasets")).unwrap();
    lab.ok("crawl --reparse");
    assert_holds(&lab.json("build"), &expected["stats"], "build");
    lab.ok("report");
}

#[test]
fn datasets_with_partial_media_and_a_joint_run_with_dependencies_answer_as_they_did() {
    let lab = copy_of("2-joint");
    let expected = stored_answers(&lab);
    assert_eq!(expected.as_object().unwrap().len(), JOINT_QUESTIONS.len() + 1);
    // An export takes its clips from the store.
    lab.ok("import steps.jsonl");
    for question in JOINT_QUESTIONS {
        assert_holds(&lab.json(question), &expected[question], question);
    }
    assert_eq!(json!(lab.read("records/procedures.jsonl")), expected["records"]);

    std::fs::remove_dir_all(lab.path("hvo-data/datasets")).unwrap();
    assert_holds(&lab.json("build --require text"), &expected["stats"], "build");
    lab.ok("report");
}

#[test]
#[ignore = "writes target/released, for the commit that raises a format's version"]
fn write_a_workspace_of_the_present_formats() {
    let lab = Lab::new();
    let site = Site::serve(fixture);
    lab.write_tiny_pipeline();
    lab.write(
        "hvo-data/hvo.toml",
        "split.ratio = '3:1:1'\nmedia = { frames = 2, frame_size = 32, picture_size = 32 }\n",
    );
    let pages =
        ["Boil-an-Egg", "Cook-Rice", "Fly-a-Kite", "Make-a-Bed", "Pop-Corn"].map(|page| site.url(&format!("/{page}")));
    lab.ok(&format!("crawl {} --delay 0", pages.join(" ")));
    lab.ok("build");
    lab.ok("train vota --pipeline tiny.toml --epochs 20");
    lab.ok("train pairwise --pipeline tiny.toml --epochs 20");
    let small = "--set pairwise.inputs.text=false --set pairwise.head=concat --set pairwise.width=4";
    let training = lab
        .command(&format!("train pairwise --run unfinished --pipeline tiny.toml --epochs 30 {small}"))
        .spawn()
        .unwrap();
    wait_until(|| lab.path("hvo-data/runs/unfinished/checkpoint/state.safetensors").exists());
    kill_process(Pid::from_child(&training), Signal::INT).unwrap();
    Ran::of(training).says("which is saved");

    std::fs::remove_dir_all(lab.path("hvo-data/cache")).unwrap();
    let mut stored = lab.files("hvo-data");
    let target = repository().join("target/released");
    stored.retain(|file, _| !file.ends_with(".lock"));
    let write = |file: &std::path::Path, bytes: &[u8]| lab.write(target.join(file).to_str().unwrap(), bytes);
    stored.iter().for_each(|(file, bytes)| write(&std::path::Path::new("hvo-data").join(file), bytes));
    write("answers.json".as_ref(), format!("{:#}\n", answers(&lab)).as_bytes());
}
