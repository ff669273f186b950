//! Published datasets, folders and timed videos. The samples are written for these tests, in each format's shape.

use serde_json::{Value, json};

use super::{counts, parsed};
use crate::support::{Lab, column};

pub const SAMPLES: [(&str, &str); 10] = [
    (
        "wikihvo.json",
        r#"[{"task_name": "Brew Tea", "extra": 1, "section": {"section_name": "Hot", "steps_all": [
             {"step_full_text": "Boil.", "video_url": "/a/ab/Tea%20Step%201.mp4"},
             {"step_full_text": "Pour.", "video_url": "/a/ab/Tea+Step+2.mp4"},
             {"step_full_text": "Sip.", "video_url": "/a/ab/Tea (Hot) Step 3.mp4"}]}},
            {"task_name": "Brew Tea", "section": {"section_name": null, "steps_all": [{"step_full_text": "Wait."}]}}]"#,
    ),
    (
        "zhang.json",
        r#"{"title": "How to Brew Tea", "url": "https://howto.example/Brew-Tea", "category_hierarchy": ["Food", "Drinks"], "video": "",
            "parts": [{"name": "Heating", "steps": [{"headline": "Boil.", "description": "Use a kettle.", "img": "https://howto.example/1.jpg"}]},
                      {"name": "Serving", "steps": [{"headline": "Pour.", "description": "", "img": null}]}]}"#,
    ),
    (
        "val.json",
        r#"{"version": 0.9, "data": [
            {"recipe_id": "-tea-", "qid": 1, "context": [{"id": 1, "title": "Boil", "body": "Water."}, {"id": 2, "title": "Pour", "body": "It."}]},
            {"recipe_id": "-tea-", "qid": 2, "context": [{"id": 1, "title": "@placeholder", "body": "Water."}]}]}"#,
    ),
    (
        "wikihow-acl22_human-test.json",
        r#"{"url": "https://howto.example/Tea", "title": "Tea", "multiref_gt": [[1, 2], [2, 1]], "sections": [{"steps": [{"step_headline": "Boil.", "step_text": {"text": "Hot.", "bullet_points": ["Very."]}, "step_assets": {"image-src-1": "s.jpg", "image-large": "l.jpg"}}, {"step_headline": "Pour.", "step_assets": {}}]}]}
{"url": "https://howto.example/Toast", "title": "Toast", "sections": [{"steps": []}, {"steps": [{"step_headline": "Slice."}]}]}"#,
    ),
    (
        "youcook.json",
        r#"{"database": {"abc": {"subset": "training", "recipe_type": "113", "video_url": "https://howto.example/watch?v=abc",
            "annotations": [{"segment": [9, 12], "id": 1, "sentence": "pour"}, {"segment": [2, 5], "id": 0, "sentence": "boil"}]}}}"#,
    ),
    (
        "coin.json",
        r#"[{"x-y": {"class": "MakeTea", "recipe_type": 1, "subset": "testing", "start": 1.0,
            "annotation": [{"id": "3", "segment": [1.5, 2.0], "label": "pour"}, {"id": "3", "segment": [4.0, 5.0], "label": "pour"}]}}]"#,
    ),
    ("val.lower", "we study tea . <eos> it is hot .\n\nwe boil . <eos> we pour . <eos>\n"),
    ("roc_test.txt", "Ann was cold.\tShe made tea.\n"),
    (
        "wikihowAll.csv",
        "headline,title,text\n\"\nBoil.,\nPour.\",How to Brew Tea1,\" Use a kettle.;\n, Slowly, now.\"\n\"\nWait.,\nSip.\",How to Brew Tea2,One only.\n",
    ),
    ("tea.en.vtt", "WEBVTT\n\n00:00.000 --> 00:01.000\nBoil\n\n00:01.000 --> 00:02.000\nPour\n"),
];

fn lab_with_samples() -> Lab {
    let lab = Lab::new();
    SAMPLES.iter().for_each(|(name, text)| lab.write(&format!("data/{name}"), text));
    lab
}

fn field(records: &[Value], key: &str) -> Value {
    column(&json!(records), key)
}

#[test]
fn wikihvos_clips_come_from_a_folder_or_are_queued() {
    let lab = lab_with_samples();
    lab.write("release/pure_videos/a/ab/Tea Step 1.mp4", "");
    lab.write("release/pure_videos/a/ab/Tea%20Step%202.mp4", "");
    let records = parsed(&lab, "data/wikihvo.json --media release");
    assert_eq!(
        (field(&records, "id"), field(&records, "group")),
        (json!(["Brew TeaHot", "Brew Tea"]), json!(["Brew Tea", "Brew Tea"]))
    );
    let clips = [
        "release/pure_videos/a/ab/Tea%20Step%201.mp4",
        "release/pure_videos/a/ab/Tea%2520Step%25202.mp4",
        "https://www.wikihow.com/video/a/ab/Tea%20%28Hot%29%20Step%203.mp4",
    ];
    assert_eq!(column(&records[0]["steps"], "video"), json!(clips));
    assert_eq!(lab.json("import data/wikihvo.json --media release")["queued_media"], 1);
}

#[test]
fn the_wikihow_dumps_get_the_ids_of_a_crawl() {
    let lab = lab_with_samples();
    let zhang = parsed(&lab, "data/zhang.json");
    assert_eq!(
        [field(&zhang, "id"), field(&zhang, "kind")],
        [json!(["Brew-Tea-1", "Brew-Tea-2"]), json!(["part", "part"])]
    );
    assert_eq!(zhang[0]["categories"], json!(["Food", "Drinks"]));
    assert_eq!(
        zhang[0]["steps"],
        json!([{"headline": "Boil.", "text": "Use a kettle.", "image": "https://howto.example/1.jpg"}])
    );

    let wu = parsed(&lab, "data/wikihow-acl22_human-test.json --format json");
    assert_eq!([field(&wu, "id"), field(&wu, "split")], [json!(["Tea-1", "Toast-1"]), json!(["test", "test"])]);
    assert_eq!(wu[0]["steps"][0], json!({"headline": "Boil.", "text": "Hot. Very.", "image": "data/l.jpg"}));

    let koupaee = parsed(&lab, "data/wikihowAll.csv");
    assert_eq!(field(&koupaee, "group"), json!(["How to Brew Tea", "How to Brew Tea"]));
    assert_eq!(
        [column(&koupaee[0]["steps"], "text"), column(&koupaee[1]["steps"], "text")],
        [json!(["Use a kettle.", "Slowly, now."]), json!([null, null])]
    );
    lab.write(
        "sep.csv",
        "overview,headline,text,sectionLabel,title\nx,\"\nBoil.\",Hot.,Steps,How to Brew\nx,Pour.,,Steps,How to Brew\n",
    );
    assert_eq!(
        parsed(&lab, "sep.csv")[0]["steps"],
        json!([{"headline": "Boil.", "text": "Hot."}, {"headline": "Pour."}])
    );
}

#[test]
fn recipe_qa_finds_pictures_by_name_and_wus_split_keeps_five_steps() {
    let lab = lab_with_samples();
    for name in
        ["-tea-_1_2", "-tea-_1_1", "-tea-_10_0", "-tea-_3", "-tea-_4_0", "-tea-_5_0", "-tea-_6_0", "-tea-_2_x_1"]
    {
        lab.write(&format!("images/images-qa/val/images-qa/{name}.jpg"), "");
    }
    let records = parsed(&lab, "data/val.json --media images");
    assert_eq!([field(&records, "id"), field(&records, "split")], [json!(["-tea-"]), json!(["validation"])]);
    assert_eq!(column(&records[0]["steps"], "image"), json!(["images/images-qa/val/images-qa/-tea-_1_1.jpg", null]));

    let context: Vec<Value> = (1..=10).map(|id| json!({"id": id, "title": "t", "body": format!("b{id}")})).collect();
    let recipes = json!({"data": [{"recipe_id": "-tea-", "context": context, "multiref_gt": [[2, 3, 1, 4, 5]]}, {"recipe_id": "toast", "context": context}]});
    for (name, steps, alternative) in [
        ("test-human_annot_only.json", 5, json!([2, 0, 1, 3, 4])),
        ("test.json", 10, json!([3, 1, 0, 2, 4, 5, 6, 7, 8, 9])),
    ] {
        lab.write(name, recipes.to_string());
        let tea = &parsed(&lab, name)[0];
        assert_eq!((tea["steps"].as_array().unwrap().len(), &tea["alternatives"][0]), (steps, &alternative));
    }

    // Table 3's recipe cuts them to Wu et al.'s benchmark.
    for file in lab.path("images/images-qa/val/images-qa").read_dir().unwrap() {
        image::RgbImage::new(8, 8).save(file.unwrap().path()).unwrap();
    }
    lab.ok("import test.json");
    lab.ok("build --pipeline vota-table-3");
    lab.ok("export --dataset recipeqa --format jsonl --out out");
    let records = crate::support::records_in(&lab.read("out/procedures.jsonl"));
    assert_eq!(column(&records[0]["steps"], "text"), json!(["b1", "b3", "b4", "b5", "b6"]));
    assert_eq!(
        (records.len(), &records[0]["alternatives"], &records[0]["steps"][0]["headline"]),
        (1, &json!([[2, 0, 1, 3, 4]]), &Value::Null)
    );
}

#[test]
fn wus_articles_are_cut_to_five_steps_whose_pictures_are_in_their_archive() {
    let lab = Lab::new();
    let step =
        |at| json!({"step_headline": format!("h{at}"), "step_assets": {"image-large": format!("images/{at}.jpg")}});
    let sections = [7, 2].map(|steps| json!({"steps": (0..steps).map(step).collect::<Vec<_>>()}));
    lab.write_records(
        "wikihow-acl22-train.json",
        [json!({"title": "Tea", "sections": sections, "multiref_gt": [[2, 3, 1, 4, 5]]})],
    );
    (1..7).for_each(|at| lab.write(&format!("www.wikihow.com/images/{at}.jpg"), ""));
    let [tea] = &parsed(&lab, "wikihow-acl22-train.json")[..] else { panic!("the short section is left out") };
    assert_eq!(column(&tea["steps"], "headline"), json!(["h1", "h2", "h3", "h4", "h5"]));
    assert_eq!(tea["alternatives"], json!([[2, 0, 1, 3, 4]]));
}

#[test]
fn youcook2_and_coin_are_timed_steps_of_videos_found_by_id() {
    let lab = lab_with_samples();
    lab.write("videos/training/113/abc.mkv", "");
    lab.write("videos/abcd.mp4", "");
    lab.write("videos/Tea time [x-y].webm", "");
    let youcook = &parsed(&lab, "data/youcook.json --media videos")[0];
    assert_eq!(
        youcook["steps"][0],
        json!({"headline": "boil", "video": "videos/training/113/abc.mkv", "start": 2.0, "end": 5.0})
    );
    let coin = &parsed(&lab, "data/coin.json --media videos")[0];
    assert_eq!([&youcook["split"], &coin["id"], &coin["split"], &coin["title"]], ["train", "x-y", "test", "MakeTea"]);
    assert_eq!(coin["steps"][1]["video"], "videos/Tea%20time%20[x-y].webm");
    assert_eq!(lab.json("import data/youcook.json")["queued_media"], 0);
}

#[test]
fn sentence_sets_take_their_split_from_their_name() {
    let lab = lab_with_samples();
    let records = [parsed(&lab, "data/val.lower"), parsed(&lab, "data/roc_test.txt")].concat();
    assert_eq!(
        [field(&records, "id"), field(&records, "split")],
        [json!(["val-1", "val-2", "roc_test-1"]), json!(["validation", "validation", "test"])]
    );
    assert_eq!(
        [column(&records[1]["steps"], "text"), column(&records[2]["steps"], "text")],
        [json!(["we boil .", "we pour ."]), json!(["Ann was cold.", "She made tea."])]
    );
}

#[test]
fn a_folder_of_folders_gives_a_procedure_for_each_and_follows_deletions() {
    let lab = Lab::new();
    for (name, content) in [
        ("tea/2 Pour.mp4", ""),
        ("tea/10.MP4", ""),
        ("tea/10.txt", "Sip\r\nCarefully."),
        ("tea/1-boil_water.mp4", ""),
        ("tea/1.jpg", ""),
        ("tea/._1.jpg", ""),
        ("baking/toast/IMG_0412.jpg", ""),
        ("baking/toast/IMG_0398.jpg", ""),
        ("baking/toast/captions.txt", "\u{feff}Slice\nGrill\n"),
        ("short/1.jpg", ""),
        ("short/2.jpg", ""),
        ("short/captions.txt", "Only one"),
        ("README.txt", "Ours.\nNot steps."),
    ] {
        lab.write(&format!("mine/{name}"), content);
    }
    let steps = json!([
        {"headline": "boil water", "image": "mine/tea/1.jpg", "video": "mine/tea/1-boil_water.mp4"},
        {"headline": "Pour", "video": "mine/tea/2%20Pour.mp4"},
        {"headline": "Sip", "text": "Carefully.", "video": "mine/tea/10.MP4"},
    ]);
    assert_eq!(parsed(&lab, "mine/tea"), [json!({"id": "tea", "title": "tea", "group": "tea", "steps": steps})]);
    let toast = &parsed(&lab, "mine/baking")[0];
    assert_eq!(toast["steps"][0], json!({"headline": "Slice", "image": "mine/baking/toast/IMG_0398.jpg"}));

    // Images that a record names are no procedure of their own.
    lab.write_records("mine/records.jsonl", [json!({"steps": [{"image": "frames/1.jpg"}, {"image": "frames/2.jpg"}]})]);
    ["1", "2"].iter().for_each(|name| lab.write(&format!("mine/frames/{name}.jpg"), ""));
    lab.write("secret.txt", "one\ntwo");
    std::os::unix::fs::symlink(lab.path("secret.txt"), lab.path("mine/link.txt")).unwrap();
    assert_eq!(
        counts(&lab.ok("import mine --json").says("has 1 lines for 2 steps").says("links to outside").json()),
        [3, 1]
    );

    std::fs::remove_dir_all(lab.path("mine/short")).unwrap();
    std::fs::rename(lab.path("mine/tea"), lab.path("mine/green-tea")).unwrap();
    assert_eq!(counts(&lab.json("import mine")), [3, 0]);
}

#[cfg(feature = "video")]
#[test]
fn one_video_takes_its_steps_from_cues_or_from_its_chapters() {
    use crate::support::video::{ffmpeg, make_video};
    let lab = lab_with_samples();
    make_video(&lab, "data/tea.mp4", 2.0, "");
    let steps = |video: &str| json!([{"headline": "Boil", "video": video, "start": 0.0, "end": 1.0}, {"headline": "Pour", "video": video, "start": 1.0, "end": 2.0}]);
    assert_eq!(
        [&parsed(&lab, "data/tea.en.vtt")[0]["steps"], &parsed(&lab, "data/tea.mp4")[0]["steps"]],
        [&steps("data/tea.mp4"); 2]
    );

    let chapter =
        |second, title| format!("[CHAPTER]\nTIMEBASE=1/10\nSTART={second}0\nEND={}0\ntitle={title}\n", second + 1);
    lab.write("chapters.txt", format!(";FFMETADATA1\n{}{}", chapter(0, "Boil"), chapter(1, "Pour")));
    for name in ["c.mp4", "c.mkv"] {
        ffmpeg(&lab, &format!("-i data/tea.mp4 -i chapters.txt -map_chapters 1 -c copy {name}"));
        assert_eq!(parsed(&lab, name)[0]["steps"], steps(name));
    }
    make_video(&lab, "plain.mp4", 0.2, "");
    lab.fails("parse plain.mp4", 1, "it has no chapters");
}
