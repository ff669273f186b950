use serde_json::{Value, json};

use super::{SPEECH, STEPS, assert_are_placed, subtitles, with_tea};
use crate::support::{Lab, records_in};

/// Each video has the frames and subtitles of tea.webm.
fn with_videos(names: &[&str]) -> Lab {
    let lab = with_tea();
    for name in names {
        lab.write(&format!("videos/{name}.en.vtt"), subtitles());
        std::fs::copy(lab.path("tea.webm"), lab.path(&format!("videos/{name}.webm"))).unwrap();
    }
    lab
}

/// The dataset's records, with the span of each step in its source video, as a release publishes it.
fn exported(lab: &Lab) -> Vec<Value> {
    lab.ok("export --format links --out exported");
    let release: Value = serde_json::from_str(&lab.read("exported/release.json")).unwrap();
    let with_spans = |(mut entry, link): (Value, &Value)| {
        let clips = link["media"].as_array().unwrap().iter().filter(|medium| medium["role"] == "clip");
        let seconds = |clip: &Value, edge: &str| clip["part"]["clip"][edge].as_f64().unwrap() / 1e6;
        let spans = clips.map(|clip| json!({"start": seconds(clip, "start"), "end": seconds(clip, "end")}));
        entry["record"]["steps"] = spans.collect();
        entry["record"].take()
    };
    let index = records_in(&lab.read("hvo-data/datasets/wikihvo/index.jsonl"));
    let mut records: Vec<_> =
        index.into_iter().zip(release["procedures"].as_array().unwrap()).map(with_spans).collect();
    records.sort_by_key(|record| record["id"].to_string());
    records
}

#[test]
fn a_folder_of_narrated_videos_becomes_a_dataset_that_says_who_timed_it() {
    let lab = with_videos(&["1-listed", "2-bare", "3-in-a-record", "4-mismatched"]);
    lab.write("videos/1-listed.txt", STEPS.join("\n") + "\nLoosen the wheel nuts with a wrench");
    lab.ok("align videos/1-listed.webm --out videos/1-listed.html");
    // As Whisper leaves it.
    lab.write("videos/2-bare.txt", SPEECH.map(|(_, text)| text).join("\n"));
    let records = [
        json!({"id": "3", "video": "3-in-a-record.webm", "steps": STEPS}),
        json!({"id": "4", "video": "4-mismatched.webm", "steps": ["Jack up the car", "Loosen the nuts", "Fit the spare"]}),
    ];
    lab.write_records("videos/records.jsonl", records);
    for _ in 0..2 {
        let imported = lab.json("import videos --align");
        assert_eq!([&imported["procedures"], &imported["aligned"], &imported["rejected"]], [3, 3, 1]);
    }
    lab.ok("status --failed").says("its alignment is weak");

    let stats = lab.json("build --split 1:0:0 --set media.frames=2")["datasets"]["wikihvo"].take();
    assert_eq!(stats["splits"]["train"]["timed_by_model"], 3);
    assert_eq!(stats["dropped_steps"], json!({"not-in-video": 1}));
    lab.ok("stats").says("Procedures timed by a model");
    assert!(lab.read("hvo-data/datasets/wikihvo/README.md").contains("model-labelled"));

    let [listed, bare, recorded] = &exported(&lab)[..] else { panic!() };
    assert!([listed, bare, recorded].iter().all(|record| record["timed_by"] == "model"));
    assert_are_placed(listed["steps"].as_array().unwrap());
    assert_are_placed(recorded["steps"].as_array().unwrap());
    assert!((2..SPEECH.len() / 2).contains(&bare["steps"].as_array().unwrap().len()), "{bare}");
}

#[test]
fn narration_and_local_paths_stay_out_of_a_dataset_and_given_times_stay() {
    let lab = with_videos(&["tea"]);
    let timed = json!([{"text": "Boil", "start": 1, "end": 2}, {"text": "Pour", "start": 3, "end": 4}]);
    let records = [json!({"id": "a", "steps": STEPS}), json!({"id": "b", "steps": timed})].map(|mut record| {
        record["video"] = json!("tea.webm");
        record["speech"] = json!(super::speech());
        record
    });
    lab.write_records("videos/records.jsonl", records);
    lab.ok("import videos/records.jsonl").says("1 procedure with a recording and no times");
    lab.ok("import videos/records.jsonl --align");
    lab.ok("build --split 1:0:0 --set media.frames=2");
    for (file, bytes) in lab.files("hvo-data/datasets") {
        let text = String::from_utf8_lossy(&bytes);
        assert!(!text.contains("cousin") && !text.contains("tea.webm"), "{file:?}");
    }
    let given = exported(&lab).remove(1);
    assert_eq!([&given["timed_by"], &given["steps"][1]["start"]], [&Value::Null, &json!(3.0)]);
}

#[test]
fn a_model_that_cannot_be_had_stops_the_import_and_rejects_nothing() {
    let lab = with_videos(&["a", "b"]);
    std::fs::remove_file(lab.path("videos/b.en.vtt")).unwrap();
    lab.fails("import videos --align", 1, "openai/whisper-base is not in");
    assert!(!lab.run("status --failed").stdout.contains("b.webm"));
}
