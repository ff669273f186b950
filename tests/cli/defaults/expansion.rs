//! A small file that names one text many times is refused before it takes much memory.

use std::process::{Command, Stdio};

use super::*;
use crate::support::{Ran, repository};

/// Imports each file with 500 MB of memory, and asserts that it is refused with the given words.
fn assert_are_refused(lab: &Lab, files: &[(&str, &str)]) {
    let fault = |&(file, cause): &(&str, &str)| {
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", r#"ulimit -d 500000; ulimit -t 20; exec "$0" import "$1" --fps 25 --dry-run"#]);
        shell.args([env!("CARGO_BIN_EXE_hvo"), file]).current_dir(lab.path("")).env_clear();
        // Each thread's stack counts as memory, and there is a thread for each core.
        shell.env("TOKIO_WORKER_THREADS", "2").stdout(Stdio::piped()).stderr(Stdio::piped());
        let Ran { code, stderr, .. } = Ran::of(shell.spawn().unwrap());
        (code != Some(1) || !stderr.contains(cause)).then(|| format!("{file}: exit {code:?}: {stderr:.200}"))
    };
    assert_eq!(files.iter().filter_map(fault).collect::<Vec<_>>(), [""; 0]);
}

const RECORD: &str = "over the limit of 16 MB for one record";
const FILE: &str = "over the limit of 200 times its size";

#[test]
fn parquet_is_measured_before_it_is_decoded() {
    let lab = Lab::new();
    for name in ["many-steps", "long-steps", "many-rows", "long-key", "prefixes"] {
        let bytes = std::fs::read(repository().join(format!("tests/cli/defaults/parquet/{name}.parquet"))).unwrap();
        lab.write(&format!("{name}.parquet"), &bytes);
        // Unused bytes before the footer make a file whose size would allow all its values.
        let (content, end) = bytes.split_at(bytes.len() - 8);
        let (pages, footer) =
            content.split_at(content.len() - u32::from_le_bytes(end[..4].try_into().unwrap()) as usize);
        lab.write(&format!("padded-{name}.parquet"), [pages, &vec![0; 6 << 20], footer, end].concat());
    }
    assert_are_refused(
        &lab,
        &[
            ("many-steps.parquet", FILE),
            ("long-steps.parquet", FILE),
            ("many-rows.parquet", FILE),
            ("long-key.parquet", RECORD),
            ("prefixes.parquet", RECORD),
            ("padded-many-steps.parquet", RECORD),
            ("padded-long-steps.parquet", RECORD),
        ],
    );
}

#[test]
fn no_reader_copies_a_text_without_counting_it() {
    let lab = Lab::new();
    let long = "a".repeat(400_000);
    let url = format!("https://howto.example/{}/", "a".repeat(60_000));
    let labels = json!({"ranges": vec![json!({"start": 1, "end": 2}); 15_000], "timelinelabels": [long]});
    lab.write_records("labels.json", [json!({"data": {}, "annotations": [{"result": [{"value": labels}]}]})]);
    lab.write_records("video.json", [json!({"video": url, "steps": vec![json!({"start": 1}); 40_000]})]);
    lab.write_records("columns.json", [json!({"steps": {&long: vec![1; 40_000]}})]);
    let illustrated = json!({"steps": vec![json!({"step_assets": {"image-large": "http://howto.example/a"}}); 200]});
    lab.write_records("orders.json", [json!({"sections": vec![illustrated; 20], "multiref_gt": vec![[2, 1]; 30_000]})]);
    lab.write("merged.csv", format!("procedure,text\n{long},a\n{}", ",a\n".repeat(100_000)));

    let section = |number: usize| {
        let steps: Vec<_> = (0..200).map(|at| json!({"image": format!("{number}-{at}")})).collect();
        json!({"@type": "HowToSection", "step": steps})
    };
    let guide = json!({"@type": "HowTo", "step": (0..90).map(section).collect::<Vec<_>>()});
    lab.write("schema.html", format!(r#"<base href="{url}"><script type="application/ld+json">{guide}</script>"#));
    let item = r#"<li><div class="mwimg"><img src="a"></div><div class="step">a</div>"#;
    let list = format!(r#"<div class="section steps"><ol class="steps_list_2">{}</ol></div>"#, item.repeat(200));
    lab.write("wikihow.html", format!(r#"<base href="{url}">{}"#, list.repeat(50)));

    assert_are_refused(
        &lab,
        &[
            ("labels.json", RECORD),
            ("video.json", "it has 40000 steps; the limit is 200"),
            ("columns.json", RECORD),
            ("orders.json", "30000 categories or alternatives"),
            ("merged.csv", RECORD),
            ("schema.html", RECORD),
            ("wikihow.html", RECORD),
        ],
    );
}

#[test]
fn many_records_together_cannot_outgrow_their_file() {
    let lab = Lab::new();
    let recipe = json!({"@type": "HowTo", "step": vec![json!({"image": "a"}); 199]});
    lab.write_records("recipes.jsonl", vec![recipe; 5]);
    lab.fails(&format!("parse recipes.jsonl --url https://howto.example/{}/", "a".repeat(30_000)), 1, FILE);
}
