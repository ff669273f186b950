//! Cross-validation.

use std::collections::HashMap;

use serde_json::{Value, json};

use crate::support::{Lab, noise_records, records_in};

#[test]
fn each_procedure_is_tested_once_and_with_its_group_and_its_copies() {
    let grouped = |(number, mut record): (usize, Value)| {
        record["group"] = json!(format!("g{}", number / 2));
        record
    };
    let mut records: Vec<Value> = noise_records(0..40).enumerate().map(grouped).collect();
    let copy = |number: usize| json!({"id": format!("copy-p{number}"), "steps": records[number]["steps"]});
    let copies = [3, 7, 11, 15, 19].map(copy);
    records.extend(copies);
    let lab = Lab::new();
    lab.write_records("steps.jsonl", records);
    lab.ok("import steps.jsonl");
    lab.ok("build --require text");

    let pooled = lab.json("train word-counts --folds 4");
    assert_eq!((&pooled["all"]["n"], pooled["folds"].as_array().unwrap().len()), (&json!(45), 4));
    let mut fold_of = HashMap::new();
    for fold in 1..=4 {
        let scores = lab.json(&format!("eval word-counts-fold-{fold} --predictions tested.jsonl"));
        assert_eq!(scores["all"], pooled["folds"][fold - 1]["all"]);
        for line in records_in(&lab.read("tested.jsonl")) {
            assert_eq!(fold_of.insert(line["id"].as_str().unwrap().to_owned(), fold), None);
        }
    }
    assert!((0..20).all(|group| fold_of[&format!("p{}", 2 * group)] == fold_of[&format!("p{}", 2 * group + 1)]));
    assert!(fold_of.iter().all(|(id, fold)| fold_of[id.trim_start_matches("copy-")] == *fold));

    assert_eq!(lab.ok("train word-counts --folds 4 --json").says("already trained").json(), pooled);
    assert_eq!(lab.json("eval word-counts --predictions all.jsonl"), pooled);
    assert_eq!(records_in(&lab.read("all.jsonl")).len(), 45);
    lab.ok("report");
    let page = lab.read("hvo-data/report/index.html");
    let runs = page.split(r#"data-view="runs""#).nth(1).unwrap().split("</section>").next().unwrap();
    assert_eq!(runs.matches("<table").count(), 1);
    assert!(runs.contains(&format!("<td>{:.3}<", pooled["all"]["tau"].as_f64().unwrap())), "{runs}");
    lab.fails("train word-counts --folds 5", 1, "Name a new run with --run");
    lab.fails("train word-counts --folds 21 --run many", 1, "the dataset has 20");
}
