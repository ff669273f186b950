//! Scores show their true uncertainty, and say what they leave out.

use image::codecs::gif::GifEncoder;
use image::{DynamicImage, Frame};

use super::*;
use crate::support::video::{ffmpeg, make_video};
use crate::train::with_dataset;

fn width(interval: &Value) -> f64 {
    interval[1].as_f64().unwrap() - interval[0].as_f64().unwrap()
}

#[test]
fn intervals_resample_groups_and_always_have_width() {
    let lab = Lab::new();
    let line = |at: usize, group: Option<usize>| json!({"truth": [1, 2], "predicted": if at < 20 { [1, 2] } else { [2, 1] }, "group": group});
    let score = |lines: Vec<Value>| {
        lab.write_records("a.jsonl", lines);
        lab.json("score a.jsonl")["all"].take()
    };
    let apart = score((0..40).map(|at| line(at, None)).collect());
    let in_four = score((0..40).map(|at| line(at, Some(at / 10))).collect());
    assert_eq!([&apart["groups"], &in_four["groups"]], [40, 4]);
    assert!(width(&apart["intervals"]["pmr"]) < 0.35 && width(&in_four["intervals"]["pmr"]) > 0.8);
    assert!((0.33..0.41).contains(&width(&score((0..8).map(|at| line(at, None)).collect())["intervals"]["pmr"])));
    assert!(width(&score(vec![line(0, None)])["intervals"]["tau"]) > 1.8);
}

#[test]
fn a_table_counts_its_groups_shows_chance_for_random_and_marks_what_departs_from_the_paper() {
    let in_fours = |(at, mut record): (usize, Value)| {
        record["group"] = json!(format!("article {}", at / 4));
        record
    };
    let lab = with_dataset(noise_records(0..48).enumerate().map(in_fours), "2:1:1");
    lab.ok("train random");
    lab.ok("train vota --pipeline tiny.toml");
    let table = lab.json("compare random vota --published vota-table-2");
    assert_eq!((&table["groups"], &table["rows"][0]["scores"]["all"]["tau"]["mean"]), (&json!(3), &json!(0.0)));
    let departures = table["rows"][1]["departures"].as_array().unwrap();
    assert!(
        ["inputs.text_encoder", "train.epochs"].iter().all(|key| departures.contains(&json!(key)))
            && !departures.contains(&json!("sigma"))
    );
    let text = lab.ok("compare random vota --published vota-table-2");
    text.says("12 procedures in 3 groups")
        .says("vota †")
        .says("24 / 12 / 12 procedures, and the paper has 2924 / 365 / 365");
}

#[test]
fn the_pairwise_recipes_are_the_papers_experiment() {
    let lab = Lab::new();
    for recipe in ["pairwise-table-2", "pairwise-table-3"] {
        let settings = lab.json(&format!("settings --pipeline {recipe}"));
        assert_eq!(settings["dataset"]["pairwise"]["filters"]["categories"], json!(["Food and Entertaining"]));
        for method in ["pairwise", "lxmert", "uniter"] {
            let rules = ["search", "beam", "batching", "directions"].map(|key| &settings[method][key]);
            assert_eq!(json!(rules), json!(["beam", 128, "pairs", "as-shown"]), "{method}");
        }
    }
}

#[test]
fn check_needs_a_calibrated_threshold_and_strictly_exits_with_3() {
    let lab = with_dataset(
        (0..60).map(|id| json!({"id": id, "steps": [format!("boil x{id}"), format!("pour y{id}")]})),
        "8:1:1",
    );
    lab.write("wrong.txt", "pour\nboil\n");
    lab.write("right.txt", "boil\npour\n");
    lab.ok("train word-counts --run few");
    lab.fails("check few wrong.txt", 1, "had 6 validation procedures, and a threshold of alarms takes 19");
    lab.ok("build --require text --split 1:1:1");
    lab.ok("train word-counts");
    let code = |flags: &str| lab.run(&format!("check word-counts {flags}")).code.unwrap();
    assert_eq!(["wrong.txt", "wrong.txt --strict", "right.txt --strict"].map(code), [0, 3, 0]);
}

#[test]
fn every_dropped_step_is_counted_and_costs_its_procedure_for_the_true_reason() {
    let lab = Lab::new();
    let mut records = pictured_records(&lab, "pictures", 0..3);
    for record in &mut records {
        record["steps"][1]["image"].take();
    }
    records[2]["steps"].as_array_mut().unwrap().push(json!("Finished."));
    lab.write_records("a.jsonl", records);
    lab.ok("import a.jsonl");
    let built = lab.json("build --require image --split 1:0:0 --set dataset.wikihvo.on_missing=drop-step");
    let stats = &built["datasets"]["wikihvo"];
    assert_eq!(
        [&stats["rejected"], &stats["dropped_steps"]],
        [&json!({"missing-image": 1}), &json!({"missing-image": 2, "closing-step": 1})]
    );
    lab.ok("stats --rejected").says("p1, kept without a step: missing-image: step 2");
    assert!(lab.read("hvo-data/datasets/wikihvo/README.md").contains("| closing-step | 1 |"));
}

#[test]
fn blank_and_repeated_clips_are_rejected_by_default_and_kept_by_the_papers_recipe() {
    let lab = Lab::new();
    make_video(&lab, "a.mp4", 1.0, "");
    ffmpeg(&lab, "-f lavfi -i color=black:size=64x48:duration=1 black.mp4");
    let record = |second: &str| json!({"id": second, "steps": [{"text": "one", "video": "a.mp4"}, {"text": second, "video": second}]});
    std::fs::copy(lab.path("a.mp4"), lab.path("again.mp4")).unwrap();
    lab.write_records("a.jsonl", ["black.mp4", "again.mp4"].map(record));
    lab.ok("import a.jsonl");
    assert_eq!(
        lab.json("build --split 1:0:0")["datasets"]["wikihvo"]["rejected"],
        json!({"blank-clip": 1, "repeated-clip": 1})
    );
    assert_eq!(lab.json("build --split 1:0:0 --pipeline vota-table-2")["datasets"]["wikihvo"]["rejected"], json!({}));
}

#[test]
fn an_animation_gives_its_middle_frame_and_a_name_matches_in_any_case() {
    let lab = Lab::new();
    let black = RgbImage::new(160, 120);
    black.save(lab.path("black.png")).unwrap();
    picture(1).save(lab.path("Preview.PNG")).unwrap();
    let frames = [black.clone(), picture(2), black].map(|frame| Frame::new(DynamicImage::from(frame).into()));
    GifEncoder::new_with_speed(std::fs::File::create(lab.path("moving.gif")).unwrap(), 30)
        .encode_frames(frames)
        .unwrap();
    let record = |second: &str| json!({"id": second, "steps": [{"text": "one", "image": "preview.png"}, {"text": second, "image": second}]});
    lab.write_records("a.jsonl", ["moving.gif", "black.png"].map(record));
    lab.ok("import a.jsonl");
    lab.ok("build --split 1:0:0 --require image --set dataset.wikihvo.filters.reject_blank_pictures=true");
    let rejected = lab.json("stats --rejected")["datasets"]["wikihvo"]["rejections"].take();
    assert_eq!(
        rejected.as_array().unwrap().iter().map(|one| json!([one["id"], one["reason"]])).collect::<Vec<_>>(),
        [json!(["black.png", "blank-picture"])]
    );
}
