//! Duplicates stay in one split, and text that is merely common links nothing.

use std::collections::BTreeMap;

use hvo_core::random::Rng;
use image::{Rgb, RgbImage};
use serde_json::{Value, json};

use crate::support::{Lab, noise_records, records_in};

fn splits(lab: &Lab) -> BTreeMap<String, String> {
    let entries = records_in(&lab.read("hvo-data/datasets/wikihvo/index.jsonl"));
    entries
        .iter()
        .map(|entry| ["id", "split"].map(|key| entry["record"][key].as_str().unwrap().to_owned()).into())
        .collect()
}

/// Each tie as "group group cause", sorted.
fn ties(lab: &Lab) -> Vec<String> {
    let report: Value = serde_json::from_str(&lab.read("hvo-data/splits/seed-0_1-1-1.report.json")).unwrap();
    let describe = |tie: &Value| format!("{} {} {}", tie["groups"][0], tie["groups"][1], tie["cause"]).replace('"', "");
    let mut ties: Vec<String> = report["ties"].as_array().unwrap().iter().map(describe).collect();
    ties.sort();
    ties
}

fn sentence(rng: &mut Rng) -> String {
    (0..20).map(|_| format!("w{} ", rng.below(5_000))).collect()
}

/// One workbench, with a small object on it that differs with `object`.
fn workbench(object: u32) -> RgbImage {
    let left = object % 12 * 20;
    let top = object / 12 % 8 * 15;
    RgbImage::from_fn(240, 120, |x, y| match (left..left + 20).contains(&x) && (top..top + 15).contains(&y) {
        true => Rgb([255, 255 * (object / 96) as u8, 0]),
        false => Rgb([(x / 2) as u8, (x / 40 * 30) as u8, 100 + y as u8]),
    })
}

#[test]
fn copies_and_translations_are_tied_and_stock_boilerplate_and_a_workbench_are_not() {
    let lab = Lab::new();
    let mut rng = Rng::new(1);
    (0..150).for_each(|object| workbench(object).save(lab.path(&format!("{object}.png"))).unwrap());
    let boilerplate = sentence(&mut rng).repeat(4);
    let mut records: Vec<Value> = (0..60)
        .map(|id| {
            let mut own = |picture: u32| json!({"text": sentence(&mut rng), "image": format!("{picture}.png")});
            json!({"id": format!("p{id:02}"), "steps": [own(2 * id), own(2 * id + 1), {"text": boilerplate, "image": "149.png"}]})
        })
        .collect();
    let edited = |at: usize| json!(format!("Now {}", records[0]["steps"][at]["text"].as_str().unwrap().to_uppercase()));
    for (at, text) in [0, 1].map(edited).into_iter().enumerate() {
        records[1]["steps"][at]["text"] = text;
    }
    std::fs::copy(lab.path("4.png"), lab.path("same.png")).unwrap();
    records[3]["steps"][0]["image"] = json!("same.png");
    image::imageops::resize(&workbench(8), 160, 80, image::imageops::FilterType::Triangle)
        .save(lab.path("smaller.jpg"))
        .unwrap();
    records[5]["steps"][1]["image"] = json!("smaller.jpg");
    records[7]["translation_of"] = json!("p06");
    records[8]["translation_of"] = json!("absent");
    records[9]["translation_of"] = json!("absent");
    lab.write_records("a.jsonl", records);
    lab.ok("import a.jsonl");

    lab.ok("build --require image --split 1:1:1").says("10 articles repeat").says("taken for stock");
    let expected = [
        "absent p08 translation",
        "absent p09 translation",
        "p00 p01 text",
        "p02 p03 media",
        "p04 p05 media",
        "p06 p07 translation",
    ];
    assert_eq!(ties(&lab), expected);
    let splits: Vec<String> = splits(&lab).into_values().collect();
    assert!(splits.len() == 60 && splits[..10].chunks(2).all(|pair| pair[0] == pair[1]));
}

#[test]
fn a_chain_of_shared_pictures_is_cut_short() {
    let lab = Lab::new();
    let mut rng = Rng::new(2);
    let mut step =
        |picture: usize| json!({"text": sentence(&mut rng), "image": format!("https://howto.example/{picture}.jpg")});
    lab.write_records("a.jsonl", (0..200).map(|id| json!({"id": id, "steps": [step(id), step(id + 1)]})));
    lab.ok("import a.jsonl");
    let built = lab.ok("build --require text --split 1:1:1 --json");
    assert!(!built.stderr.contains("giant") && ties(&lab).len() > 150);
    assert!((55..80).contains(&built.json()["datasets"]["wikihvo"]["splits"]["test"]["procedures"].as_u64().unwrap()));
}

#[test]
fn a_giant_group_is_warned_of_with_a_way_out() {
    let lab = Lab::new();
    lab.write_records("a.jsonl", (0..30).map(|id| json!({"id": id, "steps": ["Mix it", "Bake it"]})));
    lab.ok("import a.jsonl");
    lab.fails("build --require text", 1, "A giant group of 30 articles").says("--groups-only --resplit");
    assert_eq!(
        lab.json("build --require text --groups-only --resplit")["datasets"]["wikihvo"]["splits"]["test"]["procedures"],
        3
    );
}

#[test]
fn growth_moves_a_group_only_when_a_new_item_ties_it_and_says_so() {
    let lab = Lab::new();
    let build = |file: &str, records: Vec<Value>| {
        lab.write_records(file, records);
        lab.ok(&format!("import {file}"));
        lab.ok("build --require text --split 1:1:1")
    };
    build("a.jsonl", noise_records(0..30).collect());
    let before = splits(&lab);
    assert!(!build("b.jsonl", noise_records(30..90).collect()).stderr.contains("moved"));
    let grown = splits(&lab);
    assert!(before.iter().all(|(id, split)| grown[id] == *split));

    let [in_train, in_test] =
        ["train", "test"].map(|wanted| before.iter().find(|(_, split)| *split == wanted).unwrap().0);
    let copy = noise_records(0..30).find(|record| record["id"] == **in_test).unwrap();
    let bridge = json!({"id": "bridge", "group": in_train, "steps": copy["steps"]});
    build("c.jsonl", vec![bridge])
        .says(&format!("1 group moved, now being tied to another split: {in_test} from test to train"));
}

#[test]
fn a_published_split_is_kept_and_its_leaks_are_rejected() {
    let lab = Lab::new();
    let mut records: Vec<Value> = noise_records(0..4).collect();
    records[0]["title"] = json!("How to Boil an Egg");
    records[1]["url"] = json!("http://mirror.example/Saut%C3%A9");
    records[2]["group"] = json!("Fry-Rice");
    records[2]["steps"] = records[0]["steps"].clone();
    lab.write_records("a.jsonl", records);
    lab.ok("import a.jsonl");
    lab.write("published.csv", "\u{feff}Title;URL;Split\r\nboil an egg;;Test\r\n;https://howto.example/Sauté;dev\r\nHow to Fry Rice;;train\r\n");
    lab.ok("build --require text --split 1:0:0 --split-table published.csv")
        .says("3 of 4")
        .says("leak in 1 set, such as Fry-Rice in train and p0 in test");
    assert_eq!(Vec::from_iter(splits(&lab).into_values()), ["test", "validation", "train"]);

    lab.write("published.csv", "title,split\nA,train\nHow to a,test\n");
    lab.fails(
        "build --require text --split-table published.csv",
        1,
        "line 3: How to a is listed both in train and in test",
    );
}
