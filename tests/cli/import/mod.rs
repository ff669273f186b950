//! Files into the store: what every format shares.

mod documents;
mod folders;
mod formats;
mod tables;
mod timed;

use hvo_core::random::Rng;
use serde_json::{Value, json};

use crate::support::Lab;
use crate::support::site::{Reply, Site, article};

/// What `hvo parse` makes of a file, with the lab's own folder taken out of its media.
fn parsed(lab: &Lab, arguments: &str) -> Vec<Value> {
    let own = url::Url::from_directory_path(lab.path("").canonicalize().unwrap()).unwrap();
    crate::support::records_in(&lab.ok(&format!("parse {arguments}")).stdout.replace(own.as_str(), ""))
}

fn counts(report: &Value) -> [u64; 2] {
    ["procedures", "failed"].map(|key| report[key].as_u64().unwrap())
}

#[test]
fn a_bad_record_is_rejected_with_its_line_and_cause_and_the_rest_go_in() {
    let lab = Lab::new();
    let too_long = json!({"steps": vec!["stir"; 201]}).to_string();
    let too_deep = format!(r#"{{"id": {}1{}, "steps": ["a"]}}"#, "[".repeat(100_000), "]".repeat(100_000));
    let bad = [
        (r#"{"id": 1, "steps": ["again"]}"#, "the id \"1\" was already given by steps.jsonl, line 1"),
        (r#"{"steps": [{"headline": "a"}"#, "it is not valid JSON"),
        (r#"{"id": "none"}"#, "it has no \"steps\""),
        (r#"{"steps": []}"#, "it has no steps"),
        (r#"{"steps": ["a", {}]}"#, "step 2 has no headline, text, image or video"),
        (r#"{"steps": [{"headline": ["a"]}]}"#, "steps[0].headline: expected text or a number"),
        (r#"{"split": "holdout", "steps": ["a"]}"#, "the split \"holdout\" is not"),
        (
            r#"{"steps": [{"video": "a.mp4", "start": 5, "end": "0:04"}]}"#,
            "step 1 ends at 4 s, which is not after its start",
        ),
        (r#"{"steps": [{"image": "../secret.jpg"}]}"#, "step 1: ../secret.jpg is outside the file's folder"),
        (r#"{"steps": ["a", "b"], "alternatives": [[1, 1]]}"#, "the alternative [1, 1] does not list each"),
        (&too_long, "it has 201 steps; the limit is 200"),
        (&too_deep, "it is not valid JSON: recursion limit"),
    ];
    let lines: Vec<&str> = bad.iter().map(|(line, _)| *line).collect();
    let text = format!("{}\n{}\n", json!({"id": "1", "steps": ["a", "b"]}), lines.join("\n"));
    lab.write(
        "data/steps.jsonl",
        [text.as_bytes(), b"{\"steps\": [\"caf\xe9\"]}\n{\"steps\": [\"last\"], \"title\": null}"].concat(),
    );

    let dry =
        lab.ok("import data/steps.jsonl --dry-run").says("read as hvo's records").says("Would import 2 procedures");
    assert!(!lab.path("hvo-data").exists());
    assert_eq!(counts(&lab.json("import data/steps.jsonl")), [2, 13]);
    let status = lab.ok("status --failed").says("line 14: it is not UTF-8");
    for (line, (_, cause)) in (2..).zip(bad) {
        assert!(
            dry.stderr.contains(&format!("data/steps.jsonl, line {line}: rejected: {cause}")),
            "{cause}\n{}",
            dry.stderr
        );
        assert!(status.stdout.contains(&format!("steps.jsonl, line {line}: {cause}")));
    }
}

#[test]
fn importing_twice_changes_nothing_a_correction_replaces_and_a_ruined_file_loses_nothing() {
    let lab = Lab::new();
    let fingerprint = || lab.json("build --split 1:0:0 --require text")["datasets"]["wikihvo"]["fingerprint"].take();
    lab.write_records(
        "a.jsonl",
        [json!({"steps": ["mix", "bkae"]}), json!({"id": "gone", "steps": ["x", "y"]}), json!({"steps": 3})],
    );
    lab.write_records("b.jsonl", [json!({"id": "gone", "steps": ["x", "z"]})]);
    lab.ok("import a.jsonl b.jsonl").says("Next: hvo build --require text");
    let first = fingerprint();
    assert_eq!((counts(&lab.json("import ./a.jsonl b.jsonl a.jsonl")), fingerprint()), ([3, 1], first.clone()));

    lab.write_records("a.jsonl", [json!({"steps": ["mix", "bake"]})]);
    assert_eq!(counts(&lab.json("import a.jsonl")), [2, 0]);
    let corrected = fingerprint();
    assert_ne!(corrected, first);

    for ruined in ["", "{\"steps\": 3}", "[{\"steps\": [\"cut\", \"short\"]},"] {
        lab.write("a.jsonl", ruined);
        assert_eq!(
            counts(&lab.fails("import a.jsonl --json", 1, "the store keeps what it gave before").json()),
            [2, 1]
        );
        assert_eq!(fingerprint(), corrected);
    }
    lab.write_records("c.jsonl", [json!({"id": "gone", "steps": ["x", "w"]})]);
    for flag in ["--dry-run", ""] {
        lab.fails(&format!("import c.jsonl --collection b {flag}"), 1, "Name another --collection");
    }
    // It has been renamed, and nothing is lost.
    std::fs::remove_file(lab.path("b.jsonl")).unwrap();
    assert_eq!(lab.json("import c.jsonl --collection b")["replaced_from_other_files"], 1);

    lab.fails("remove a c", 1, r#"there is no collection "c"; the store has ["a", "b"]"#);
    assert_eq!(lab.json("remove a"), json!({"removed": 1, "procedures": 1, "failed": 0}));
    assert_eq!(lab.json("status")["collections"], json!({"b": 1}));
}

#[test]
fn nothing_in_a_users_own_file_is_passed_over_in_silence() {
    let lab = Lab::new();
    lab.write("a.csv", "procedure,headline,vidoe,\nTea,Boil.,1.mp4\n");
    lab.ok("import a.csv").says(r#"a.csv: ignored ["vidoe"]"#);
    let mut steps = vec![json!({"text": "Boil.", "strat": 1}); 20];
    steps.push(json!({"text": "Pour.", "vidoe": "1.mp4"}));
    lab.write_records("a.jsonl", [json!({"titel": "Tea", "steps": steps})]);
    lab.ok("import a.jsonl --dry-run").says(r#"a.jsonl: ignored ["strat", "titel", "vidoe"]"#);
}

#[test]
fn importing_again_keeps_the_only_copy_of_a_medium() {
    let lab = Lab::new();
    lab.write("pictures/1.jpg", "the only one");
    lab.write("a.csv", "procedure,headline,image\nTea,Boil.,1.jpg\n");
    lab.ok("import a.csv").says("Next: hvo import PATH --media DIR");
    lab.ok("import a.csv --media pictures --copy");
    std::fs::remove_file(lab.path("pictures/1.jpg")).unwrap();

    lab.fails("import a.csv --copy", 1, "it would lose the only copy of");
    assert_eq!(lab.json("import a.csv --media pictures")["missing_media"], 0);
    lab.ok("gc");
    assert_eq!(Vec::from_iter(lab.files("hvo-data/blobs").into_values()), [b"the only one"]);
}

#[test]
fn a_record_reads_the_same_however_it_is_saved() {
    let lab = Lab::new();
    let record = json!({"id": "é", "split": "train", "steps": [{"headline": "Sauté", "video": "v.mp4", "start": 65.5}, {"text": "Rest"}]});
    lab.write("clean.jsonl", format!("{record}\n"));
    let clean = parsed(&lab, "clean.jsonl");
    assert_eq!(clean[0]["steps"], record["steps"]);

    let utf16: Vec<u8> = format!("\u{feff}{record}\r\n").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let loose =
        record.to_string().replace("train", " Training").replace("65.5", "\"1:05.5\",\"end\":null,\"image\":\"\"");
    for (name, bytes) in [
        ("bom.jsonl", format!("\u{feff}\r\n{record}\r\n\r\n").into_bytes()),
        ("utf16.jsonl", utf16),
        ("indented.jsonl", format!("{:#}", json!([record])).into_bytes()),
        ("lone.JSON", format!("{record:#}").into_bytes()),
        ("wrapped.json", json!({"procedures": [record]}).to_string().into_bytes()),
        ("loose.txt", loose.into_bytes()),
        ("zipped.jsonl.gz", crate::support::gzip(record.to_string().as_bytes())),
    ] {
        lab.write(name, bytes);
        assert_eq!(parsed(&lab, name), clean, "{name}");
    }
}

#[test]
fn a_missing_id_does_not_depend_on_where_the_file_is() {
    let lab = Lab::new();
    for folder in ["here", "there/deeper"] {
        lab.write_records(
            &format!("{folder}/a.jsonl"),
            ["x", "y"].map(|clips| json!({"steps": [{"image": format!("{clips}/1.jpg")}]})),
        );
    }
    let ids = |file: &str| crate::support::column(&json!(parsed(&lab, file)), "id");
    assert_eq!(ids("here/a.jsonl"), ids("there/deeper/a.jsonl"));
    assert_ne!(ids("here/a.jsonl")[0], ids("here/a.jsonl")[1]);
}

#[test]
fn remote_media_are_queued_for_a_crawl_and_local_ones_can_be_copied() {
    let lab = Lab::new();
    let site = Site::serve(|asked| Reply::ok(asked.path.clone()));
    let step = |image: String| json!({"text": "look", "image": image});
    lab.write("own.jpg", "own");
    lab.write_records(
        "a.jsonl",
        [
            json!({"steps": [step(site.url("/1.jpg")), step("own.jpg".into())]}),
            json!({"steps": [step(site.url("/2.jpg"))]}),
        ],
    );
    lab.ok("import a.jsonl --copy --allow-host 127.0.0.1").says("Next: hvo crawl");
    assert!(site.log().is_empty());
    lab.ok("crawl --delay 0");
    let mut blobs: Vec<Vec<u8>> = lab.files("hvo-data/blobs").into_values().collect();
    blobs.sort();
    assert_eq!(blobs, [&b"/1.jpg"[..], b"own"]);
}

/// Cuts, repeats and overwrites parts of a file of each format. Any verdict is fine, but for a panic or a crash.
#[test]
fn no_mangled_file_brings_the_importer_down() {
    let lab = Lab::new();
    let mut rng = Rng::new(9);
    let samples = formats::SAMPLES
        .iter()
        .chain(&timed::SAMPLES)
        .chain(&[("queue.md", documents::RUNBOOK)])
        .map(|&(name, text)| (name, text.to_owned()))
        .chain([("page.html", article("A")), ("steps.csv", tables::CLEAN.into())]);
    let mut files = 0;
    for (name, text) in samples {
        for round in 0..150 {
            let mut bytes = text.clone().into_bytes();
            for _ in 0..1 + rng.below(3) {
                let start = rng.below(bytes.len() + 1);
                let length = rng.below(12);
                let part = start..bytes.len().min(start + length);
                let pieces: [&[u8]; 8] = [
                    b"",
                    b"\"",
                    b"\n",
                    b"-1e999",
                    "é,".as_bytes(),
                    b"[{",
                    b"99999999999999999999",
                    &bytes[part.clone()].repeat(2),
                ];
                let piece = pieces[rng.below(8)].to_vec();
                bytes.splice(part, piece);
            }
            lab.write(&format!("mangled/{round}/{name}"), bytes);
            lab.write(&format!("mangled/{round}/tea.mp4"), "");
            files += 1;
        }
    }
    let report = lab.json("import mangled");
    assert!(report["procedures"].as_u64() > Some(100) && report["failed"].as_u64() > Some(files / 4), "{report}");
}
