//! Checks against Python's libraries, in tests/reference. They install those on first use, so a plain `cargo test`
//! leaves them out, and `make test` runs them.

use std::process::Command;

use serde_json::json;

use crate::build::crawled;
use crate::compare::hinted_records;
use crate::narrated::with_tea;
use crate::own_steps::trained;
use crate::report::with_hostile_copies;
use crate::support::video::ffmpeg;
use crate::support::{Lab, noise_records, repository};
use crate::train::with_dataset;

/// Runs a script of tests/reference in the lab, with the packages of scripts/requirements/`set`.txt.
pub fn python(lab: &Lab, set: &str, script: &str, arguments: &[&str]) {
    let mut command = Command::new(repository().join("scripts/python-tools"));
    command.args([set, "python"]).arg(repository().join("tests/reference").join(script)).args(arguments);
    // Only the fine-tuning needs a model from the Hub.
    command.envs((set != "trl").then_some(("HF_HUB_OFFLINE", "1")));
    let output = command.current_dir(lab.path("")).output().unwrap();
    print!("{}", String::from_utf8_lossy(&output.stdout));
    assert!(output.status.success(), "{script} {arguments:?}: {}", String::from_utf8_lossy(&output.stderr));
}

#[test]
#[ignore = "needs Python's packages"]
fn webdataset_datasets_and_mlcroissant_read_the_shards_and_the_parquet_whole() {
    let clips = crawled();
    let text = Lab::new();
    clips.ok("build --set media.frames=3 --set dataset.wikihvo.shard_megabytes=1");
    let mut records: Vec<_> = noise_records(0..30).collect();
    records[9]["alternatives"] = json!([[1, 0, 2], [0, 2, 1]]);
    records[20]["categories"] = json!(["Cooking", "Eggs"]);
    text.write_records("steps.jsonl", records);
    text.ok("import steps.jsonl");
    text.ok("build --require text");
    for (lab, dataset) in [(&clips, "wikihvo"), (&clips, "pairwise"), (&text, "wikihvo")] {
        lab.ok(&format!("export --dataset {dataset} --format parquet --out table"));
        python(lab, "loaders", "loaders.py", &[&format!("hvo-data/datasets/{dataset}"), "table"]);
    }
}

#[test]
#[ignore = "needs Python's packages"]
fn the_cache_of_datasets_never_gives_the_rows_of_another_build() {
    let lab = Lab::new();
    // Only titles differ, which the fingerprint leaves out. Only Parquet has the licence.
    for (workspace, title, licence) in [("first", "A", "CC0"), ("retitled", "B", "CC0"), ("relicensed", "B", "MIT")] {
        let described = |mut record: serde_json::Value| {
            record["title"] = json!(title);
            record["licence"] = json!(licence);
            record
        };
        lab.write_records("steps.jsonl", noise_records(0..10).map(described));
        for line in
            ["import steps.jsonl", "build --require text", &format!("export --format parquet --out {workspace}/table")]
        {
            lab.ok(&format!("{line} --workspace {workspace}"));
        }
    }
    lab.write_records("more.jsonl", noise_records(10..30));
    python(&lab, "loaders", "loader_cache.py", &[env!("CARGO_BIN_EXE_hvo"), "first", "retitled", "relicensed"]);
}

#[test]
#[ignore = "needs Python's packages"]
fn the_loader_in_the_docs_reads_every_procedure() {
    let lab = crawled();
    for frames in ["16", "3"] {
        lab.ok(&format!("build --set media.frames={frames}"));
        python(&lab, "example", "example.py", &[&repository().join("docs/exporting.md").to_string_lossy(), frames]);
    }
}

#[test]
#[ignore = "needs Python's packages"]
fn the_stream_in_the_docs_orders_steps_from_python() {
    let page = repository().join("docs/ordering.md");
    python(&trained("joint"), "example", "stream.py", &[&page.to_string_lossy(), env!("CARGO_BIN_EXE_hvo")]);
}

/// Builds a dataset without text whose clips fade from red to blue, so that only the features reveal the order.
fn with_fading_clips() -> Lab {
    let lab = Lab::new();
    lab.write_tiny_pipeline();
    let fade = "color=red:size=64x48:rate=4:duration=8,fade=out:duration=7:color=blue";
    ffmpeg(&lab, &format!("-f lavfi -i {fade} -pix_fmt yuv420p clip.mp4"));
    let record = |number| {
        let video = format!("{number}.mp4");
        std::fs::copy(lab.path("clip.mp4"), lab.path(&video)).unwrap();
        let steps = [0, 2, 4, 6].map(|start| json!({"video": video, "start": start, "end": start + 1}));
        json!({"id": format!("p{number}"), "steps": steps})
    };
    lab.write_records("steps.jsonl", (0..40).map(record));
    lab.ok("import steps.jsonl");
    lab.ok(
        "build --split 3:1:1 --set split.duplicates=false --set media.frames=2 --set dataset.pairwise.enabled=false",
    );
    lab
}

#[test]
#[ignore = "needs Python's packages"]
fn the_model_in_the_docs_goes_from_a_benchmark_to_a_row() {
    for lab in [with_fading_clips(), with_dataset(hinted_records(0..200), "5:1:4")] {
        lab.ok("export --format benchmark --out benchmark --pipeline tiny.toml");
        python(&lab, "example", "benchmark.py", &[&repository().join("docs/comparing.md").to_string_lossy()]);
        let row = lab.json("compare --predictions mine=answers.jsonl")["rows"][0].take();
        assert!(row["scores"]["all"]["tau"]["mean"].as_f64().unwrap() >= 0.6, "{row}");
    }
}

#[test]
#[ignore = "needs Python's packages and Chromium"]
fn the_report_works_in_chromium_and_keeps_text_as_text() {
    let lab = with_hostile_copies();
    lab.write_tiny_pipeline();
    for flags in ["", "--run unaligned --set vota.lambda=1"] {
        lab.ok(&format!("train vota --pipeline tiny.toml --epochs 1 {flags}"));
    }
    lab.write("filed.jsonl", r#"{"id": "of another workspace"}"#);
    lab.ok("report --set dataset.pairwise.filters.leave_out=filed.jsonl");
    python(&lab, "loaders", "report.py", &["hvo-data/report/index.html"]);

    // The browser has saved its marks, and the page's lines and command.
    lab.write("hvo-data/filed.jsonl", lab.read("marks.jsonl"));
    lab.write("hvo-data/hvo.toml", lab.read("hvo-data/hvo.toml") + "\n" + &lab.read("lines.toml"));
    let before = lab.json("stats")["datasets"]["wikihvo"]["fingerprint"].take();
    lab.ok(lab.read("command.txt").strip_prefix("hvo ").unwrap());
    assert!(before.is_string() && lab.json("stats")["datasets"]["wikihvo"]["fingerprint"] == before);
    assert_eq!(lab.json("stats")["datasets"]["pairwise"]["rejected"]["marked"], 1);
}

#[test]
#[ignore = "needs Python's packages and Chromium"]
fn an_alignment_is_played_and_corrected_in_chromium_and_its_record_is_imported() {
    let lab = with_tea();
    let name = "a #1 & 100%?.webm";
    std::fs::rename(lab.path("tea.webm"), lab.path(name)).unwrap();
    lab.write("steps.txt", lab.read("steps.txt") + "\n</button><script>fail()</script> <img src=//howto.example/x>");
    let line = format!("align '{name}' --steps steps.txt --subtitles tea.vtt --out pages/tea.html");
    lab.write("result.json", lab.json(&line).to_string());
    python(&lab, "loaders", "alignment_page.py", &["pages/tea.html", "result.json"]);
    let record: serde_json::Value = serde_json::from_str(&lab.read("corrected.jsonl")).unwrap();
    let given: serde_json::Value = serde_json::from_str(&lab.read("result.json")).unwrap();
    let steps = &record["steps"];
    let moved = steps[0]["start"].as_f64().unwrap() - given["procedures"][0]["steps"][0]["start"].as_f64().unwrap();
    assert!((moved - 1.0).abs() < 0.06 && steps[0]["end"] == 30 && steps[1]["start"] == 30, "{steps}");
    assert!(steps[2]["start"].is_null() && record["timed_by"] == "person");
    lab.ok("import corrected.jsonl");
    let stats = lab.json("build --split 1:0:0").to_string();
    assert!(stats.contains(r#""steps":3"#) && !stats.contains("timed_by_model"), "{stats}");
}

#[test]
#[ignore = "needs Python's packages"]
fn tensorboard_reads_a_runs_events() {
    let lab = with_dataset(noise_records(0..100), "8:1:1");
    lab.ok("train vota --pipeline tiny.toml --epochs 7");
    python(&lab, "loaders", "events.py", &["hvo-data/runs/vota"]);
}
