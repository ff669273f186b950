//! The report's files. python.rs uses it in a browser.

use serde_json::json;

use crate::build::crawled;
use crate::support::Lab;
use crate::support::video::make_video;

const HOSTILE: &str = "<img src=x onerror=document.title='run'></script>";

/// The fixtures, and two copies of a procedure with markup in every field.
pub fn with_hostile_copies() -> Lab {
    let lab = crawled();
    make_video(&lab, "a.mp4", 2.0, "-c:v libx264 -pix_fmt yuv420p");
    let step = |start| json!({"headline": HOSTILE, "text": "Spread the marmalade.", "video": "a.mp4", "start": start});
    let record = |id: u8| {
        let url = "javascript:document.title='run'";
        json!({"id": format!("{id}{HOSTILE}"), "title": HOSTILE, "categories": [HOSTILE], "url": url, "split": "test", "steps": [step(0.0), step(0.7), step(1.4)]})
    };
    lab.write_records("hostile.jsonl", [record(1), record(2)]);
    lab.ok("import hostile.jsonl");
    lab.ok("build --set media.frames=4");
    lab
}

#[test]
fn the_page_escapes_text_caps_its_thumbnails_and_replaces_only_a_report() {
    let lab = with_hostile_copies();
    let thumbnails =
        || lab.files("hvo-data/report").keys().filter(|file| file.extension() == Some("jpg".as_ref())).count();
    lab.ok("report");
    let page = lab.read("hvo-data/report/index.html");
    let all = thumbnails();
    assert!(page.contains("&lt;img src=x") && !page.contains("<img src=x") && !page.contains("http"));
    lab.ok("report --thumbnails 40");
    assert!(all > 150 && (10..=40).contains(&thumbnails()), "{all} and {}", thumbnails());

    lab.write("site/index.html", "mine");
    lab.fails("report --out site", 1, "is not as hvo wrote it");
    assert_eq!(lab.read("site/index.html"), "mine");
}

#[test]
fn the_audit_finds_a_planted_shortcut_and_no_other() {
    let tau_of = |steps: [&str; 3], cue: &str| {
        let lab = Lab::new();
        lab.write_records("a.jsonl", (0..600).map(|id| json!({"id": id, "steps": steps})));
        lab.ok("import a.jsonl");
        lab.ok("build --require text --split 1:1:0 --groups-only");
        lab.ok("report");
        let page = lab.read("hvo-data/report/index.html");
        let cell = page.split(cue).nth(1).unwrap().split("<td>").nth(5).unwrap();
        cell.split('<').next().unwrap().parse::<f64>().unwrap()
    };
    let shrinking = ["Cut it up small.", "Fry it.", "Eat."];
    let signposted = ["First, cut.", "Fry it.", "Finally, eat."];
    assert_eq!([tau_of(shrinking, "Length of the text"), tau_of(signposted, "Words such as")], [1.0, 1.0]);
    assert!(tau_of(shrinking, "Words such as").abs() < 0.1 && tau_of(signposted, "Length of the text").abs() < 0.1);
}
