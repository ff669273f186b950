//! Ordering with no training, by a language model on this machine.

use serde_json::{Value, json};

use crate::support::{Lab, column, noise_records};

const STEPS: [&str; 4] = ["boil water", "pour it", "wait a while", "drink"];

/// A folder in which the default model is a tiny one with random weights.
fn lab() -> Lab {
    let lab = Lab::new();
    lab.write_tiny_pipeline();
    let snapshot = "home/.cache/huggingface/hub/models--HuggingFaceTB--SmolLM2-360M-Instruct/snapshots/main";
    hvo_model::encoders::miniature::write_llama(&lab.path(snapshot)).unwrap();
    lab.write("steps.txt", STEPS.join("\n"));
    lab
}

fn texts(found: &Value, given: [&'static str; 4]) -> Vec<&'static str> {
    let order: Vec<usize> = serde_json::from_value(found["procedures"][0]["order"].clone()).unwrap();
    order.into_iter().map(|step| given[step]).collect()
}

#[test]
fn order_and_check_need_no_run_and_leave_no_workspace() {
    let lab = lab();
    let found = lab.json("order steps.txt");
    let mut reversed = STEPS;
    reversed.reverse();
    lab.write("reversed.txt", reversed.join("\n"));
    assert_eq!(texts(&lab.json("order reversed.txt"), reversed), texts(&found, STEPS));
    assert_ne!(lab.json("order steps.txt --title 'how to make tea'")["procedures"], found["procedures"]);

    let checked = lab.json("check steps.txt reversed.txt");
    assert_eq!(column(&checked["procedures"], "id"), json!(["steps", "reversed"]));
    assert!(found["calibrated"] == true && checked["moved"]["value"].is_f64());
    lab.fails("check steps.txt reversed.txt --strict --threshold 0", 3, "").says("looks out of order");
    assert!(!lab.path("hvo-data").exists());
}

#[test]
fn another_model_is_not_vouched_for_and_a_wrong_choice_is_named() {
    let lab = lab();
    lab.ok("order steps.txt --model tiny-llama").says("not calibrated");
    lab.fails("check steps.txt --model tiny-llama", 1, "this model has no threshold of alarms");
    assert!(lab.json("check steps.txt --model tiny-llama --threshold 0.3")["moved"].is_null());
    lab.fails("order steps.txt --model tiny-bert", 1, "expected `llama`");
    lab.fails("order vtoa steps.txt", 1, "vtoa");
    lab.fails("train vota --model tiny-llama", 2, "vota.inputs.text_encoder");
}

#[test]
fn a_run_of_it_is_calibrated_has_seen_nothing_and_gives_a_row() {
    let lab = lab();
    lab.write_records("steps.jsonl", noise_records(0..90));
    lab.ok("import steps.jsonl");
    lab.ok("build --require text --split 1:1:1");
    let trained = lab.json("train language-model --model tiny-llama");
    assert_eq!([&trained["steps"], &trained["weights"], &trained["loss"]], [&json!(0), &json!(0), &Value::Null]);
    let as_it_is = lab.json("order steps.txt --model tiny-llama");
    std::fs::remove_dir_all(lab.path("tiny-llama")).unwrap();
    let of_the_run = lab.json("order language-model steps.txt");
    assert!(texts(&of_the_run, STEPS) == texts(&as_it_is, STEPS) && of_the_run["calibrated"] == true);
    assert_eq!(lab.json("eval language-model --input steps.jsonl")["all"]["n"], 90);
    lab.ok("train word-counts");
    lab.ok("compare language-model word-counts").says("language-model (with title)");
    lab.fails("order language-model", 2, "name the steps");
    lab.fails("order language-model steps.txt --model any", 2, "either a run or a --model");
}
