//! Steps with times, from subtitles and from annotation tools.

use serde_json::{Value, json};

use super::parsed;
use crate::support::Lab;

const CUES: &str = "WEBVTT\n\n00:00.000 --> 00:04.000\nBoil\n\n00:04.000 --> 00:08.500\nPour\n";

pub const SAMPLES: [(&str, &str); 8] = [
    (
        "tea.json",
        r#"{"text": " Boil Pour", "segments": [{"start": 0.0, "end": 4.0, "text": " Boil"}, {"start": 4.0, "end": 8.5, "text": " Pour"}]}"#,
    ),
    ("tea.tsv", "start\tend\ttext\n0\t4000\tBoil\n4000\t8500\tPour\n"),
    (
        "tea.info.json",
        r#"{"chapters": [{"start_time": 0, "end_time": 4, "title": "Boil"}, {"start_time": 4, "end_time": 8.5, "title": "Pour"}]}"#,
    ),
    (
        "tea.txt",
        "steps\t\t00:00:00.000\t0.0\t00:00:04.000\t4.0\tBoil\nsteps\t\t00:00:04.000\t4.0\t00:00:08.500\t8.5\tPour\n",
    ),
    ("tea.en.txt", "Begin Time - msec\tEnd Time - msec\tsteps\n0\t4000\tBoil\n4000\t8500\tPour\n"),
    ("tea.de.txt", "0.000000\t4.000000\tBoil\n4.000000\t8.500000\tPour\n"),
    (
        "labels.eaf",
        r#"<?xml version="1.0"?><ANNOTATION_DOCUMENT><HEADER><MEDIA_DESCRIPTOR MEDIA_URL="file:///C:/Users/a/tea.mp4"/></HEADER><TIME_ORDER>
           <TIME_SLOT TIME_SLOT_ID="a" TIME_VALUE="0"/><TIME_SLOT TIME_SLOT_ID="b" TIME_VALUE="4000"/><TIME_SLOT TIME_SLOT_ID="c" TIME_VALUE="8500"/></TIME_ORDER>
           <TIER TIER_ID="empty"/><TIER TIER_ID="steps">
           <ANNOTATION><ALIGNABLE_ANNOTATION TIME_SLOT_REF1="b" TIME_SLOT_REF2="c"><ANNOTATION_VALUE>Pour</ANNOTATION_VALUE></ALIGNABLE_ANNOTATION></ANNOTATION>
           <ANNOTATION><ALIGNABLE_ANNOTATION TIME_SLOT_REF1="a" TIME_SLOT_REF2="b"><ANNOTATION_VALUE>Boil</ANNOTATION_VALUE></ALIGNABLE_ANNOTATION></ANNOTATION>
           </TIER></ANNOTATION_DOCUMENT>"#,
    ),
    (
        "studio.json",
        r#"[{"id": 1, "data": {"video": "/data/local-files/?d=clips/tea.mp4"}, "annotations": [{"was_cancelled": true, "result": []}, {"result": [
           {"from_name": "steps", "value": {"start": 4, "end": 8.5, "labels": ["Pour"]}},
           {"from_name": "steps", "value": {"ranges": [{"start": 1, "end": 100}], "timelinelabels": ["Boil"]}}]}]}]"#,
    ),
];

fn tea() -> Value {
    json!([{"headline": "Boil", "video": "tea.mp4", "start": 0.0, "end": 4.0}, {"headline": "Pour", "video": "tea.mp4", "start": 4.0, "end": 8.5}])
}

#[test]
fn every_tools_file_gives_the_same_steps() {
    let lab = Lab::new();
    lab.write("tea.mp4", "");
    for (name, text) in SAMPLES {
        lab.write(name, text);
        assert_eq!(parsed(&lab, &format!("{name} --fps 25"))[0]["steps"], tea(), "{name}");
    }
    lab.fails("parse studio.json", 1, "--fps");
    lab.write("tea.txt", format!("{}speech\t\t0.0\t2.0\tHello\n", SAMPLES[3].1));
    lab.fails("parse tea.txt", 1, r#"it has the tiers ["speech", "steps"]"#);
    assert_eq!(parsed(&lab, "tea.txt --tier steps")[0]["steps"], tea());

    lab.write("tea.description", "My tea!\n\n0:00 - Boil\nPour (0:04)\n\nThanks for watching");
    let marks = json!([{"headline": "Boil", "video": "tea.mp4", "start": 0.0}, {"headline": "Pour", "video": "tea.mp4", "start": 4.0}]);
    assert_eq!(parsed(&lab, "tea.description")[0]["steps"], marks);
}

#[test]
fn all_that_whisper_writes_is_one_procedure() {
    let lab = Lab::new();
    for (name, text) in
        [SAMPLES[0], SAMPLES[1], ("tea.vtt", CUES), ("tea.srt", CUES), ("tea.txt", "Boil\nPour"), ("tea.mp4", "")]
    {
        lab.write(name, text);
    }
    let ran = lab.ok("parse .");
    assert_eq!((ran.records().len(), &*ran.stderr), (1, ""));
    assert_eq!(parsed(&lab, ".")[0]["steps"], tea());
}

#[test]
fn subtitles_go_only_with_their_own_video_and_in_one_language() {
    let lab = Lab::new();
    for name in ["tea.mp4", "tea.part2.vtt", "coffee.vtt", "tea.en-GB.vtt"] {
        lab.write(name, CUES);
    }
    for name in ["tea.part2.vtt", "coffee.vtt"] {
        lab.fails(&format!("parse {name}"), 1, "its video is not found");
        assert_eq!(parsed(&lab, &format!("{name} --video tea.mp4"))[0]["steps"], tea());
    }
    lab.write("tea.de.vtt", CUES.replace("Boil", "Kochen"));
    lab.fails("parse tea.mp4", 1, "several languages: tea.de.vtt, tea.en-GB.vtt");
    assert_eq!(parsed(&lab, "tea.mp4 --language en")[0]["steps"], tea());

    lab.write(SAMPLES[2].0, SAMPLES[2].1);
    lab.ok("parse tea.mp4").says("took its chapters");
    assert_eq!(parsed(&lab, "tea.mp4 --format subtitles --language de")[0]["steps"][0]["headline"], "Kochen");
}
