//! Datasets and inputs in which only some steps have an image.

use hvo_core::random::Rng;
use serde_json::{Value, json};

use crate::support::site::{Site, fixture};
use crate::support::{Lab, column, records_in};

/// Steps run from dark to light. Each tells its shade either by an image or by a letter, and a third have no image.
fn with_partial_pictures() -> Lab {
    let lab = Lab::new();
    lab.write_tiny_pipeline();
    for shade in 0..3 {
        let picture = image::RgbImage::from_fn(8, 8, |x, _| [x as u8 + 120 * shade; 3].into());
        picture.save(lab.path(&format!("{shade}.png"))).unwrap();
    }
    let record = |id: u64| {
        let mut rng = Rng::new(id);
        let step = |shade: usize| match rng.below(3) {
            0 => json!({"text": (["a", "b", "c"][shade])}),
            _ => json!({"text": "look", "image": format!("{shade}.png")}),
        };
        json!({"id": id, "steps": (0..3).map(step).collect::<Vec<_>>()})
    };
    lab.write_records("steps.jsonl", (0..120).map(record));
    lab.ok("import steps.jsonl");
    lab.ok("build --require text --groups-only").says("text for every step, and images for some");
    lab
}

#[test]
fn joint_learns_from_what_each_step_has_and_the_others_from_the_text() {
    let lab = with_partial_pictures();
    lab.ok("train vota --pipeline tiny.toml --max-steps 1").says("from its text:");
    lab.ok("train joint --pipeline tiny.toml --epochs 12").says("from its text and images");
    assert!(lab.json("eval joint --set include_seen=true")["all"]["tau"].as_f64() > Some(0.9));

    let order_of = |steps: Value| {
        lab.write_records("mine.jsonl", [json!({"steps": steps})]);
        lab.run("order joint mine.jsonl --json")
    };
    let mixed =
        order_of(json!([{"text": "look", "image": "2.png"}, {"text": "look", "image": "0.png"}, {"text": "b"}]));
    assert_eq!(mixed.ok().json()["procedures"][0]["order"], json!([1, 2, 0]));
    assert_eq!(order_of(json!(["c", "a"])).ok().json()["procedures"][0]["order"], json!([1, 0]));
    order_of(json!([{"image": "2.png"}, "a"])).ok();
    order_of(json!([{"text": "c", "image": "https://howto.example/c.png"}, "a"])).ok().says("1 step with text alone");
    lab.write("broken.png", "no picture");
    let broken = order_of(json!([{"text": "c", "image": "broken.png"}, "a"])).says("broken.png, which cannot be read");
    assert_eq!(broken.code, Some(1));
}

#[test]
fn joint_with_media_starts_from_a_run_that_read_only_text() {
    let lab = with_partial_pictures();
    let train = "train joint --pipeline tiny.toml --max-steps 1 --set include_seen=true";
    lab.ok(&format!("{train} --run text --set joint.inputs.vision=false")).says("from its text:");
    lab.ok(&format!("{train} --init text")).says("from its text and images");
}

#[test]
fn every_sample_has_the_same_members_and_exports_keep_the_gaps() {
    let lab = with_partial_pictures();
    let index = records_in(&lab.read("hvo-data/datasets/wikihvo/index.jsonl"));
    let samples = index.iter().flat_map(|entry| entry["samples"].as_array().unwrap());
    assert!(samples.map(|sample| sample["sizes"].as_array().unwrap().len()).all(|members| members == 2));

    let gaps = |records: Vec<Value>| {
        let gaps_of = |record: &Value| {
            let pictures = column(&record["steps"], "image");
            let id = record["id"].to_string().replace('"', "");
            (id, pictures.as_array().unwrap().iter().map(Value::is_null).collect::<Vec<_>>())
        };
        records.iter().map(gaps_of).collect::<std::collections::BTreeMap<_, _>>()
    };
    let given = gaps(records_in(&lab.read("steps.jsonl")));
    lab.ok("export --format jsonl --out records");
    assert_eq!(gaps(records_in(&lab.read("records/procedures.jsonl"))), given);
    lab.ok("export --format parquet --out table");
    let of_table = gaps(lab.ok("parse table/data/train-00000-of-00001.parquet").records());
    assert!(of_table.len() == 96 && of_table.iter().all(|(id, gaps)| given[id] == *gaps));
    lab.ok("export --format benchmark --out benchmark");
    assert_eq!(lab.files("benchmark/media").len(), 3);
    lab.ok("report");
    lab.ok("verify");
}

#[test]
fn a_crawl_downloads_media_that_are_not_required_only_on_request() {
    // Otherwise a clip would be fetched to take an image from.
    const OWN_ONLY: &str = "--set media.picture=own-only";
    let site = Site::serve(fixture);
    let fetched = |flags: &str| {
        let crawled =
            Lab::new().json(&format!("crawl {} --delay 0 --require text {OWN_ONLY} {flags}", site.url("/sitemap.xml")));
        crawled["media_fetched"].as_u64().unwrap()
    };
    let [none, pictures, clips] =
        ["text", "image", "video"].map(|medium| fetched(&format!("--set dataset.wikihvo.fetch={medium}")));
    assert!(fetched("") == 0 && none == 0 && 0 < pictures && pictures < clips, "{pictures} and {clips}");
}

#[test]
fn a_build_goes_on_without_text_only_if_no_step_has_any() {
    const SAID: &str = "no step has any text";
    let lab = Lab::new();
    lab.write_tiny_pipeline();
    for shade in 0..3 {
        let picture = image::RgbImage::from_fn(8, 8, |x, _| [x as u8 + 120 * shade; 3].into());
        picture.save(lab.path(&format!("{shade}.png"))).unwrap();
    }
    let steps = json!([{"image": "0.png"}, {"image": "1.png"}, {"image": "2.png"}]);
    lab.write_records("silent.jsonl", (0..10).map(|id| json!({"id": id, "steps": steps})));
    lab.ok("import silent.jsonl");
    lab.ok("build --require image --groups-only").says(SAID);
    let kept = || records_in(&lab.read("hvo-data/datasets/wikihvo/index.jsonl")).len();
    assert_eq!(kept(), 10);
    for model in ["vota", "pairwise"] {
        lab.ok(&format!("train {model} --pipeline tiny.toml --max-steps 1")).says("from its images:");
    }

    let steps = json!([{"text": "Boil it.", "image": "0.png"}, {"text": "Pour it.", "image": "1.png"}]);
    lab.write_records("worded.jsonl", [json!({"id": "worded", "steps": steps})]);
    lab.ok("import worded.jsonl");
    assert!(!lab.ok("build --split 1:0:0 --require image --groups-only --allow-fewer").stderr.contains(SAID));
    assert_eq!(kept(), 1);
    assert_eq!(lab.read("hvo-data/datasets/wikihvo/rejected.jsonl").matches("missing-text").count(), 10);
}

#[test]
fn a_dataset_with_text_is_not_replaced_unasked_when_all_its_text_is_gone() {
    let lab = Lab::new();
    for shade in 0..2 {
        image::RgbImage::from_pixel(8, 8, [120 * shade; 3].into()).save(lab.path(&format!("{shade}.png"))).unwrap();
    }
    let import_and_build = |texts: [&str; 2]| {
        let steps = json!([{"text": texts[0], "image": "0.png"}, {"text": texts[1], "image": "1.png"}]);
        lab.write_records("steps.jsonl", [json!({"id": "tea", "steps": steps})]);
        lab.ok("import steps.jsonl");
        lab.run("build --split 1:0:0 --require image")
    };
    import_and_build(["Boil it.", "Pour it."]).ok();
    assert_eq!(import_and_build(["", ""]).says("without text, which not every step has any more").code, Some(1));
}
