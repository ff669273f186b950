//! Recipes whose dependencies people have labelled.

use super::shared;
use crate::support::Lab;

#[test]
#[ignore = "needs the shared data"]
fn dependencies_are_learned_from_recipe_flow_graphs() {
    let lab = Lab::new();
    lab.ok(&format!("import {}", shared("data/partial-orders/flowgraphs.jsonl").display()));
    lab.ok("build --require text");
    lab.ok("train word-counts");
    let scores = lab.json("eval word-counts --on validation --graph");
    println!("{}", scores["graph"]);
    assert!(scores["graph"]["f1"]["value"].as_f64() > Some(0.72));
}
