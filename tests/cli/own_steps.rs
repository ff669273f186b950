//! `order` and `check` on a user's own steps.

use hvo_core::random::Rng;
use serde_json::{Value, json};

use crate::support::{Lab, column, noise_records};

/// Procedures whose steps are letters in the order of the alphabet, which a tiny model learns.
fn trained(model: &str) -> Lab {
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
    assert!(lab.read("hvo-data/report/index.html").contains("Reliability of neighbours"));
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
