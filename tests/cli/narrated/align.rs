use serde_json::{Value, json};

use super::{DURATION, SPANS, SPEECH, STEPS, assert_are_placed, loudness, speech, subtitles, with_tea};
use crate::support::site::{Reply, Site};
use crate::support::video::ffmpeg;
use crate::support::{Lab, column, records_in};

fn steps_of(lab: &Lab, line: &str) -> Vec<Value> {
    lab.json(line)["procedures"][0]["steps"].as_array().unwrap().clone()
}

fn timed_steps(shift: f64) -> Vec<Value> {
    let step =
        |(text, [start, end]): (&str, [f64; 2])| json!({"text": text, "start": start + shift, "end": end + shift});
    STEPS.into_iter().zip(SPANS).map(step).collect()
}

#[test]
fn steps_are_placed_from_any_file_and_any_subtitles_and_their_edges_go_to_shot_cuts() {
    let lab = with_tea();
    let placed = steps_of(&lab, "align tea.webm --steps steps.txt");
    assert_are_placed(&placed);
    assert_eq!(column(&json!(placed), "text"), json!(STEPS));
    assert_eq!([&placed[2]["start"], &placed[3]["start"]].map(|start| start.as_f64().unwrap().round()), [52.0, 66.0]);
    assert!((placed[2]["start"].as_f64().unwrap() - 52.4).abs() < 0.01, "{}", placed[2]);

    let [boil, warm, add, pour] = STEPS;
    lab.write("steps.md", format!("# Tea\n\n## Water\n\n1. {boil}\n2. {warm}\n\n## Leaves\n\n1. {add}\n2. {pour}\n"));
    let recipe = json!({"@type": "Recipe", "name": "Tea", "recipeInstructions": STEPS});
    lab.write("recipe.html", format!("<html><script type=\"application/ld+json\">{recipe}</script></html>"));
    for file in ["steps.md", "recipe.html"] {
        assert_eq!(steps_of(&lab, &format!("align tea.webm --steps {file}")), placed, "{file}");
    }

    std::fs::rename(lab.path("tea.vtt"), lab.path("said.vtt")).unwrap();
    assert_eq!(steps_of(&lab, "align tea.webm --steps steps.txt --subtitles said.vtt"), placed);
    for (codec, file) in
        [("webvtt", "a.webm"), ("srt", "b.mkv"), ("ass", "c.mkv"), ("mov_text -c:v mpeg4 -an", "d.mp4")]
    {
        ffmpeg(&lab, &format!("-i tea.webm -i said.vtt -c copy -c:s {codec} {file}"));
        assert_are_placed(&steps_of(&lab, &format!("align {file} --steps steps.txt")));
    }
    ffmpeg(&lab, "-i tea.webm -vn said.wav");
    assert_are_placed(&steps_of(&lab, "align said.wav --steps steps.txt"));
}

#[test]
fn a_step_that_is_not_told_is_not_found() {
    let lab = Lab::new();
    for place in 0..=STEPS.len() {
        let mut steps = STEPS.to_vec();
        steps.insert(place, "Loosen the wheel nuts with a wrench");
        lab.write_records("tea.jsonl", [json!({"steps": steps, "speech": speech()})]);
        let mut placed = steps_of(&lab, "align tea.jsonl");
        assert_eq!(placed.remove(place), json!({"text": steps[place], "start": null, "end": null, "confidence": 0.0}));
        assert_are_placed(&placed);
    }
    lab.write_records("car.jsonl", [json!({"steps": ["Jack up the car", "Loosen the nuts"], "speech": speech()})]);
    lab.fails("align car.jsonl", 1, "0 of 2 steps found").says("not found");
}

#[test]
fn given_times_are_scored_and_never_read() {
    let lab = Lab::new();
    let aligned = |shift: f64, flags: &str| {
        let record = json!({"id": "tea", "duration": DURATION, "steps": timed_steps(shift), "speech": speech()});
        lab.write_records("tea.jsonl", [record]);
        lab.json(&format!("align tea.jsonl {flags}"))
    };
    let [right, wrong] = [0.0, 500.0].map(|shift| aligned(shift, ""));
    assert_eq!(right["procedures"], wrong["procedures"]);
    assert_eq!([&right["scores"]["n"], &right["scores"]["middle"]], [&json!(4), &json!(1.0)]);
    assert_eq!([&wrong["scores"]["middle"], &wrong["scores"]["iou"]], [0.0, 0.0]);
    let iou = |(step, [start, end]): (&Value, [f64; 2])| {
        let [from, to] = ["start", "end"].map(|edge| step[edge].as_f64().unwrap());
        (to.min(end) - from.max(start)) / (to.max(end) - from.min(start)) / 4.0
    };
    let mean: f64 = right["procedures"][0]["steps"].as_array().unwrap().iter().zip(SPANS).map(iou).sum();
    assert!((right["scores"]["iou"].as_f64().unwrap() - mean).abs() < 1e-9);

    let [right, wrong] = [0.0, 500.0].map(|shift| aligned(shift, "--propose"));
    assert_eq!(right["procedures"], wrong["procedures"]);
    assert!(right["scores"]["f1"].as_f64().unwrap() > 0.0 && wrong["scores"]["f1"] == 0.0);
    // The first quarter of 88 seconds overlaps its step by exactly half.
    assert_eq!(
        [&right["scores"]["equal_parts_f1"], &aligned(0.1, "--propose")["scores"]["equal_parts_f1"]],
        [1.0, 0.75]
    );
}

#[test]
fn proposed_steps_have_the_narration_or_a_models_wording() {
    let lab = with_tea();
    let proposed = steps_of(&lab, "align tea.webm");
    let narration = SPEECH.map(|(_, text)| text).join(" ");
    assert!(proposed.len() >= 2);
    for text in proposed.iter().map(|step| step["text"].as_str().unwrap()) {
        assert!(narration.contains(text) && !["First", "Next", "Finally"].iter().any(|word| text.starts_with(word)));
    }

    let site = Site::serve(|asked| {
        let reply = if asked.body.contains("kettle") { "Boil the water." } else { "Sure!\n\nHere it is." };
        Reply::ok(json!({"choices": [{"message": {"content": reply}}]}).to_string())
    });
    let ran = lab.ok(&format!("align tea.webm --json --model {}#small", site.origin)).says("has not worded");
    let worded = ran.json()["procedures"][0]["steps"].take();
    assert_eq!([&worded[0]["text"], &worded[1]], [&json!("Boil the water."), &proposed[1]]);
    lab.fails("align tea.webm --model owner/name", 2, "URL of a chat server");
}

#[test]
fn records_chapters_and_clips_read_back() {
    let lab = with_tea();
    let placed = steps_of(&lab, "align tea.webm --steps steps.txt --out out/tea.jsonl --clips clips");
    let record = records_in(&lab.read("out/tea.jsonl")).remove(0);
    assert_eq!(
        [&record["timed_by"], &record["video"], &record["speech"]],
        [&json!("model"), &json!("../tea.webm"), &Value::Null]
    );
    assert_eq!(column(&record["steps"], "start"), column(&json!(placed), "start"));
    assert_eq!(lab.json("align out/tea.jsonl")["scores"]["iou"], 1.0);

    // Beside the video, its chapters are not taken for its speech.
    lab.ok("align tea.webm --steps steps.txt --out tea.en.vtt");
    assert_eq!(steps_of(&lab, "align tea.webm --steps steps.txt"), placed);
    let chapters = lab.ok("parse tea.en.vtt").records().remove(0);
    assert_eq!(column(&chapters["steps"], "headline"), json!(STEPS));

    assert_eq!(column(&lab.ok("parse clips").records()[0]["steps"], "headline"), json!(STEPS));
    let seconds = placed[2]["end"].as_f64().unwrap() - placed[2]["start"].as_f64().unwrap();
    let sound = loudness(&lab, "clips/03-Add-two-spoons-of-leaves.mp4");
    assert!((sound.len() as f64 / 1e3 - seconds).abs() < 0.05, "{} for {seconds}", sound.len());
    assert!(sound[30..12_000].chunks(20).all(|some| some.iter().any(|&sample| sample > 8_000)));
    assert!(loudness(&lab, "clips/01-Boil-water-in-the-kettle.mp4").iter().all(|&sample| sample < 100));
}

#[test]
fn bad_input_is_named_and_no_input_is_overwritten() {
    let lab = with_tea();
    lab.fails("align tea.webm --steps steps.txt --out tea.vtt", 2, "is not as hvo wrote it");
    assert_eq!(lab.read("tea.vtt"), subtitles());
    lab.fails("align tea.webm --out tea.pdf", 2, ".jsonl, .vtt or .html");
    lab.fails("align steps.txt", 1, "name the video and --steps");
    lab.fails("align gone.mp4", 1, "gone.mp4");
    lab.fails("align tea.webm tea.webm --steps steps.txt", 2, "for one video");
    lab.write("broken.mp4", "no video");
    lab.fails("align broken.mp4", 1, "not a video or a sound");
    ffmpeg(&lab, "-i tea.webm -an -c copy mute.webm");
    lab.fails("align mute.webm", 1, "it has no sound");

    let records = [
        json!({"id": "far", "video": "http://howto.example/tea.mp4", "steps": STEPS}),
        json!({"id": "long", "speech": [{"start": 0, "end": 1e9, "text": "Boil."}], "steps": STEPS}),
        json!({"id": "backwards", "speech": [{"start": 9, "end": 1, "text": "Boil."}, {"start": 0, "end": 20, "text": "Pour."}]}),
        json!({"id": "good", "video": "tea.webm", "steps": STEPS}),
    ];
    lab.write_records("all.jsonl", records);
    let ran = lab.ok("align all.jsonl --json").says("far: its video is not on this machine").says("the limit is 86400");
    assert_eq!(column(&ran.json()["procedures"], "id"), json!(["backwards", "good"]));
    lab.fails("align all.jsonl --out all.vtt", 2, "of one video");
}
