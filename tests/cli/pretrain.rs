//! Pre-training: its corpora, what it leaves out, and the runs that start from it.

use serde_json::{Value, json};

use crate::support::{Lab, gzip, noise_records, records_in};
use crate::train::with_dataset;

const TINY: &str = "--pipeline tiny.toml";

/// Its sentences begin with A, B and C in turn.
fn paragraph(number: usize) -> String {
    format!("Aaa {number}. Bbb {number}. Ccc {number}.")
}

fn tally(trained: &Value) -> Value {
    json!(["read", "held_out", "unusable", "unreadable", "drawn"].map(|key| &trained["corpus"][key]))
}

#[test]
fn a_run_that_starts_from_pretraining_knows_what_the_corpus_taught() {
    let records =
        (0..40).map(|id| json!({"id": id, "steps": (["aaa", "bbb", "ccc"].map(|step| format!("{step} x{id}")))}));
    let lab = with_dataset(records, "1:1:2");
    let rows = (0..400).map(|id| format!("{id}\t\"{}\"\tArticle {id}\n", paragraph(id)));
    lab.write("psgs.tsv.gz", gzip(format!("id\ttext\ttitle\n{}", rows.collect::<String>()).as_bytes()));
    let trained = lab.json(&format!("train pretrain --corpus psgs.tsv.gz {TINY} --set pretrain.paragraphs=300"));
    assert_eq!((tally(&trained), &trained["steps"]), (json!([400, 0, 0, 0, 300]), &json!(75)));
    assert_eq!(lab.json("eval pretrain")["all"]["pmr"], 1.0);
    assert_eq!(lab.json("train pretrain"), trained);
    lab.fails("train pretrain --epochs 2", 1, "pretrain.train.epochs is 1, not 2");

    let still = ["encoder", "fusion", "ordering"].map(|part| format!("--set vota.train.{part}_rate=0")).join(" ");
    let pmr = |flags: &str| lab.json(&format!("train vota {TINY} {still} {flags}"))["validation"]["all"]["pmr"].take();
    assert_eq!(pmr("--init pretrain"), 1.0);
    assert_ne!(pmr("--run scratch"), 1.0);

    lab.fails("train vota --run scratch --init pretrain", 1, "did not start from those weights");
    lab.fails("train vota --run pretrain", 1, "another model");
    lab.fails(&format!("train pairwise {TINY} --init pretrain"), 1, "do not fit this model");
    lab.fails("train vota --run large --init pretrain", 1, "has the text encoder tiny-bert");
    lab.fails("train pairwise --corpus psgs.tsv.gz", 2, "the pre-training of vota or joint");
}

#[test]
fn text_of_validation_and_test_procedures_is_left_out_and_counted() {
    let lab = with_dataset(noise_records(0..40), "2:1:1");
    lab.ok("export --format jsonl --out out");
    let as_paragraph = |record: &Value| {
        let steps = record["steps"].as_array().unwrap().iter();
        steps.map(|step| format!("{}. ", step["headline"].as_str().unwrap().to_uppercase())).collect::<String>() + "\n"
    };
    let text: String = records_in(&lab.read("out/procedures.jsonl")).iter().map(as_paragraph).collect();
    lab.write("copies.txt", [b"= A heading =\n\n\xff\n", text.as_bytes()].concat());
    let ran = lab.ok(&format!("train pretrain --corpus copies.txt {TINY} --json")).says("Left out 20 that match");
    let validated = ran.json()["validation"]["all"]["n"].as_u64().unwrap();
    assert_eq!(tally(&ran.says("at line 3: it is not UTF-8").json()), json!([42, 20, 1, 1, 20 - validated]));

    let own = lab.json(&format!("train pretrain --run own {TINY}"));
    assert_eq!((tally(&own), &own["validation"]["all"]["n"]), (json!([40, 0, 10, 0, 20]), &json!(10)));
    lab.write("lone.txt", "One sentence to a line.\nAs in a list.\n");
    lab.fails(&format!("train pretrain --corpus lone.txt {TINY} --run lone"), 1, "a paragraph is one line");
}

#[test]
fn the_draw_follows_the_seed_and_not_the_order_of_the_corpus() {
    let lab = Lab::new();
    lab.write_tiny_pipeline();
    lab.write("up.txt", (0..200).map(|number| paragraph(number) + "\n").collect::<String>());
    lab.write("down.txt", (0..200).rev().map(|number| paragraph(number) + "\r\n").collect::<String>());
    let [up, down, other] = [("up", 1), ("down", 1), ("up", 2)].map(|(name, seed)| {
        let flags = format!("--seed {seed} --run {name}{seed} --set pretrain.paragraphs=8");
        lab.json(&format!("train pretrain --corpus {name}.txt {TINY} {flags}"))["fingerprint"].take()
    });
    assert!(up == down && up != other);
}
