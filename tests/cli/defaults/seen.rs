//! What is trained on stays apart from what is scored.

use image::imageops;

use super::*;
use crate::support::video::make_video;
use crate::support::{column, records_in};
use crate::train::with_dataset;

fn given(split: &'static str, ids: std::ops::Range<usize>) -> impl Iterator<Item = Value> {
    noise_records(ids).map(move |mut record| {
        record["split"] = json!(split);
        record
    })
}

/// The ids that a build rejects as leaks.
fn leaks(lab: &Lab, flags: &str) -> Value {
    lab.ok(&format!("build {flags}"));
    let mut rejected = records_in(&lab.read("hvo-data/datasets/wikihvo/rejected.jsonl"));
    rejected.retain(|entry| entry["reason"] == "leak");
    column(&json!(rejected), "id")
}

#[test]
fn a_training_copy_of_a_test_procedure_is_rejected_and_if_kept_is_not_scored() {
    let mut records: Vec<Value> = given("train", 0..6).chain(given("test", 6..12)).collect();
    records[6]["steps"] = records[0]["steps"].clone();
    let lab = with_dataset(records, "1:0:1");
    assert_eq!((leaks(&lab, "--require text --split 1:0:1"), sizes(&lab.json("stats"))), (json!(["p0"]), [5, 0, 6]));

    assert_eq!(lab.json("build --require text --split 1:0:1 --keep-leaks")["datasets"]["wikihvo"]["kept_leaks"], 1);
    assert!(lab.read("hvo-data/datasets/wikihvo/README.md").contains("Its given splits leak"));
    lab.ok("train word-counts");
    let scored = lab.ok("eval word-counts --json").says("Left out 1 procedure that training has seen").json();
    assert_eq!([&scored["all"]["n"], &scored["seen_left_out"]], [5, 1]);
    lab.ok("eval word-counts --set include_seen=true").says("Too high: training has seen 1 scored procedure");
}

#[test]
fn copies_are_found_by_title_by_accents_in_either_form_and_by_their_source_video() {
    let lab = Lab::new();
    make_video(&lab, "whole.mp4", 2.0, "");
    let mut records: Vec<Value> = given("train", 0..14).chain(given("test", 14..18)).collect();
    records[0]["steps"] = json!(["Crème brûlée à préparer", "Pâté rôti et épicé"]);
    records[14]["steps"] = json!([
        "Cre\u{300}me bru\u{302}le\u{301}e a\u{300} pre\u{301}parer",
        "Pa\u{302}te\u{301} ro\u{302}ti et e\u{301}pice\u{301}"
    ]);
    records[1]["title"] = json!("How to Boil an Egg");
    records[15]["title"] = json!("boil an egg");
    // A task that several articles are about is no article's title.
    [2, 17].into_iter().for_each(|at| records[at]["title"] = json!("Pancakes"));
    for at in (4..14).chain([16]) {
        records[at]["steps"][0]["video"] = json!("whole.mp4");
        records[at]["steps"][0]["start"] = json!(at as f64 / 10.0);
    }
    lab.write_records("a.jsonl", records);
    lab.ok("import a.jsonl");
    let mut expected: Vec<String> = [0, 1].into_iter().chain(4..14).map(|id| format!("p{id}")).collect();
    expected.sort();
    assert_eq!(leaks(&lab, "--require text"), json!(expected));
}

#[test]
fn mirrored_barred_and_cropped_pictures_are_copies() {
    let lab = Lab::new();
    let barred = |picture: &RgbImage, level: u8, [x, y]: [u32; 2]| {
        let mut canvas = RgbImage::from_pixel(picture.width() + 2 * x, picture.height() + 2 * y, [level; 3].into());
        imageops::replace(&mut canvas, picture, x.into(), y.into());
        canvas
    };
    let cropped = |picture: &RgbImage, [x, y, width, height]: [u32; 4]| {
        imageops::crop_imm(picture, x, y, width, height).to_image()
    };
    let copies = [
        imageops::flip_horizontal(&picture(0)),
        barred(&picture(10), 0, [26, 0]),
        barred(&picture(20), 255, [0, 20]),
        cropped(&picture(30), [8, 6, 144, 108]),
        cropped(&picture(40), [0, 0, 146, 120]),
        barred(&imageops::flip_horizontal(&cropped(&picture(50), [5, 8, 150, 108])), 0, [30, 0]),
    ];
    let mut records = pictured_records(&lab, "pictures", 0..16);
    (0..16).for_each(|at| records[at]["split"] = json!(if at < 8 { "train" } else { "test" }));
    for (at, copy) in copies.iter().enumerate() {
        copy.save(lab.path(&format!("{at}.jpg"))).unwrap();
        records[8 + at]["steps"][0]["image"] = json!(format!("{at}.jpg"));
    }
    lab.write_records("a.jsonl", records);
    lab.ok("import a.jsonl");
    assert_eq!(leaks(&lab, "--require image"), json!(["p0", "p1", "p2", "p3", "p4", "p5"]));
}

#[test]
fn a_files_name_gives_its_split_and_a_missing_split_is_carved_from_training() {
    let lab = Lab::new();
    lab.write_records("recipes_train.jsonl", noise_records(0..90));
    lab.write("test.csv", "procedure,text\nTea,Boil\nTea,Pour\n");
    lab.write("how-to-test-a-fuse.csv", "procedure,text\nFuse,Look\nFuse,Measure\n");
    lab.ok("import recipes_train.jsonl test.csv");
    assert_eq!(lab.ok("parse how-to-test-a-fuse.csv").records()[0]["split"], Value::Null);
    assert_eq!(sizes(&lab.ok("build --require text --json").says("No validation split is given").json()), [80, 10, 1]);
}

#[test]
fn a_split_that_one_group_leaves_empty_stops_the_build() {
    let lab = Lab::new();
    let in_one_group = |mut record: Value| {
        record["group"] = json!("g");
        record
    };
    lab.write_records("a.jsonl", noise_records(0..300).map(in_one_group));
    lab.ok("import a.jsonl");
    lab.fails("build --require text", 1, "the group \"g\" has 300 of the 300 procedures");
    lab.ok("build --require text --split 1:0:0");
    lab.ok("train word-counts").says("has no validation scores");
}

#[test]
fn after_a_new_split_every_score_leaves_out_what_was_trained_on() {
    let lab = with_dataset(noise_records(0..80), "2:1:1");
    lab.ok("train word-counts --run old");
    let ids_in = |split: &str| {
        let entries = records_in(&lab.read("hvo-data/datasets/wikihvo/index.jsonl")).into_iter();
        entries
            .filter(|entry| entry["record"]["split"] == split)
            .map(|entry| entry["record"]["id"].clone())
            .collect::<Vec<_>>()
    };
    let trained = ids_in("train");
    lab.ok("build --require text --split 2:1:1 --seed 1");
    let unseen = ids_in("test").iter().filter(|id| !trained.contains(id)).count();
    lab.ok("train word-counts --run new");
    let table = lab.json("compare old new");
    assert!(unseen < 20);
    assert_eq!(
        [&lab.json("eval old")["all"]["n"], &lab.json("eval new --with old")["all"]["n"], &table["n"]],
        [unseen; 3].each_ref()
    );
    assert_eq!(table["seen_left_out"], 20 - unseen);
    lab.ok("report --on test");
    assert!(lab.read("hvo-data/report/index.html").contains(&format!("Left out {} procedures", 20 - unseen)));
    lab.fails("train word-counts --run next --init old", 1, "of the validation and test splits");

    // A file's own ids say nothing, and its text does.
    let renamed = |(mut record, id): (Value, &Value)| {
        record["id"] = id.clone();
        record
    };
    lab.write_records("others.jsonl", noise_records(500..510).zip(&trained).map(renamed));
    assert_eq!(lab.json("eval old --input others.jsonl")["all"]["n"], 10);
    let copies = noise_records(0..80).filter(|record| trained.contains(&record["id"]));
    lab.write_records("copies.jsonl", copies.zip(&[json!("a"), json!("b")]).map(renamed));
    lab.fails("eval old --input copies.jsonl", 1, "has seen every one");
}

#[test]
fn weights_that_saw_the_test_text_are_refused_and_others_pass_in_silence() {
    let lab = Lab::new();
    lab.write_tiny_pipeline();
    lab.write_records("overlapping.jsonl", noise_records(10..30));
    lab.write_records("apart.jsonl", noise_records(100..120));
    for corpus in ["overlapping", "apart"] {
        lab.ok(&format!("train pretrain --corpus {corpus}.jsonl --run {corpus} --pipeline tiny.toml"));
    }
    lab.write_records(
        "steps.jsonl",
        given("train", 0..14).chain(given("validation", 50..54)).chain(given("test", 26..34)),
    );
    lab.ok("import steps.jsonl");
    lab.ok("build --require text");
    assert!(!lab.ok("train vota --init apart --run clean --pipeline tiny.toml").stderr.contains("seen"));
    lab.fails("train vota --init overlapping --pipeline tiny.toml", 1, "has seen 4 procedures");

    lab.ok("train vota --init overlapping --pipeline tiny.toml --set include_seen=true");
    for line in ["eval vota", "eval overlapping --dataset wikihvo", "compare vota clean"] {
        assert_eq!(lab.json(line)["seen_left_out"], 4, "{line}");
    }
}

#[test]
fn run_and_report_show_validation_until_test_is_asked_for() {
    let lab = with_dataset(noise_records(0..40), "2:1:1");
    lab.write(
        "plan.toml",
        "split.ratio = '2:1:1'\nrun.counts.model = 'word-counts'\ntable.mine.rows = [{ run = 'counts' }]",
    );
    for (flag, shown, hidden) in [("", "validation", "test"), ("--on test", "test", "validation")] {
        let ran = lab.ok(&format!("run plan.toml --require text {flag}"));
        let of_run = lab.read("hvo-data/report/index.html");
        lab.ok(&format!("report {flag}"));
        for text in [ran.stdout, ran.stderr, of_run, lab.read("hvo-data/report/index.html")] {
            assert!(
                text.contains(&format!("he {shown} split")) && !text.contains(&format!("he {hidden} split")),
                "{text}"
            );
        }
    }
}

#[test]
fn a_language_that_the_tokenizer_lacks_is_refused() {
    let japanese = |id: usize| json!({"id": id, "steps": [format!("鍋に入れる {id}"), format!("{id} 混ぜる")]});
    let lab = with_dataset((0..10).map(japanese), "8:1:1 --groups-only");
    lab.fails("train vota --pipeline tiny.toml", 1, "multilingual");
    assert!(!lab.path("hvo-data/runs").exists());
    lab.ok("train vota --pipeline tiny.toml --set any_language=true");
    lab.fails("order vota steps.jsonl", 1, "does not know the language");
}
