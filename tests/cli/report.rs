//! The report's files. python.rs uses it in a browser.

use image::{Rgb, RgbImage};
use serde_json::{Value, json};

use crate::build::crawled;
use crate::support::video::make_video;
use crate::support::{Lab, noise_records};

const HOSTILE: &str = "<img src=x onerror=document.title='run'></script>";

/// The fixtures, two copies of a procedure with markup in every field, and a tutorial with screenshots and long texts.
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
    let screenshot = |number: u32| {
        let picture = RgbImage::from_fn(1_600, 900, |x, y| Rgb([(x * number / 9) as u8, (y / 4) as u8, 200]));
        picture.save(lab.path(&format!("shot-{number}.png"))).unwrap();
        json!({"headline": format!("Click button {number}."), "text": "Wait for it. ".repeat(60) + "Crème 設定", "image": format!("shot-{number}.png")})
    };
    let steps = [screenshot(1), screenshot(2), screenshot(3), json!({"headline": "Finished."})];
    lab.write_records("tutorial.jsonl", [json!({"id": "a&b=#1", "title": "Set up the printer", "steps": steps})]);
    lab.ok("import tutorial.jsonl");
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
        let cell = page.split(&format!("<th>{cue}")).nth(1).unwrap().split("<td>").nth(3).unwrap();
        cell.split('<').next().unwrap().parse::<f64>().unwrap()
    };
    let shrinking = ["Cut it up small.", "Fry it.", "Eat."];
    let signposted = ["First, cut.", "Fry it.", "Finally, eat."];
    assert_eq!([tau_of(shrinking, "Length of the text"), tau_of(signposted, "Words such as")], [1.0, 1.0]);
    assert!(tau_of(shrinking, "Words such as").abs() < 0.1 && tau_of(signposted, "Length of the text").abs() < 0.1);
}

#[test]
fn marks_leave_procedures_of_one_collection_out_and_the_funnel_counts_them() {
    let lab = Lab::new();
    lab.write_records("a.jsonl", noise_records(0..10));
    lab.write_records("b.jsonl", [json!({"id": "p1", "steps": ["Another.", "Procedure."]})]);
    lab.ok("import a.jsonl b.jsonl");
    lab.write("hvo-data/hvo.toml", "split.ratio = '1:0:0'\ndataset.wikihvo.filters.leave_out = 'marks.jsonl'");
    lab.fails("build", 1, "filters.leave_out is hvo-data/marks.jsonl");
    assert!(lab.ok("settings dataset.wikihvo").stdout.contains(r#"leave_out = "hvo-data/marks.jsonl""#));
    let rejected = |marks: &str| {
        lab.write("hvo-data/marks.jsonl", marks);
        lab.ok("run --require text --set models=[]");
        lab.json("stats")["datasets"]["wikihvo"]["rejected"]["marked"].take()
    };
    assert_eq!(rejected(r#"{"id": "p1", "collection": "b", "title": "Another"}"#), 1);
    assert_eq!(rejected("\u{feff}{\"id\": \"p1\"}\r\n\r\n{\"id\": \"p2\", \"collection\": null}\r\n"), 3);
    assert!(!lab.read("hvo-data/datasets/wikihvo/manifest.json").contains("marks.jsonl"));
    lab.write_records("hvo-data/marks.jsonl", (1..12).map(|number| json!({"id": format!("p{number}")})));
    lab.ok("build --require text").says(r#"no procedure for 2 marks, such as {"id":"p10"}"#);
    lab.write("hvo-data/marks.jsonl", "{\"id\": \"p1\"}\np2");
    lab.fails("build", 1, "line 2 is no mark");
}

#[test]
fn the_splits_report_has_the_steps_that_tie_two_articles() {
    let lab = Lab::new();
    let long = |word: &str| (0..15).map(|number| format!("{word}{number} ")).collect::<String>();
    RgbImage::from_fn(200, 120, |x, y| Rgb([x as u8, 2 * y as u8, 90])).save(lab.path("large.png")).unwrap();
    RgbImage::from_fn(100, 60, |x, y| Rgb([2 * x as u8, 4 * y as u8, 90])).save(lab.path("small.png")).unwrap();
    let records = [
        json!({"id": "base", "steps": [long("a"), long("b"), long("c"), long("x"), long("y")]}),
        json!({"id": "guide", "steps": ["Begin.", long("b"), long("c"), long("d"), long("e"), long("f")]}),
        json!({"id": "one", "steps": ["Look.", {"text": "See.", "image": "large.png"}]}),
        json!({"id": "two", "steps": [{"text": "Gaze.", "image": "small.png"}, "Blink."]}),
    ];
    lab.write_records("a.jsonl", records.into_iter().chain(noise_records(0..20)));
    lab.ok("import a.jsonl");
    lab.ok("build --require text --split 1:1:1");
    let report: Value = serde_json::from_str(&lab.read("hvo-data/splits/seed-0_1-1-1.report.json")).unwrap();
    let place = |side: &Value| format!("{} {}", side["id"].as_str().unwrap(), side["step"]);
    let matches = report["ties"].as_array().unwrap().iter().flat_map(|tie| tie["evidence"].as_array().unwrap());
    let matches: Vec<String> = matches.map(|sides| format!("{}, {}", place(&sides[0]), place(&sides[1]))).collect();
    assert_eq!(matches, ["base 2, guide 2", "base 3, guide 3", "one 2, two 1"]);
    assert_eq!(report["ties"][1]["evidence"][0][1]["quote"], "small.png");
}

/// What a file of the report's data hands over.
#[cfg(feature = "train")]
fn data_of(lab: &Lab, name: &str) -> Value {
    let script = lab.read(&format!("hvo-data/report/report-files/{name}.js"));
    serde_json::from_str(script.split_once(", ").unwrap().1.strip_suffix(");\n").unwrap()).unwrap()
}

#[test]
#[cfg(feature = "train")]
fn folds_doubt_the_procedures_that_were_reversed_and_no_run_judges_what_it_trained_on() {
    const REVERSED: [&str; 3] = ["17", "58", "93"];
    let record = |id: usize| {
        let mut steps = ["Wash", "Cut", "Fry", "Serve"].map(|verb| format!("{verb} a{id} b{id} c{id}."));
        if REVERSED.contains(&&*id.to_string()) {
            steps.reverse();
        }
        json!({"id": id.to_string(), "steps": steps})
    };
    let lab = crate::train::with_dataset((0..120).map(record), "8:1:1 --groups-only");
    lab.ok("train word-counts --run whole");
    lab.ok("report --on train");
    assert_eq!(data_of(&lab, "0-list")["judgements"], json!([]));

    lab.ok("train word-counts --folds 3");
    lab.ok("report --on train");
    let list = data_of(&lab, "0-list");
    let judgement = &list["judgements"][0];
    assert_eq!((&judgement["judge"], &judgement["judged"]), (&json!("word-counts in folds"), &json!(120)));
    let id_of = |doubt: &Value| list["rows"][doubt[0].as_u64().unwrap() as usize][0].as_str().unwrap();
    let mut doubted: Vec<&str> = judgement["doubts"].as_array().unwrap().iter().map(id_of).collect();
    doubted.sort_unstable();
    assert_eq!(doubted, REVERSED);
    assert_eq!(judgement["doubts"][0], json!([0, judgement["doubts"][0][1]]), "the list begins with it");
}

#[test]
fn only_real_images_count_towards_the_limit_and_only_a_procedure_without_its_images_says_so() {
    let lab = Lab::new();
    let record = |(number, mut record): (usize, serde_json::Value)| {
        if number < 4 {
            let name = format!("{number}.png");
            image::RgbImage::from_fn(32, 32, |x, y| [(x * y * (number as u32 + 1)) as u8; 3].into())
                .save(lab.path(&name))
                .unwrap();
            record["steps"][0] = json!({"text": format!("Look at figure {name}"), "image": name});
        }
        record
    };
    lab.write_records("a.jsonl", noise_records(0..30).enumerate().map(record).collect::<Vec<_>>());
    lab.ok("import a.jsonl");
    lab.ok("build --require text --split 1:0:0 --groups-only --set dataset.pairwise.enabled=false");
    let shown_and_lacking = |limit: usize| {
        lab.ok(&format!("report --thumbnails {limit}"));
        let cards = lab.read("hvo-data/report/report-files/0-cards-0.js");
        ["\"still\"", "lacksItsImages"].map(|key| cards.matches(key).count())
    };
    assert_eq!([shown_and_lacking(4), shown_and_lacking(3)], [[4, 0], [3, 1]]);
}
