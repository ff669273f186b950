//! Several runs at once: ensembles, and paired differences.

use serde_json::{Value, json};

use crate::support::{column, noise_records, records_in};
use crate::train::with_dataset;

#[test]
fn an_ensemble_picks_among_its_members_orders_and_counts_who_is_right() {
    let lab = with_dataset(noise_records(0..120), "1:1:2");
    for (run, flags) in [("a", "pairwise"), ("b", "pairwise --seed 2"), ("c", "vota")] {
        lab.ok(&format!("train {flags} --run {run} --pipeline tiny.toml --dataset pairwise"));
    }
    let eval = |runs: &str, file: &str| {
        let scores = lab.json(&format!("eval {runs} --predictions {file}"));
        assert_eq!(lab.json(&format!("score {file}"))["all"], scores["all"]);
        (scores, records_in(&lab.read(file)))
    };
    let (first, a) = eval("a", "a.jsonl");
    let (second, b) = eval("b", "b.jsonl");
    let (both, chosen) = eval("a --with b", "both.jsonl");
    assert!(chosen != a && chosen != b && (0..60).all(|at| chosen[at] == a[at] || chosen[at] == b[at]));

    let is_right = |line: &Value| line["predicted"] == line["truth"];
    let count = |wanted| a.iter().zip(&b).filter(|(a, b)| (is_right(a), is_right(b)) == wanted).count();
    let only = [count((true, false)), count((false, true))];
    assert_eq!(
        both["ensemble"]["right_in"],
        json!({"all": count((true, true)), "only": only, "none": count((false, false))})
    );
    assert_eq!(both["ensemble"]["members"][1], json!({"run": "b", "all": second["all"]}));
    assert_eq!(first["beam"], json!({"n": 60, "missed": 0}));
    lab.ok("eval a --with b").says(&format!("{} in b only", only[1]));

    assert_eq!(eval("a --with a --combine average", "same.jsonl").1, a);
    assert_ne!(eval("a --with b --combine average", "mean.jsonl").1, chosen);
    assert_eq!(lab.json("eval a --with c --input steps.jsonl")["all"]["n"], 90);
    lab.fails("eval a --with c --combine average", 1, "vota gives none");

    let [a, b, both] = ["a", "b", "a --with b"]
        .map(|runs| column(&lab.json(&format!("order {runs} steps.jsonl"))["procedures"], "order"));
    assert!(both != a && both != b && (0..120).all(|at| both[at] == a[at] || both[at] == b[at]));

    let tau = |scores: &Value| scores["tau"].as_f64().unwrap();
    lab.write("b.jsonl", lab.read("b.jsonl").lines().rev().collect::<Vec<_>>().join("\n"));
    let difference = tau(&lab.json("score a.jsonl --against b.jsonl")["difference"]);
    assert!((difference - (tau(&first["all"]) - tau(&second["all"]))).abs() < 1e-12);
    assert_eq!(lab.json("score a.jsonl --against same.jsonl")["difference"]["tau"], 0.0);
    lab.ok("eval a --on validation --predictions other.jsonl");
    lab.fails("score a.jsonl --against other.jsonl", 1, "of another test set");
}
