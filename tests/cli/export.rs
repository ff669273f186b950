//! Exports of datasets, and imports of those exports.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::{Value, json};

use crate::build::crawled;
use crate::support::site::{Reply, Site, fixture};
use crate::support::video::make_video;
use crate::support::{Lab, column, noise_records, records_in};

fn splits(stats: &Value) -> Value {
    let sizes = ["train", "validation", "test"].map(|split| &stats["datasets"]["wikihvo"]["splits"][split]);
    json!(sizes.map(|split| [&split["procedures"], &split["steps"], &split["mean_clip_seconds"], &split["mean_words"]]))
}

#[test]
fn records_and_wikihvos_json_come_back_with_their_clips_and_splits() {
    let lab = crawled();
    let built = lab.json("build");
    for (format, file) in [("jsonl", "procedures.jsonl"), ("wikihvo", "wikihvo.json")] {
        lab.ok(&format!("export --format {format} --out {format}"));
        lab.ok(&format!("import {format}/{file} --workspace from-{format}"));
        assert_eq!(splits(&lab.json(&format!("build --workspace from-{format} --set media.frames=2"))), splits(&built));
    }
    lab.fails("export --format parquet --out hvo-data/datasets/pairwise", 1, "it is a dataset");
    lab.write("mine/README.md", "mine");
    lab.fails("export --format parquet --out mine", 1, "is not as hvo wrote it");
    assert_eq!(lab.files("mine").len(), 1);
}

#[test]
fn steps_of_a_long_video_are_cut_as_a_build_with_mp4s_cuts_them() {
    let lab = Lab::new();
    make_video(&lab, "whole.mp4", 3.0, "-c:v libx264 -pix_fmt yuv420p");
    let step = |text, start| json!({"text": text, "video": "whole.mp4", "start": start});
    lab.write_records("a.jsonl", [json!({"steps": [step("Mix.", 0.0), step("Bake.", 1.24)]})]);
    lab.ok("import a.jsonl");
    lab.ok("build --split 1:0:0");
    lab.ok("export --format jsonl --out out");
    let steps = records_in(&lab.read("out/procedures.jsonl"))[0]["steps"].take();
    assert_eq!([column(&steps, "start"), column(&steps, "end")], [json!([0.0, 0.0]), json!([null, null])]);
    lab.ok("export --format wikihvo --out cut");
    std::fs::remove_dir_all(lab.path("hvo-data/cache")).unwrap();
    lab.ok("build --split 1:0:0 --mp4");
    std::fs::remove_file(lab.path("whole.mp4")).unwrap();
    lab.ok("export --format wikihvo --out stored");
    let [records, cut, stored] = ["out/media", "cut/pure_videos", "stored/pure_videos"]
        .map(|folder| lab.files(folder).into_values().collect::<std::collections::BTreeSet<_>>());
    assert!(stored.len() == 2 && cut == stored && records.is_superset(&stored));
}

#[test]
fn a_release_without_content_rebuilds_to_its_fingerprint_or_lists_what_differs() {
    let has_aged = Arc::new(AtomicBool::new(false));
    let aged = has_aged.clone();
    let site = Site::serve(move |asked| match &*asked.path {
        _ if !aged.load(Ordering::Relaxed) => fixture(asked),
        "/Cook-Rice" => Reply::status(404),
        "/Cook-Pasta" => {
            let page = std::fs::read_to_string(crate::support::repository().join("fixtures/site/Cook-Pasta.html"));
            Reply::ok(page.unwrap().replacen(r#"<b class="whb">"#, r#"<b class="whb">Now "#, 1))
        }
        path if path.ends_with("Bake a Potato Step 2.360p.mp4") => {
            let mut files =
                walkdir::WalkDir::new(crate::support::repository().join("fixtures/site")).into_iter().flatten();
            Reply::ok(
                std::fs::read(files.find(|file| file.file_name() == "Cook Rice Step 1.360p.mp4").unwrap().path())
                    .unwrap(),
            )
        }
        _ => fixture(asked),
    });
    let lab = Lab::new();
    lab.ok(&format!("crawl {} --delay 0", site.url("/sitemap.xml")));
    let settings = "--split 3:1:1 --seed 7 --set media.frames=2 --set dataset.wikihvo.filters.max_steps=5";
    let built = lab.json(&format!("build {settings}"))["datasets"].take();
    let rebuild = |dataset: &str, workspace: &str| {
        lab.ok(&format!("export --dataset {dataset} --format links --out release"));
        lab.ok(&format!("import release --allow-host 127.0.0.1 --workspace {workspace}"));
        lab.ok(&format!("crawl --delay 0 --workspace {workspace}"));
        lab.json(&format!("build --workspace {workspace}"))
    };
    for dataset in ["pairwise", "wikihvo"] {
        let again = rebuild(dataset, dataset);
        assert_eq!(again["datasets"][dataset]["fingerprint"], built[dataset]["fingerprint"]);
        assert_eq!(
            (again["datasets"].as_object().unwrap().len(), &again["releases"][dataset]["same_fingerprint"]),
            (1, &json!(true))
        );
    }
    let published = lab.read("release/release.json");
    assert!(
        lab.files("release").len() == 1
            && !["\"headline\"", "How to", "file:"].iter().any(|word| published.contains(word))
    );
    lab.fails("import release", 1, "needs a workspace of its own");

    has_aged.store(true, Ordering::Relaxed);
    let found = rebuild("wikihvo", "later")["releases"]["wikihvo"].take();
    let mut changed = found["changed"].as_array().unwrap().clone();
    changed.sort_by_key(|one| one["id"].to_string());
    assert_eq!(column(&json!(changed), "id"), json!(["Bake-a-Potato-1", "Cook-Pasta-1"]), "{found}");
    assert!(changed[0]["detail"].as_str().unwrap().contains("step 2's clip") && changed[1]["detail"] == "text");
    assert_eq!((column(&found["gone"], "id"), &found["same_fingerprint"]), (json!(["Cook-Rice-1"]), &json!(false)));
    lab.ok("build --workspace later").says("2 changed, 1 gone, 0 never had a URL");
}

#[test]
fn a_release_gives_its_dependencies_back_to_the_steps_that_they_were_given_for() {
    let lab = Lab::new();
    let steps = ["Boil the water.", "Chop the onions.", "Simmer them."];
    lab.write_records("steps.jsonl", [json!({"id": "soup", "steps": steps, "before": [[0, 2], [1, 2]]})]);
    lab.ok("import steps.jsonl");
    lab.ok("build --require text --split 1:0:0");
    lab.ok("export --format links --out release");
    lab.ok("import release --workspace w");
    let rebuilt_from = |steps: &[&str]| {
        lab.write_records("steps.jsonl", [json!({"id": "soup", "steps": steps})]);
        lab.ok("import steps.jsonl --workspace w");
        let is_same = lab.json("build --workspace w")["releases"]["wikihvo"]["same_fingerprint"] == true;
        (is_same, lab.read("w/datasets/wikihvo/links.jsonl").contains(r#""before":[[0,2],[1,2]]"#))
    };
    assert_eq!(rebuilt_from(&steps), (true, true));
    assert_eq!(rebuilt_from(&["Chop the onions.", "Fry them.", "Add water."]), (false, false));
}

#[test]
fn procedures_from_files_are_listed_as_without_a_url_until_those_files_are_imported() {
    let lab = Lab::new();
    lab.write_records("steps.jsonl", noise_records(0..20));
    lab.ok("import steps.jsonl");
    lab.ok("build --require text --split 1:1:1");
    lab.ok("export --format links --out release");
    lab.ok("import release/release.json --workspace w").says("20 of them never had a URL");
    lab.fails("build --workspace w", 1, "empty").says("never had a URL: p7");
    lab.write_records("more.jsonl", noise_records(0..30));
    lab.ok("import more.jsonl --workspace w");
    lab.ok("build --workspace w").says("wikihvo has the fingerprint of its release");

    for (from, to, cause) in [
        (r#""format": 1"#, r#""format": 2"#, "upgrade hvo"),
        (r#""wikihvo""#, r#""../outside""#, "cannot name a dataset"),
        (r#""frames": 16"#, r#""frames": 0"#, "frames must be"),
    ] {
        lab.write("bad.json", lab.read("release/release.json").replacen(from, to, 1));
        lab.fails("import bad.json --workspace other", 1, cause);
    }
}
