//! People's uncut videos, from their folder to a model that another library trains.

use serde_json::json;

use super::shared;
use crate::python::python;
use crate::support::{Lab, repository};

#[test]
#[ignore = "needs the shared data"]
fn still_cards_are_rejected_and_the_edges_order_most_of_the_rest() {
    let lab = Lab::new();
    lab.ok(&format!("import '{}' --cut 5", shared("data/clips/vlogs/videos").display()));
    lab.ok("build --split 0:1:0").says("indistinguishable-steps");
    let stats = lab.json("stats --shortcuts")["datasets"]["wikihvo"].take();
    assert_eq!(stats["rejected"]["indistinguishable-steps"], 3);
    assert!(stats["shortcuts"]["edges"]["pmr"].as_f64() > Some(0.46), "{stats}");
    // The videos come from different recordings.
    assert!(!lab.read("hvo-data/datasets/wikihvo/index.jsonl").contains("\"family\""));
}

#[test]
#[ignore = "needs the shared data, and downloads a model"]
fn trl_fine_tunes_on_exported_conversations_and_its_replies_get_a_row() {
    let lab = Lab::new();
    for name in ["016120de6db0", "03f744447951", "041016745d6b", "0afe75142eb2"] {
        let video = std::fs::read(shared(&format!("data/clips/vlogs/videos/{name}.mp4"))).unwrap();
        lab.write(&format!("videos/{name}.mp4"), video);
    }
    lab.ok("import videos --cut 3");
    lab.ok("build --split 1:0:1");
    lab.ok("export --format chat --out chat --set language-model.frames=1");
    python(&lab, "trl", "fine_tuning.py", &[&repository().join("docs/exporting.md").to_string_lossy()]);
    let table = lab.json("compare --predictions tuned=replies.jsonl");
    assert_eq!([&table["n"], &table["rows"][0]["replies"]["n"]], [&json!(2); 2]);
}
