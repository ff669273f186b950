//! The split, the scores, pre-training and marks agree on what a duplicate is.

use std::ops::Range;

use super::*;
use crate::support::{column, records_in};
use crate::train::with_dataset;

/// Each step has 14 random words, so that two consecutive steps cannot match by chance.
fn long_steps(seed: usize, steps: usize) -> Vec<String> {
    let mut rng = Rng::new(seed as u64);
    (0..steps).map(|_| (0..14).map(|_| format!("w{} ", rng.below(5_000))).collect()).collect()
}

fn long_records(ids: Range<usize>, split: &str) -> Vec<Value> {
    let steps = |id| long_steps(id, 8).into_iter().map(|text| json!({"text": text})).collect::<Value>();
    ids.map(|id| json!({"id": format!("p{id}"), "split": split, "steps": steps(id)})).collect()
}

fn scored_ids(lab: &Lab, line: &str) -> Vec<String> {
    lab.ok(&format!("{line} --predictions scored.jsonl"));
    let lines = records_in(&lab.read("scored.jsonl"));
    let mut ids: Vec<String> = lines.iter().map(|line| line["id"].as_str().unwrap().to_owned()).collect();
    ids.sort();
    ids
}

fn rejected_ids(lab: &Lab, reason: &str) -> Value {
    let mut rejected = records_in(&lab.read("hvo-data/datasets/wikihvo/rejected.jsonl"));
    rejected.retain(|entry| entry["reason"] == reason);
    column(&json!(rejected), "id")
}

#[test]
fn scores_leave_out_each_kind_of_duplicate_that_the_split_calls_a_leak() {
    let lab = Lab::new();
    for seed in 0..3 {
        picture(seed).save(lab.path(&format!("{seed}.png"))).unwrap();
    }
    image::imageops::flip_horizontal(&picture(1)).save(lab.path("mirrored.jpg")).unwrap();
    let cut =
        |start: u32| json!({"text": format!("at {start}"), "video": "https://howto.example/a.mp4", "start": start});
    let mut trained = long_records(0..20, "train");
    trained[1]["title"] = json!("How to Boil an Egg");
    trained[3]["steps"][0] = cut(5);
    trained[4]["steps"][0]["image"] = json!("0.png");
    trained[5]["steps"][0]["image"] = json!("1.png");
    // Neither a stock image nor the name of a task makes a duplicate.
    for record in &mut trained[8..] {
        record["steps"][0]["image"] = json!("2.png");
        record["title"] = json!("Pancakes");
    }
    let mut later = long_records(30..38, "test");
    later[0]["steps"] = json!(long_steps(0, 8)[2..5]);
    later[1]["title"] = json!("boil an egg");
    later[2]["translation_of"] = json!("p2");
    later[3]["steps"][0] = cut(50);
    later[4]["steps"][0]["image"] = json!("0.png");
    later[6]["steps"][0]["image"] = json!("2.png");
    later[7]["title"] = json!("Pancakes");
    lab.write_records("trained.jsonl", trained);
    lab.ok("import trained.jsonl");
    lab.ok("build --require text --split 1:0:0");
    lab.ok("train word-counts");

    lab.write_records("later.jsonl", later.clone());
    assert_eq!(scored_ids(&lab, "eval word-counts --input later.jsonl"), ["p35", "p36", "p37"]);

    later[5]["steps"][0]["image"] = json!("mirrored.jpg");
    lab.write_records("later.jsonl", later);
    lab.ok("import later.jsonl");
    lab.ok("build --require text --split 1:0:0");
    assert_eq!(rejected_ids(&lab, "leak"), json!(["p0", "p1", "p2", "p3", "p4", "p5"]));
    assert_eq!(scored_ids(&lab, "eval word-counts"), ["p36", "p37"]);
    lab.fails("train word-counts --run next --init word-counts", 1, "has seen 6 procedures");
    lab.ok("train word-counts --run new");
    assert_eq!(lab.json("eval new")["seen_left_out"], 0);
}

#[test]
fn a_split_by_groups_alone_still_scores_no_excerpt_and_does_score_other_parts_of_a_video() {
    let mut records = [long_records(0..2, "train"), long_records(2..4, "test")].concat();
    records[2]["steps"] = json!(long_steps(0, 3));
    for at in [1, 3] {
        records[at]["steps"][0] = json!({"text": "Watch.", "video": "https://howto.example/a.mp4", "start": at});
    }
    let lab = with_dataset(records, "1:0:1 --groups-only");
    lab.ok("train word-counts");
    assert_eq!(scored_ids(&lab, "eval word-counts"), ["p3"]);
}

#[test]
fn no_number_of_copies_gets_one_scored() {
    let lab = with_dataset(noise_records(0..4), "1:0:0");
    lab.ok("train word-counts");
    let steps = noise_records(3..4).next().unwrap()["steps"].take();
    lab.write_records("copies.jsonl", (0..50).map(|id| json!({"id": id, "steps": steps})));
    lab.fails("eval word-counts --input copies.jsonl", 1, "has seen every one");
}

#[test]
fn procedures_that_share_most_of_their_images_stay_together_however_many_they_are() {
    let lab = Lab::new();
    let mut records = pictured_records(&lab, "pictures", 0..32);
    for (at, record) in records.iter_mut().enumerate().take(12) {
        let step = |(number, text): (usize, String)| {
            // Each has one image of its own, and half of them have the others at another size.
            let file = format!("{at}-{number}.png");
            let seed = if number == 0 { 1_000 + at } else { 2_000 + number };
            let width = if at % 2 == 0 { 160 } else { 100 + 4 * at as u32 };
            image::imageops::thumbnail(&picture(seed as u64), width, width * 3 / 4).save(lab.path(&file)).unwrap();
            json!({"text": text, "image": file})
        };
        record["steps"] = long_steps(at, 4).into_iter().enumerate().map(step).collect();
    }
    lab.write_records("a.jsonl", records);
    lab.ok("import a.jsonl");
    lab.ok("build --require image --split 1:1:1").says("12 articles repeat one another's text or media, in 1 set");
}

#[test]
fn pretraining_leaves_out_edited_copies_and_translations_and_its_scores_do_too() {
    // A word is inserted into the middle of each step, so that no 13 consecutive words match.
    let steps = |id: usize, middle: &str| -> Value {
        let step =
            |at| format!("a{id}x{at} b{at} c{id} d{at} e{id} f{at} {middle} g{id} h{at} i{id} j{at} k{id} l{at}");
        (0..6).map(step).collect()
    };
    let lab = Lab::new();
    lab.write_tiny_pipeline();
    let copy = json!({"id": "copy", "split": "train", "steps": steps(1, "edited")});
    let translation = json!({"id": "de", "split": "train", "translation_of": "p2", "steps": ["Eins", "Zwei"]});
    lab.write_records("corpus.jsonl", noise_records(10..14).chain([copy, translation]));
    let pretrain =
        |run: &str| lab.json(&format!("train pretrain --corpus corpus.jsonl --run {run} --pipeline tiny.toml"));
    pretrain("early");

    lab.write_records("a.jsonl", (1..4).map(|id| json!({"id": format!("p{id}"), "steps": steps(id, "")})));
    lab.ok("import a.jsonl");
    lab.ok("build --require text --split 0:0:1");
    assert_eq!(pretrain("late")["corpus"]["held_out"], 2);
    assert_eq!(scored_ids(&lab, "eval early --dataset wikihvo"), ["p3"]);
    assert_eq!(scored_ids(&lab, "eval late --dataset wikihvo"), ["p1", "p2", "p3"]);
}

#[test]
fn a_marked_procedure_does_not_return_through_a_copy() {
    let lab = Lab::new();
    let marked = json!({"id": "bad", "group": "tea", "title": "How to Make Tea", "steps": long_steps(100, 8)});
    let other_method = json!({"id": "good", "group": "tea", "title": "How to Make Tea", "steps": long_steps(101, 8)});
    let copies = [
        marked.clone(),
        json!({"id": "excerpt", "steps": long_steps(100, 3)}),
        json!({"id": "renamed", "steps": marked["steps"]}),
        json!({"id": "translated", "translation_of": "tea", "steps": long_steps(102, 8)}),
    ];
    lab.write_records("a.jsonl", noise_records(0..6).chain([marked, other_method]));
    lab.write_records("b.jsonl", copies);
    lab.ok("import a.jsonl b.jsonl");
    lab.write("marks.jsonl", r#"{"id": "bad", "collection": "a"}"#);
    let build = "build --require text --set dataset.wikihvo.filters.leave_out=marks.jsonl";
    lab.ok(build);
    assert_eq!(rejected_ids(&lab, "marked"), json!(["bad", "bad", "excerpt", "renamed", "translated"]));
    lab.ok("stats --rejected").says("it duplicates bad of a, which is marked");
    lab.ok(&format!("{build} --groups-only"));
    assert_eq!(rejected_ids(&lab, "marked"), json!(["bad", "bad"]));
}

#[test]
fn a_changed_title_outdates_only_the_runs_that_read_titles() {
    let titled = |word: &'static str| {
        noise_records(0..10).enumerate().map(move |(at, mut record)| {
            record["title"] = json!(format!("{word} {at}"));
            record
        })
    };
    let lab = with_dataset(titled("Old"), "8:1:1");
    let plan = "run.titled.model = 'joint'\nrun.plain.model = 'word-counts'\n";
    lab.write("plan.toml", plan.to_owned() + &lab.read("tiny.toml"));
    lab.ok("run plan.toml --require text");
    lab.write_records("steps.jsonl", titled("New"));
    lab.ok("import steps.jsonl");
    lab.ok("build --require text");

    lab.ok("eval titled").says("has been rebuilt since this run was trained");
    lab.fails("train joint --run titled", 1, "titles have changed");
    assert!(!lab.ok("eval plain").stderr.contains("rebuilt"));
    lab.ok("run plan.toml --require text");
    let outdated = std::fs::read_dir(lab.path("hvo-data/runs/.outdated")).unwrap().flatten();
    let names: Vec<String> = outdated.map(|run| run.file_name().into_string().unwrap()).collect();
    assert!(matches!(&names[..], [name] if name.starts_with("titled")), "{names:?}");
    lab.ok("train joint --run titled").says("already trained");
}
