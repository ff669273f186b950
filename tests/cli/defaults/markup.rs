//! Whatever characters a step holds, the files that show it stay valid and harmless.

use super::*;
use crate::narrated::{STEPS, speech};
use crate::train::with_dataset;

const ODD: [char; 5] = ['\u{1b}', '\u{202e}', '\0', '\u{fffe}', '\u{ffff}'];

fn odd_steps() -> [String; 4] {
    STEPS.map(|step| format!("{step} {}", String::from_iter(ODD)))
}

#[test]
fn chapters_hold_no_odd_characters() {
    let lab = Lab::new();
    lab.write_records("tea.jsonl", [json!({"steps": odd_steps(), "speech": speech()})]);
    lab.ok("align tea.jsonl --out tea.vtt");
    let chapters = lab.read("tea.vtt");
    assert!(chapters.contains(STEPS[0]) && !chapters.contains(ODD), "{chapters:?}");
}

#[test]
fn a_drawn_graph_is_well_formed_xml() {
    let with_before = |mut record: Value| {
        record["before"] = json!([[0, 1]]);
        record
    };
    let lab = with_dataset(noise_records(0..6).map(with_before), "1:1:1");
    lab.ok("train word-counts");
    lab.write_records("tea.jsonl", [json!({"steps": odd_steps()})]);
    lab.ok("graph word-counts tea.jsonl --out tea.svg");
    let image = lab.read("tea.svg");
    assert!(image.contains(STEPS[0]) && !image.contains(ODD), "{image:?}");
    roxmltree::Document::parse(&image).unwrap();
}
