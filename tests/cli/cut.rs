//! From a folder of whole videos to a dataset, its shortcuts, and conversations for a chat model.

use serde_json::{Value, json};

use crate::support::video::{ffmpeg, make_video};
use crate::support::{Lab, column, records_in};

const SMALL: &str = "--set media.frames=4 --set media.frame_size=64 --set media.picture_size=64";

/// Each seed gives a pattern of its own, which turns and drifts.
fn make_recording(lab: &Lab, name: &str, seed: usize, seconds: usize) {
    let noise = format!("color=gray:size=8x8:rate=10,noise=alls=100:all_seed={},scale=96:96,eq=contrast=3", seed + 1);
    ffmpeg(lab, &format!("-f lavfi -i {noise},rotate=t/8,crop=64:48 -t {seconds} -pix_fmt yuv420p {name}"));
}

fn with_recordings(count: usize) -> Lab {
    let lab = Lab::new();
    lab.write("videos/.keep", "");
    (0..count).for_each(|seed| make_recording(&lab, &format!("videos/episode_{seed:03}.mp4"), seed, 4));
    lab
}

fn index_of(lab: &Lab) -> Vec<Value> {
    records_in(&lab.read("hvo-data/datasets/wikihvo/index.jsonl"))
}

fn spans(procedure: &Value) -> Vec<[f64; 2]> {
    let span = |step: &Value| ["start", "end"].map(|key| step[key].as_f64().unwrap());
    procedure["steps"].as_array().unwrap().iter().map(span).collect()
}

#[test]
fn each_video_becomes_a_procedure_and_those_that_cannot_be_cut_or_ordered_are_rejected() {
    let lab = with_recordings(2);
    lab.ok("import videos --dry-run").says("1 procedure with 2 steps").says("--cut 5");
    lab.fails("import videos/episode_000.mp4", 1, "--cut 5");
    let first = lab.json("import videos --cut 2 --gap 0.5 --dry-run")["first"].take();
    assert_eq!((spans(&first), &first["timed_by"]), (vec![[0.5, 1.5], [2.5, 3.5]], &json!("rule")));

    make_recording(&lab, "videos/long.mp4", 7, 200);
    make_video(&lab, "videos/short.mp4", 0.4, "");
    ffmpeg(&lab, "-f lavfi -i smptebars=size=64x48:duration=4 videos/card.mp4");
    let whole = std::fs::read(lab.path("videos/long.mp4")).unwrap();
    lab.write("videos/more/damaged.mp4", &whole[..whole.len() / 2]);
    lab.write("videos/more/OWNERS", "");
    let ran = lab.ok("import videos --cut 3 --json").says("too short to cut").says("truncated").says("more/OWNERS");
    assert_eq!([&ran.json()["imported"], &ran.json()["cut"], &ran.json()["rejected"]], [6, 6, 2]);
    assert!(!ran.stderr.contains("whole recording"));

    let built = lab.ok(&format!("build --split 1:0:0 {SMALL}")).says("built without text");
    built.says("Procedures cut by rule");
    let stats = lab.json("stats")["datasets"]["wikihvo"].take();
    assert_eq!(stats["rejected"], json!({"indistinguishable-steps": 1}));
    let train = &stats["splits"]["train"];
    assert_eq!(
        [&train["groups"], &train["cut_by_rule"], &train["timed_by_model"]],
        [&json!(3), &json!(5), &json!(null)]
    );
    assert!(lab.read("hvo-data/datasets/wikihvo/README.md").contains("nobody has labelled them as steps"));

    for flags in ["--cut 1", "--cut 201", "--cut scenes", "--cut 5 --gap 1", "--cut 5 --gap -0.1", "--gap 0.1"] {
        lab.fails(&format!("import videos {flags}"), 2, "--");
    }
}

#[test]
fn shots_are_found_and_a_pipeline_can_ask_for_them() {
    let lab = with_recordings(3);
    let inputs = (0..3).map(|seed| format!("-t {} -i videos/episode_00{seed}.mp4 ", seed + 1)).collect::<String>();
    ffmpeg(&lab, &format!("{inputs} -filter_complex concat=n=3 edited.mp4"));
    let first = lab.json("import edited.mp4 --cut shots --gap 0 --dry-run")["first"].take();
    assert_eq!(spans(&first), [[0.0, 1.0], [1.0, 3.0], [3.0, 6.0]]);
    lab.fails("import videos --cut shots", 1, "it has 1 shot");

    lab.write("cut.toml", "models = []\n[sources]\nimport = ['edited.mp4']\ncut = 'shots'\n[split]\nratio = '1:0:0'");
    let steps = |flags: &str| {
        lab.ok(&format!("run cut.toml {SMALL} {flags}"));
        lab.json("stats")["datasets"]["wikihvo"]["splits"]["train"]["steps"].take()
    };
    assert_eq!([steps(""), steps("--set sources.cut=4")], [3, 4]);
    lab.fails("run cut.toml --set sources.cut=1", 2, "from 2 to 200");
    lab.fails("run cut.toml --set sources.align=true", 2, "set one of them");
}

#[test]
fn overlapping_excerpts_of_one_recording_are_one_family() {
    let lab = with_recordings(3);
    make_recording(&lab, "whole.mp4", 9, 40);
    for (name, start, seconds, size) in
        [("a", 0.0, 12.0, "64x48"), ("b", 7.3, 15.0, "96x72"), ("c", 18.1, 11.0, "64x48")]
    {
        ffmpeg(&lab, &format!("-ss {start} -t {seconds} -i whole.mp4 -s {size} videos/{name}.mp4"));
    }
    lab.ok("import videos --cut 4");
    lab.ok("build --split 1:0:0 --set media.frame_size=64 --set media.picture_size=64");
    for entry in index_of(&lab) {
        let is_an_excerpt = entry["record"]["id"].as_str().unwrap().len() == 1;
        assert_eq!(entry["family"], json!(is_an_excerpt.then_some("a")), "{}", entry["record"]);
    }
}

#[test]
fn shortcuts_stand_beside_the_best_run_and_a_filter_keeps_what_the_edges_do_not_solve() {
    let lab = with_recordings(12);
    // These repeat themselves, so a clip's end fits the start of several others.
    for seed in 0..3 {
        let noise = format!("color=gray:size=8x8:rate=10,noise=alls=100:all_seed={},scale=96:96", 50 + seed);
        let turning = "rotate=sin(t*3.3)/2,crop=64:48";
        ffmpeg(&lab, &format!("-f lavfi -i {noise},{turning} -t 4 -pix_fmt yuv420p videos/swing_{seed}.mp4"));
    }
    lab.ok("import videos --cut 4");
    lab.ok(&format!("build --split 0:1:0 --groups-only {SMALL}"));
    let audit = || lab.json("stats --shortcuts --dataset wikihvo")["datasets"]["wikihvo"].take();
    let before = audit();
    let shortcuts = &before["shortcuts"];
    assert_eq!(shortcuts["edges"]["pmr"], 12.0 / 15.0, "{shortcuts}");
    assert_eq!([&shortcuts["clip_length"]["tau"], &before["best_run"]], [&json!(0.0), &json!(null)]);

    lab.ok("train continuity");
    assert_eq!(audit()["best_run"]["tau"], shortcuts["edges"]["tau"]);
    lab.ok("stats --shortcuts").says("The best run, continuity").says("edges alone reaches");
    lab.ok("report");
    assert!(lab.read("hvo-data/report/index.html").contains("The best run, continuity"));

    lab.ok(&format!(
        "build --split 0:1:0 --groups-only {SMALL} --set dataset.wikihvo.filters.reject_solved_by_edges=true"
    ));
    let hard = audit();
    assert_eq!([&hard["rejected"]["solved-by-edges"], &hard["shortcuts"]["edges"]["pmr"]], [&json!(12), &json!(0.0)]);
}

#[test]
fn conversations_hide_the_test_order_and_raw_replies_are_scored() {
    let lab = with_recordings(6);
    lab.ok("import videos --cut 3");
    lab.ok(&format!("build --split 1:1:1 --groups-only {SMALL}"));
    lab.ok("export --format chat --out chat --set language-model.frames=2");
    let [train, validation, test] =
        ["train", "validation", "test"].map(|split| records_in(&lab.read(&format!("chat/{split}.jsonl"))));
    for line in train.iter().chain(&test) {
        let types = column(&line["messages"][0]["content"], "type");
        assert_eq!(types, json!([vec!["text"], ["text", "image", "image"].repeat(3), vec!["text"]].concat()));
        assert_eq!(line["sharegpt"][0]["value"].as_str().unwrap().matches("<image>").count(), 6);
        let images = line["images"].as_array().unwrap();
        assert!(images.len() == 6 && images.iter().all(|path| lab.path("chat").join(path.as_str().unwrap()).exists()));
        assert!(!line.to_string().contains("episode"));
    }
    assert!(test.iter().all(|line| column(&line["messages"], "role") == json!(["user"])));

    let reply = |line: &Value| {
        let answer = line["messages"][1]["content"][0]["text"].as_str().unwrap();
        json!({"id": line["id"], "reply": format!("The order is {answer}.")})
    };
    lab.write_records("right.jsonl", validation.iter().map(reply));
    lab.write_records("lost.jsonl", validation.iter().map(|line| json!({"id": line["id"], "response": "No idea."})));
    let rows =
        lab.json("compare --on validation --predictions a=right.jsonl --predictions b=lost.jsonl")["rows"].take();
    assert_eq!([0, 1].map(|row| rows[row]["scores"]["all"]["tau"]["mean"].clone()), [1.0, 0.0]);
    assert_eq!(column(&rows, "replies"), json!([{"n": 2, "bad": 0}, {"n": 2, "bad": 2}]));

    lab.write_tiny_pipeline();
    lab.ok("export --format benchmark --out benchmark --pipeline tiny.toml");
    let frames = records_in(&lab.read("benchmark/test.jsonl"))[0]["steps"][0]["frames"].take();
    let frames = frames.as_array().unwrap();
    assert!(frames.len() == 4 && frames.iter().all(|path| lab.path("benchmark").join(path.as_str().unwrap()).exists()));
}
