//! `order` and `check` on a user's own steps.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use hvo_core::random::Rng;
use serde_json::{Value, json};

use crate::support::{Lab, column, noise_records};

/// Procedures whose steps are letters in the order of the alphabet, which a tiny model learns.
pub fn trained(model: &str) -> Lab {
    let record = |id: u64| {
        let mut rng = Rng::new(id);
        let mut letters = Vec::from_iter('a'..='h');
        rng.shuffle(&mut letters);
        letters.truncate(4 + rng.below(3));
        letters.sort();
        json!({"id": id, "steps": letters})
    };
    let lab = Lab::new();
    lab.write_tiny_pipeline();
    lab.write_records("steps.jsonl", (0..240).map(record));
    lab.ok("import steps.jsonl");
    lab.ok("build --require text --split 2:1:1 --groups-only");
    lab.ok(&format!("train {model} --pipeline tiny.toml --epochs 12"));
    lab
}

fn numbers(list: &Value) -> Vec<f64> {
    serde_json::from_value(list.clone()).unwrap()
}

#[test]
fn order_gives_its_confidence_and_next_best_orders_and_check_names_the_moved_step() {
    for model in ["vota", "pairwise", "joint"] {
        let lab = trained(model);
        lab.write("mine.txt", "f\na\nh\nc\n");
        let found = lab.json(&format!("order {model} mine.txt --top 30 --out sorted.txt"))["procedures"][0].take();
        assert_eq!((&found["order"], &*lab.read("sorted.txt")), (&json!([1, 3, 0, 2]), "a\nc\nf\nh\n"));
        assert!(matches!(numbers(&found["confidence"])[..], [0.5..=1.0, 0.5..=1.0, 0.5..=1.0]), "{found}");
        let relative = numbers(&column(&found["top"], "relative"));
        let mut orders = column(&found["top"], "order");
        assert!(orders[0] == found["order"] && relative[0] == 1.0 && relative.is_sorted_by(|a, b| a >= b));
        let distinct: std::collections::HashSet<_> = orders.as_array_mut().unwrap().drain(..).collect();
        assert_eq!(distinct.len(), 24);
        lab.ok(&format!("order {model} mine.txt --top 2")).says("% before the next").says("2 4 1 3");

        // The run's model/ alone, where there is no workspace.
        let user = Lab::new();
        std::fs::create_dir(user.path("run")).unwrap();
        let detection = lab.json(&format!("eval {model} --check --set include_seen=true"))["check"].take();
        std::fs::rename(lab.path(&format!("hvo-data/runs/{model}/model")), user.path("run/model")).unwrap();
        let given = [["a", "c", "d", "f", "h"], ["a", "h", "c", "d", "f"]];
        user.write_records(
            "mine.jsonl",
            given.map(|steps| json!({"steps": steps})).into_iter().chain([json!({"steps": ["a"]})]),
        );
        let verdicts = user.json("check run mine.jsonl")["procedures"].take();
        assert_eq!(
            [column(&verdicts, "out_of_order"), column(&verdicts, "suspect")],
            [json!([false, true, false]), json!([null, 1, null])]
        );
        user.ok("check run mine.jsonl").says("The suspect is step 2: h").says("of the steps moved 3 places or more");
        assert!(user.json("check run mine.jsonl")["moved"]["value"].as_f64() > Some(0.9));
        assert!(user.json("check run mine.jsonl --threshold 9")["moved"].is_null());
        let share = |name: &str| detection[name]["value"].as_f64().unwrap();
        assert!(share("false_alarms") < 0.2 && share("ends_exchanged") > 0.9 && share("moved") > 0.9, "{detection}");
    }
}

#[test]
fn joint_orders_and_checks_the_most_steps_with_none_left_out() {
    let lab = trained("joint");
    lab.write(
        "long.txt",
        (0..200).map(|step| format!("{} part {step}\n", ["h", "a", "d"][step % 3])).collect::<String>(),
    );
    let mut order = numbers(&lab.json("order joint long.txt")["procedures"][0]["order"]);
    order.sort_by(f64::total_cmp);
    assert_eq!(order, (0..200).map(f64::from).collect::<Vec<_>>());
    assert!(lab.json("check joint long.txt")["procedures"][0]["evidence"].as_f64() > Some(0.0));
}

#[test]
fn a_model_that_was_trained_on_noise_says_that_it_is_unsure() {
    let lab = Lab::new();
    lab.write_tiny_pipeline();
    lab.write_records("steps.jsonl", noise_records(0..440));
    lab.ok("import steps.jsonl");
    lab.ok("build --require text --split 1:5:5");
    lab.ok("train joint --pipeline tiny.toml --run sure --epochs 8");
    let calibration = lab.json("eval sure")["calibration"].take();
    assert!(calibration["error"].as_f64().unwrap() < 0.08, "{calibration}");
    lab.write("mine.txt", "abcd efgh\nqrst uvwx\nzzzz yyyy\n");
    let found = lab.json("order sure mine.txt");
    assert_eq!((&found["procedures"][0]["unsure"], &found["calibrated"]), (&json!([0, 1]), &json!(true)));
    lab.ok("order sure mine.txt").says("before the next)  unsure");
    lab.ok("report");
    assert!(lab.read("hvo-data/report/index.html").contains("how often it is right"));
}

#[test]
fn a_folder_gives_its_captions_and_a_wrong_target_is_refused_before_any_work() {
    let lab = trained("pairwise");
    for (name, caption) in [("IMG_x", "g"), ("other", "b"), ("third", "e")] {
        lab.write(&format!("photos/{name}.jpg"), "the run reads no images");
        lab.write(&format!("photos/{name}.txt"), caption);
    }
    lab.write("photos/notes.txt", "not a step");
    assert_eq!(
        lab.json("order pairwise photos --out photos/ordered.jsonl")["procedures"][0]["order"],
        json!([1, 2, 0])
    );
    let record: Value = serde_json::from_str(&lab.read("photos/ordered.jsonl")).unwrap();
    assert_eq!(column(&record["steps"], "image"), json!(["other.jpg", "third.jpg", "IMG_x.jpg"]));

    lab.fails("order pairwise photos --out sheet.png", 1, "cannot make the contact sheet: step 1: other.jpg");
    lab.fails("order pairwise steps.jsonl --out sorted.txt", 2, "holds one procedure");
    lab.fails("order pairwise photos --out sheet.pdf", 2, ".jsonl, .txt, .jpg or .png");
    for line in [
        "photos --out photos/other.jpg",
        "photos --out photos/other.txt",
        "steps.jsonl --out ./steps.jsonl",
        "photos/other.jpg photos/third.jpg --out photos/third.txt",
    ] {
        lab.fails(&format!("order pairwise {line}"), 2, "is part of the input");
    }
    std::fs::remove_file(lab.path("photos/other.txt")).unwrap();
    lab.fails("order pairwise photos", 1, "step 2: it has no text");
}

#[test]
fn an_alarm_names_its_file_and_line_and_a_file_without_a_list_is_passed_over() {
    let lab = trained("joint");
    let files = [
        ("docs/a.md", "# Same\r\n\r\nIntro.\r\n\r\n1. a\r\n\r\n2. h\r\n\r\n3. c\r\n4. d\r\n5. f\r\n", 7),
        ("b.txt", "a\n\nh\nc\nd\nf\n", 3),
        ("c.csv", "procedure,step,headline\np,1,a\np,3,c\np,4,d\np,2,h\np,5,f\n", 5),
        ("d.jsonl", "\n{\"steps\": [\"a\", \"h\", \"c\", \"d\", \"f\"]}\n", 2),
    ];
    lab.write("docs/prose.md", "# Same\n\nNothing is listed here.\n");
    for (path, content, line) in files {
        lab.write(path, content);
        let found = lab.json(&format!("check joint docs/prose.md {path}"))["procedures"].take();
        assert_eq!([column(&found, "path"), column(&found, "line")], [json!([path]), json!([line])]);
    }
    let alarm = lab.fails("check joint --strict docs/a.md docs/prose.md", 3, "docs/prose.md: passed over");
    assert!(alarm.stdout.starts_with("docs/a.md:7: warning: Same: looks out of order"), "{}", alarm.stdout);
    lab.ok("check joint --strict docs/prose.md").says("no list to check");
    lab.fails("check joint docs/a.md absent.md", 1, "absent.md");
}

#[test]
fn a_stream_answers_each_line_before_the_next_and_outlives_bad_records() {
    let lab = trained("joint");
    let mut hvo = lab.command("order joint - --stream").stdin(Stdio::piped()).spawn().unwrap();
    let mut answers = BufReader::new(hvo.stdout.take().unwrap()).lines();
    let mut ask = |line: &[u8]| -> Value {
        hvo.stdin.as_mut().unwrap().write_all(&[line, b"\n"].concat()).unwrap();
        serde_json::from_str(&answers.next().unwrap().unwrap()).unwrap()
    };
    assert!(ask(b"{}")["error"].is_string());
    let good = br#"{"id": "mine", "steps": ["f", "a", "h", "c"]}"#;
    let first = ask(good);
    assert_eq!([&first["id"], &first["order"]], [&json!("mine"), &json!([1, 3, 0, 2])]);
    // With the run gone, only a model that stays loaded can answer.
    std::fs::remove_dir_all(lab.path("hvo-data/runs")).unwrap();
    for bad in [&b"{\"steps\": "[..], b"\xff", b"[1]", br#"{"steps": []}"#] {
        assert!(ask(bad)["error"].is_string());
    }
    let lost = ask(br#"{"id": "lost", "steps": [{"video": "a.mp4"}, {"video": "b.mp4"}]}"#);
    assert!(lost["id"] == "lost" && lost["line"] == 7 && lost["error"].is_string(), "{lost}");
    assert_eq!((&ask(br#"{"steps": ["a"]}"#)["order"], ask(good)), (&json!([0]), first));
    drop(hvo.stdin.take());
    assert!(hvo.wait().unwrap().success());
    lab.fails("order steps.jsonl --stream", 2, "give - in place of the steps");
}
