//! A small file cannot take gigabytes, and odd text does no harm.

use std::io::Write;

use rustix::process::{Pid, Signal, kill_process};

use super::*;
use crate::support::video::ffmpeg;
use crate::support::{Ran, column, gzip, wait_until};
use crate::train::with_dataset;

/// All its rows have one shared string of 30 KB.
fn write_workbook(lab: &Lab, name: &str, rows: usize) {
    let link = |kind: &str, target: &str| {
        let kind = format!("http://schemas.openxmlformats.org/officeDocument/2006/relationships/{kind}");
        format!(r#"<Relationships><Relationship Id="r1" Type="{kind}" Target="{target}"/></Relationships>"#)
    };
    let row = |number| format!(r#"<row r="{number}"><c r="A{number}" t="s"><v>0</v></c></row>"#);
    let mut workbook = zip::ZipWriter::new(std::fs::File::create(lab.path(name)).unwrap());
    for (name, xml) in [
        ("_rels/.rels", link("officeDocument", "xl/workbook.xml")),
        (
            "xl/workbook.xml",
            r#"<workbook xmlns:r="r"><sheets><sheet name="S" sheetId="1" r:id="r1"/></sheets></workbook>"#.into(),
        ),
        ("xl/_rels/workbook.xml.rels", link("worksheet", "worksheets/s.xml")),
        ("xl/sharedStrings.xml", format!("<sst><si><t>{}</t></si></sst>", "a".repeat(30_000))),
        (
            "xl/worksheets/s.xml",
            format!("<worksheet><sheetData>{}</sheetData></worksheet>", (1..=rows).map(row).collect::<String>()),
        ),
    ] {
        workbook.start_file(name, zip::write::SimpleFileOptions::default()).unwrap();
        workbook.write_all(xml.as_bytes()).unwrap();
    }
    workbook.finish().unwrap();
}

#[test]
fn steps_cells_and_unzipped_bytes_are_counted_while_reading() {
    let lab = Lab::new();
    let steps = |count: usize| format!(r#"{{"steps":[{}"a"]}}"#, r#""a","#.repeat(count));
    let mut squeezed = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::default());
    squeezed.write_all(steps(8_000_000).as_bytes()).unwrap();
    lab.write("steps.json.gz", squeezed.finish().unwrap());
    lab.write("steps.json", steps(8_000_000));
    lab.write("line.jsonl.gz", gzip(steps(1_000_000).as_bytes()));
    lab.write("zeros.json", format!("[{}0]", "0,".repeat(5_000_000)));
    lab.write("lines.txt", "a\n".repeat(4_000_000));
    lab.write("cells.csv", format!("procedure,text\nTea,Boil{}\n", ",".repeat(4_000_000)));
    lab.write_records("title.jsonl", [json!({"title": "a".repeat(2_000_000), "steps": ["a", "b"]})]);
    lab.write_records("id.jsonl", [json!({"id": "a".repeat(3_000_000), "steps": ["a", "b"]})]);
    write_workbook(&lab, "shared.xlsx", 100_000);
    for (file, limit) in [
        ("steps.json.gz", "200 times its size"),
        ("steps.json", "100000 values; of steps, the limit is 200"),
        ("line.jsonl.gz", "100000 values"),
        ("zeros.json", "none of its first 10000 records"),
        ("lines.txt", "4000000 steps; the limit is 200"),
        ("cells.csv", "limit of 16384 cells"),
        ("title.jsonl", "its title has 2000000 bytes; the limit is 4096"),
        ("id.jsonl", "its id has 3000000 bytes"),
        ("shared.xlsx", "its cells are over the limit of 256 MB"),
    ] {
        lab.fails(&format!("import {file}"), 1, limit);
    }
}

#[test]
fn a_line_over_the_limit_costs_only_itself() {
    let lab = Lab::new();
    lab.write_records(
        "a.jsonl",
        [json!({"steps": ["a"]}), json!({"steps": ["b".repeat(9 << 20)]}), json!({"steps": ["c"]})],
    );
    assert_eq!(
        lab.ok("import a.jsonl --json").says("line 2: rejected: it is over the limit of 8 MB").json()["imported"],
        2
    );
}

#[test]
fn a_video_over_the_limit_of_pixels_is_rejected_by_that_name() {
    let lab = Lab::new();
    ffmpeg(&lab, "-f lavfi -i color=size=8200x8200:rate=1:duration=1 -preset ultrafast huge.mp4");
    lab.fails("frames huge.mp4 --out out", 1, "over the limit of 64 megapixels");
}

#[test]
fn a_slip_in_a_procedures_name_never_cuts_it() {
    let lab = Lab::new();
    for slip in ["TEA", "Tea.", "Ｔｅａ"] {
        lab.write("a.csv", format!("procedure,step,text\n{slip},1,Boil\nTea,2,Warm\nTea,3,Add\n"));
        let records = lab.ok("parse a.csv").records();
        assert_eq!(
            (records.len(), &records[0]["id"], column(&records[0]["steps"], "text")),
            (1, &json!("Tea"), json!(["Boil", "Warm", "Add"]))
        );
    }
    lab.write("a.csv", "procedure,text\nTEA,Boil\nTea,Warm\nTea,Add\n");
    lab.fails("parse a.csv", 1, r#""Tea" and "TEA" may be one procedure or two"#);
    lab.write("a.csv", "procedure,step,text\naB,1,Boil\naB,2,Warm\nAb,1,Cut\nAb,2,Fry\n");
    assert_eq!(column(&json!(lab.ok("parse a.csv").records()), "id"), json!(["aB", "Ab"]));
}

#[test]
fn control_characters_reach_no_card_page_or_terminal() {
    const STEERING: [char; 5] = ['\u{1b}', '\u{7}', '\0', '\u{202e}', '\u{9b}'];
    let odd = String::from_iter(STEERING);
    let with_odd_text = |(at, mut record): (usize, Value)| {
        ["licence", "title"].iter().for_each(|&key| record[key] = json!(format!("{odd}{at}")));
        record["id"] = json!(format!("{odd}{at}"));
        record["steps"].as_array_mut().unwrap().truncate(1 + at);
        record
    };
    let lab = with_dataset(noise_records(0..20).enumerate().map(with_odd_text), "2:1:1");
    for line in [
        "train word-counts",
        "report",
        "parse steps.jsonl",
        "stats --rejected",
        "order word-counts steps.jsonl",
        "stats --rejected --json",
    ] {
        let ran = lab.ok(line);
        assert!(!ran.stdout.contains(STEERING) && !ran.stderr.contains(STEERING), "{line}");
    }
    assert_eq!(lab.ok("parse steps.jsonl").records()[0]["licence"], format!("{odd}0"));
    assert!(
        ["datasets/wikihvo/README.md", "report/index.html"]
            .iter()
            .all(|file| !lab.read(&format!("hvo-data/{file}")).contains(STEERING))
    );
}

#[test]
fn a_signal_stops_a_method_that_has_no_updates() {
    let lab = with_dataset(noise_records(0..10_000), "8:1:1");
    let training = lab.command("train word-counts").spawn().unwrap();
    wait_until(|| lab.path("hvo-data/runs/word-counts/metrics.jsonl").exists());
    // Not Ctrl-C's, which is ignored from the start when a script runs the tests in the background.
    kill_process(Pid::from_child(&training), Signal::TERM).unwrap();
    assert_ne!(Ran::of(training).code, Some(0));
}
