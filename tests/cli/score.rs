use serde_json::json;

use crate::support::Lab;

#[test]
fn scores_ids_of_either_type_with_alternatives_and_subsets() {
    let lab = Lab::new();
    let lines = [
        json!({"predicted": ["b", "a"], "truth": ["a", "b"], "alternatives": [["b", "a"]]}),
        json!({"predicted": [10, 30, 20, 40], "truth": [10, 20, 30, 40], "model": "mine"}),
        json!({"predicted": [7], "truth": [7]}),
    ];
    lab.write_records("p.jsonl", lines.clone());
    let scores = lab.json("score p.jsonl");
    let values = |subset: &str| ["n", "acc", "pmr", "lcs"].map(|key| scores[subset][key].as_f64().unwrap());
    assert_eq!(
        [values("short"), values("long"), values("all")],
        [[1.0; 4], [1.0, 0.5, 0.0, 0.75], [2.0, 0.75, 0.5, 0.875]]
    );
    assert!((scores["all"]["tau"].as_f64().unwrap() - 5.0 / 6.0).abs() < 1e-12);
    // Clopper and Pearson's interval for one right answer of two.
    let interval: [f64; 2] = serde_json::from_value(scores["all"]["intervals"]["pmr"].clone()).unwrap();
    assert!((interval[0] - 0.0126).abs() < 0.005 && (interval[1] - 0.9874).abs() < 0.005, "{interval:?}");
    assert_eq!(scores["unscored"], 1);
    lab.ok("score p.jsonl").says("75.0 [");

    lab.write_records("reversed.jsonl", lines.into_iter().rev());
    assert_eq!(lab.json("score reversed.jsonl"), scores);
}

#[test]
fn a_bad_line_fails_the_file_and_is_named() {
    let lab = Lab::new();
    for (line, cause) in [
        (r#"{"predicted": [1, 1], "truth": [1, 2]}"#, "line 2: predicted lists a step twice"),
        (r#"{"predicted": [1], "truth": [1, 2]}"#, "line 2: predicted has 1 steps, and truth has 2"),
        (r#"{"predicted": [1, 3], "truth": [1, 2]}"#, "line 2: predicted has the step \"3\", which truth lacks"),
        (r#"{"predicted": [1, 1], "truth": [1, 1]}"#, "line 2: truth lists a step twice"),
        (r#"{"predicted": [1, 2]}"#, "line 2: it has no \"truth\""),
        (r#"{"predicted": [[1], 2], "truth": [1, 2]}"#, "line 2: predicted: expected text or a number"),
        ("{", "line 2: it is not valid JSON"),
    ] {
        lab.write("p.jsonl", format!("{}\n{line}\n", json!({"predicted": [1, 2], "truth": [1, 2]})));
        assert_eq!(lab.fails("score p.jsonl --json", 1, cause).stdout, "");
    }
}

#[test]
fn predictions_score_the_same_however_a_script_has_written_them() {
    let lab = Lab::new();
    let lines = "{\"predicted\": [1, 0, 2], \"truth\": [0, 1, 2]}\n{\"predicted\": [4, 3], \"truth\": [4, 3]}\n";
    lab.write("p.jsonl", lines);
    let clean = lab.json("score p.jsonl");
    for (name, text) in [
        ("p.jsonl", format!("```json\n// run 1\n{}```", lines.replace("]}", "], \"loss\": NaN,}"))),
        ("p.jsonl", lines.replace('\n', "\r").replace('"', "'")),
        ("p.json", format!("{:#}", json!({"predictions": crate::support::records_in(lines)}))),
        ("p.json", json!({"preds": [[1.0, 0.0, 2.0], [4.0, 3.0]], "labels": [[0, 1, 2], [4, 3]]}).to_string()),
        ("p.csv", ",Predicted order,gold\n0,\"[1, 0, 2]\",\"[0, 1, 2]\"\n1,[4 3],[4 3]\n".into()),
        ("p.tsv", "pred\ttarget\n1 0 2\t0 1 2\n4,3\t4,3\n".into()),
    ] {
        lab.write(name, &text);
        assert_eq!(lab.json(&format!("score {name}")), clean, "{text}");
    }
}
