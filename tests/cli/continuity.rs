//! Ordering clips by how one's end continues into the next one's start: without training, and in joint.

use serde_json::{Value, json};

use crate::support::video::{ffmpeg, make_video};
use crate::support::{Lab, column};

/// The names of four clips, in their true order.
const CLIPS: [&str; 4] = ["q.mp4", "c.mp4", "x.mp4", "h.mp4"];

/// The clips are half a second of each 0.6 s of one video. Nothing can be downloaded, and no model is at hand.
fn lab_with_clips() -> Lab {
    let lab = Lab::new();
    make_video(&lab, "whole.mp4", 2.4, "");
    lab.write("clips/.keep", "");
    for (number, name) in CLIPS.into_iter().enumerate() {
        ffmpeg(&lab, &format!("-ss {} -t 0.5 -i whole.mp4 clips/{name}", 0.6 * number as f64));
    }
    lab
}

fn clips(order: [usize; 4]) -> String {
    order.map(|clip| format!("clips/{}", CLIPS[clip])).join(" ")
}

#[test]
fn clips_without_text_are_ordered_and_checked_with_no_run_and_no_download() {
    let lab = lab_with_clips();
    let found = lab.json("order clips --top 2");
    let ordered = &found["procedures"][0];
    // A folder is read alphabetically.
    assert_eq!((&ordered["order"], &found["calibrated"]), (&json!([2, 0, 3, 1]), &json!(true)));
    assert!(ordered["top"][1]["relative"].as_f64() < Some(0.5) && ordered["unsure"] == json!([]), "{ordered}");
    lab.fails("order clips --model lab/absent", 1, "a step has no text");
    assert_eq!(lab.json("order clips clips")["procedures"][1]["order"], ordered["order"]);

    assert_eq!(lab.json(&format!("check {}", clips([0, 1, 2, 3])))["procedures"][0]["out_of_order"], false);
    let moved = &lab.json(&format!("check {}", clips([3, 0, 1, 2])))["procedures"][0];
    assert_eq!([&moved["out_of_order"], &moved["suspect"]], [&json!(true), &json!(0)]);
}

#[test]
fn it_says_when_it_cannot_tell_and_answers_for_the_other_procedures() {
    let lab = lab_with_clips();
    for colour in ["red", "lime", "blue"] {
        ffmpeg(&lab, &format!("-f lavfi -i color={colour}:size=64x64:duration=0.4 {colour}.mp4"));
    }
    let span = |start: f64| json!({"video": "red.mp4", "start": start, "end": start + 0.1});
    let steps_of = |names: &[String]| Value::from_iter(names.iter().map(|name| json!({"video": name})));
    lab.write_records(
        "all.jsonl",
        [
            json!({"id": "still", "steps": [span(0.0), span(0.1), span(0.2)]}),
            json!({"id": "apart", "steps": steps_of(&["red.mp4", "lime.mp4", "blue.mp4"].map(String::from))}),
            json!({"id": "real", "steps": steps_of(&CLIPS.map(|name| format!("clips/{name}")))}),
        ],
    );
    let found = lab.json("order all.jsonl --out ordered.jsonl");
    assert_eq!(column(&found["procedures"], "cannot_tell"), json!(["all-alike", "unrelated", null]));
    assert_eq!(column(&found["procedures"], "order"), json!([null, null, [0, 1, 2, 3]]));
    assert_eq!(lab.read("ordered.jsonl").lines().count(), 1);
    assert_eq!(column(&lab.json("check all.jsonl")["procedures"], "out_of_order"), json!([null, null, false]));
    for command in ["order", "check"] {
        lab.fails(
            &format!("{command} red.mp4 lime.mp4 blue.mp4"),
            1,
            "cannot tell the order, since no step looks like",
        );
    }
}

#[test]
fn images_are_put_beside_their_neighbours_and_their_direction_is_left_open() {
    let lab = lab_with_clips();
    ffmpeg(&lab, "-i whole.mp4 -vf framestep=2 -frames:v 4 %d.png");
    let ran = lab.ok("order 2.png 4.png 1.png 3.png").says("the reverse order is as likely");
    let given =
        ran.stdout.lines().filter_map(|line| line.split_once(".png")).map(|(start, _)| &start[start.len() - 1..]);
    assert!(["1234", "4321"].contains(&&*given.collect::<String>()), "{}", ran.stdout);
}

#[test]
fn with_text_too_it_is_combined_with_the_language_model() {
    let lab = lab_with_clips();
    let snapshot = "home/.cache/huggingface/hub/models--HuggingFaceTB--SmolLM2-360M-Instruct/snapshots/main";
    hvo_model::encoders::miniature::write_llama(&lab.path(snapshot)).unwrap();
    let words = ["boil water", "pour it", "wait a while", "drink"];
    let step = |at: usize| json!({"headline": words[at], "video": format!("clips/{}", CLIPS[at])});
    let shown = [2, 0, 3, 1];
    lab.write_records(
        "all.jsonl",
        [
            json!({"id": "both", "steps": shown.map(step)}),
            json!({"id": "text", "steps": shown.map(|at| words[at])}),
            json!({"id": "clips", "steps": shown.map(|at| json!({"video": step(at)["video"]}))}),
        ],
    );
    let found = lab.json("order all.jsonl")["procedures"].take();
    // The language model has random weights, so the clips decide.
    assert_eq!([&found[0]["order"], &found[2]["order"]], [&json!([1, 3, 0, 2]); 2]);
    assert!(found[0]["confidence"] != found[1]["confidence"] && found[0]["confidence"] != found[2]["confidence"]);
    let thresholds: [f64; 3] =
        serde_json::from_value(column(&lab.json("check all.jsonl")["procedures"], "threshold")).unwrap();
    assert!((2.0 * thresholds[0] - thresholds[1] - thresholds[2]).abs() < 1e-9 && thresholds[1] != thresholds[2]);

    lab.write_records("mixed.jsonl", [json!({"id": "mixed", "steps": ["boil water", {"video": "whole.mp4"}]})]);
    lab.fails("order mixed.jsonl", 1, "cannot order mixed without a run");
}

#[test]
fn every_method_that_reads_media_gets_a_row_from_clips_without_text() {
    let lab = Lab::new();
    lab.write_tiny_pipeline();
    make_video(&lab, "whole.mp4", 12.0, "");
    let procedure = |number: usize| {
        let span = |step: usize| 2.0 * number as f64 + 0.5 * step as f64;
        let step = |step: usize| json!({"video": "whole.mp4", "start": span(step), "end": span(step) + 0.4});
        json!({"id": format!("p{number}"), "split": (["train", "validation", "test"][number % 3]), "steps": ([0, 1, 2].map(step))})
    };
    lab.write_records("clips.jsonl", (0..6).map(procedure));
    lab.ok("import clips.jsonl");
    lab.ok("build --keep-leaks --set media.frames=4 --set media.frame_size=64 --set media.picture_size=64");
    let methods = ["continuity", "joint", "random", "svo", "mhaonet-video", "mhaonet", "nacon", "berson-clip-vil"];
    for method in methods.into_iter().chain(["lxmert", "uniter"]) {
        lab.ok(&format!("train {method} --pipeline tiny.toml"));
    }
    lab.fails("train word-counts", 1, "which word-counts does not read");
    for method in ["continuity", "joint"] {
        assert_eq!(lab.json(&format!("eval {method} --set include_seen=true"))["all"]["pmr"], 1.0, "{method}");
    }
    let table = lab.ok(&format!("compare {} --set include_seen=true", methods.join(" "))).stdout;
    assert!(methods.iter().all(|method| table.contains(method)), "{table}");
}
