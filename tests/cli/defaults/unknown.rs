//! hvo gives no answer where it cannot know one.

use super::*;
use crate::narrated::{STEPS, speech, with_tea};
use crate::support::{column, records_in};
use crate::train::with_dataset;

#[test]
fn a_foreign_step_gets_no_clip_even_where_the_narration_has_room_for_it() {
    let lab = with_tea();
    let mut steps = STEPS.to_vec();
    steps.insert(2, "Take a bus to the zoo");
    lab.write("steps.txt", steps.join("\n"));
    let placed = lab.json("align tea.webm --steps steps.txt --out tea.jsonl")["procedures"][0]["steps"].take();
    let is_found = |step: &Value| !step["start"].is_null();
    assert_eq!(Vec::from_iter(placed.as_array().unwrap().iter().map(is_found)), [true, true, false, true, true]);

    lab.ok("import tea.jsonl");
    lab.ok("build --split 1:0:0 --set media.frames=2");
    lab.ok("export --format jsonl --out exported");
    assert_eq!(column(&records_in(&lab.read("exported/procedures.jsonl"))[0]["steps"], "headline"), json!(STEPS));
}

#[test]
fn the_steps_of_another_video_fail_and_nothing_is_written_of_them() {
    let lab = Lab::new();
    let foreign = ["Take the dog for a walk", "Add fresh oil to the engine", "Watch the gauge", "Close the bonnet"];
    let [car, tea] =
        [("car", foreign), ("tea", STEPS)].map(|(id, steps)| json!({"id": id, "steps": steps, "speech": speech()}));
    lab.write_records("car.jsonl", [car.clone()]);
    lab.fails("align car.jsonl --out timed.jsonl", 1, "its alignment is weak").says("not found");
    assert!(!lab.path("timed.jsonl").exists());

    lab.write_records("both.jsonl", [car, tea]);
    lab.ok("align both.jsonl --out timed.jsonl").says("car: its alignment is weak");
    assert_eq!(column(&json!(records_in(&lab.read("timed.jsonl"))), "id"), json!(["tea"]));
}

#[test]
fn a_graph_needs_a_run_that_learned_dependencies() {
    let label_if_tested = |(at, mut record): (usize, Value)| {
        let split = ["train", "validation", "test"][at % 3];
        record["split"] = json!(split);
        record["before"] = json!((split == "test").then_some([[0, 1]]));
        record
    };
    let lab = with_dataset(noise_records(0..12).enumerate().map(label_if_tested), "1:1:1");
    lab.ok("train word-counts");
    for command in ["graph word-counts steps.jsonl", "eval word-counts --graph", "graph steps.jsonl"] {
        lab.fails(command, 1, "Import records with `before`");
    }
    lab.ok("report --on test");
    assert!(!lab.read("hvo-data/report/index.html").contains(": predicted</figcaption>"));
}
