//! Steps that may be exchanged.

use hvo_core::random::Rng;
use serde_json::{Value, json};

use crate::support::{Lab, column, noise_records, records_in};
use crate::train::with_dataset;

const CAKE: [&str; 5] = ["Heat the oven", "Whisk eggs", "Fold flour into the eggs", "Bake it in the oven", "Serve it"];
const BEFORE: [[usize; 2]; 4] = [[0, 3], [1, 2], [2, 3], [3, 4]];

/// Each has a word of its own in every step, so that none is a copy.
fn cakes(count: usize) -> impl Iterator<Item = Value> {
    (0..count).map(|id| {
        let mut rng = Rng::new(id as u64);
        let mut word = || (0..5).map(|_| char::from(b'a' + rng.below(26) as u8)).collect::<String>();
        json!({"id": id, "steps": CAKE.map(|step| format!("{} {step} {} {}", word(), word(), word())), "before": BEFORE})
    })
}

fn with_a_run() -> Lab {
    let lab = with_dataset(cakes(120), "2:1:1");
    lab.ok("train word-counts").says("Learning dependencies from the 60 procedures");
    lab.write("cake.txt", CAKE.join("\n"));
    lab
}

#[test]
fn a_flawed_before_is_rejected_with_the_steps_named() {
    let lab = Lab::new();
    for (before, cause) in [
        (
            json!([[1, 2], [2, 3], [3, 1]]),
            r#"circle through step 2 ("Whisk eggs"), step 3 ("Fold flour into the eggs"), step 4"#,
        ),
        (json!([[1, 0]]), r#"step 2 ("Whisk eggs") before step 1 ("Heat the oven"), against the given order"#),
        (json!([[0, 5]]), "no step at the position 5"),
        (json!([[0, 1, 2]]), "must list pairs"),
    ] {
        lab.write_records("cake.jsonl", [json!({"steps": CAKE, "before": before})]);
        lab.fails("parse cake.jsonl", 1, cause);
    }
}

#[test]
fn a_table_gives_dependencies_by_its_step_numbers_or_its_rows() {
    let lab = Lab::new();
    let before_in = |table: &str| {
        lab.write("steps.csv", table);
        column(&json!(lab.ok("parse steps.csv").records()), "before")
    };
    let numbered = "procedure,step,text,Depends on\na,30,Bake,\"10, 20\"\na,10,Heat,\na,20,Mix,-\nb,1,Cut,\nb,2,Eat,\nc,1,Sit,none\nc,2,Read,\n";
    assert_eq!(before_in(numbered), json!([[[0, 2], [1, 2]], null, []]));
    assert_eq!(before_in("procedure;text;after\na;Heat;\na;Mix;\na;Bake;Steps 1 and 2\n"), json!([[[0, 2], [1, 2]]]));
    assert_eq!(before_in("procedure,text,after\na,Heat,\na,Bake,1.0\n"), json!([[[0, 1]]]));
    assert_eq!(before_in("procedure,text,after\na,Sand,smooth.jpg\na,Paint,red2.jpg\n"), json!([null]));
    for (cell, cause) in
        [("1.2", "line 3: rejected: the procedure \"a\": it depends on \"1.2\""), ("3", "against the given order")]
    {
        lab.write("steps.csv", format!("procedure,text,after\na,Heat,\na,Mix,{cell}\na,Bake,\n"));
        lab.fails("parse steps.csv", 1, cause);
    }
}

#[test]
fn it_passes_through_builds_and_exports_and_outlasts_a_dropped_step() {
    let lab = Lab::new();
    let records = [
        json!({"id": "cake", "steps": CAKE, "before": BEFORE}),
        json!({"id": "gap", "steps": ["Cut it up", "x", "Fry it all"], "before": [[0, 1], [1, 2]]}),
        json!({"id": "plain", "steps": ["Wake up", "Get up"]}),
        json!({"id": "tips", "steps": ["Sleep well", "Drink water"], "before": []}),
    ];
    lab.write_records("steps.jsonl", records);
    lab.ok("import steps.jsonl");
    let build = "build --require text --split 1:0:0 --set dataset.wikihvo.filters.min_words=2 --set dataset.wikihvo.on_missing=drop-step";
    lab.ok(build);
    for (format, read) in [("jsonl", "parse jsonl/procedures.jsonl"), ("parquet", "parse parquet/data")] {
        lab.ok(&format!("export --format {format} --out {format}"));
        let mut found = lab.ok(read).records();
        found.sort_by_key(|record| record["id"].to_string());
        assert_eq!(column(&json!(found), "before"), json!([BEFORE, [[0, 1]], null, []]), "{format}");
    }
    assert!(lab.read("hvo-data/datasets/wikihvo/links.jsonl").contains("\"before\":[[0,1]]"));
    let filtered = lab.json(&format!("{build} --set dataset.wikihvo.filters.reject_unordered=true"));
    assert_eq!(filtered["datasets"]["wikihvo"]["rejected"], json!({"unordered": 1}));
}

#[test]
fn score_counts_valid_orders_and_kept_pairs() {
    let lab = Lab::new();
    let line = |predicted: [&str; 3], before: Value| json!({"predicted": predicted, "truth": ["a", "b", "c"], "before": before});
    let by_ids = json!([["a", "c"], ["b", "c"]]);
    let lines = [
        line(["b", "a", "c"], by_ids),
        line(["a", "c", "b"], json!([[0, 1], [1, 2]])),
        line(["a", "b", "c"], Value::Null),
    ];
    lab.write_records("predicted.jsonl", lines);
    let found = lab.json("score predicted.jsonl")["constraints"].take();
    assert_eq!([&found["n"], &found["valid"]["value"], &found["kept"]["value"]], [2.0, 0.5, 0.8]);
    lab.write_records("predicted.jsonl", [line(["a", "b", "c"], json!([["c", "a"]]))]);
    lab.fails("score predicted.jsonl", 1, r#""c" before "a", against the given order"#);
}

#[test]
fn a_run_learns_dependencies_and_is_scored_on_them() {
    let lab = with_a_run();
    let graph = lab.ok("graph word-counts cake.txt --json").json();
    assert_eq!(graph["basis"], "learned");
    let found = &graph["procedures"][0];
    assert_eq!([&found["stages"], &found["unordered"]], [&json!([[0, 1], [2], [3], [4]]), &json!(false)]);
    assert_eq!(
        [column(&found["edges"], "from"), column(&found["edges"], "to")],
        [json!([0, 1, 2, 3]), json!([3, 2, 3, 4])]
    );
    assert!(
        found["edges"]
            .as_array()
            .unwrap()
            .iter()
            .all(|edge| (0.6..1.0).contains(&edge["probability"].as_f64().unwrap()))
    );

    let scores = lab.json("eval word-counts --graph --check --predictions predicted.jsonl");
    assert_eq!([&scores["graph"]["f1"]["value"], &scores["constraints"]["valid"]["value"]], [1.0, 1.0]);
    assert_eq!(scores["check"]["false_alarms"]["value"], 0.0);
    assert_eq!(lab.json("score predicted.jsonl")["constraints"], scores["constraints"]);

    // Of the 120 orders of five steps, three are valid.
    lab.ok("train random");
    let rows = lab.json("compare word-counts random")["rows"].take();
    let [learned, guessed] = [0, 1].map(|row| rows[row]["scores"]["constraints"]["valid"]["mean"].as_f64().unwrap());
    assert!(learned == 1.0 && (guessed - 0.025).abs() < 0.01, "{guessed}");
    lab.ok("compare word-counts random").says("Kept");
    lab.ok("report");
    let page = lab.read("hvo-data/report/index.html");
    assert!(page.contains(": predicted</figcaption><svg") && page.contains(": labelled</figcaption><svg"));
}

#[test]
fn check_lets_free_steps_be_swapped_and_names_two_that_are_bound() {
    let lab = with_a_run();
    let checked = |order: [usize; 5], flags: &str| {
        lab.write("mine.txt", order.map(|step| CAKE[step]).join("\n"));
        lab.ok(&format!("check word-counts mine.txt {flags}"))
    };
    // With no threshold to speak of, only the dependencies hold the alarm back.
    for valid in [[1, 0, 2, 3, 4], [1, 2, 0, 3, 4]] {
        checked(valid, "--strict --threshold 0").says("breaks no dependency");
    }
    let late_oven = [1, 2, 3, 4, 0];
    assert_eq!(checked(late_oven, "--json").json()["procedures"][0]["broken"][0], 4);
    checked(late_oven, "").says(r#"comes before "Heat the oven" (step 5)"#);
}

#[test]
fn a_run_that_has_met_unordered_lists_finds_no_order_in_noise() {
    let unordered = |mut record: Value| {
        record["before"] = json!([]);
        record
    };
    let taught = with_dataset(cakes(40).chain(noise_records(100..140).map(unordered)), "2:1:1");
    taught.ok("train word-counts");
    let run = taught.path("hvo-data/runs/word-counts");
    let lab = with_dataset(noise_records(0..30), "1:1:1");
    let graphed = lab.json(&format!("graph {} steps.jsonl --out graphed.jsonl", run.display()));
    assert!(graphed["procedures"].as_array().unwrap().iter().all(|one| one["unordered"] == true));
    lab.fails(&format!("eval {} --graph --input steps.jsonl", run.display()), 1, "needs records with `before`");

    // A model's graphs may filter a build, and are never its labels.
    assert_eq!(records_in(&lab.read("graphed.jsonl"))[0]["graphed_by"], "model");
    let fingerprint = lab.json("stats")["datasets"]["wikihvo"]["fingerprint"].take();
    lab.ok("remove steps");
    lab.ok("import graphed.jsonl");
    assert_eq!(lab.json("build --require text --split 1:1:1")["datasets"]["wikihvo"]["fingerprint"], fingerprint);
    let filtered =
        lab.run("build --require text --split 1:1:1 --allow-fewer --set dataset.wikihvo.filters.reject_unordered=true");
    filtered.says("unordered");
}

#[test]
fn each_drawing_keeps_text_as_text() {
    let lab = with_a_run();
    lab.write("cake.txt", CAKE.join("\n").replace("Serve it", r#"Serve it"]; <b>\N</b> & #1"#));
    for (file, step, edge) in [
        ("cake.mmd", r#"s4["5#58; Serve it#34;#93;#59; #60;b#62;#92;N#60;/b#62; #38; #35;1"]"#, "s0 -->|"),
        ("cake.dot", r#"s4 [label="5. Serve it\"]; <b>\\N</b> &amp; #1"];"#, "s0 -> s3 [label="),
        ("cake.svg", r"5. Serve it&quot;]; &lt;b&gt;\N&lt;/b&gt; &amp; #1</text>", "<path d="),
    ] {
        lab.ok(&format!("graph word-counts cake.txt --out {file}"));
        assert!(lab.read(file).contains(step) && lab.read(file).contains(edge), "{}", lab.read(file));
    }
    roxmltree::Document::parse(&lab.read("cake.svg")).unwrap();
    lab.fails("graph word-counts steps.jsonl --out all.svg", 2, "holds one procedure");
    lab.fails("graph word-counts cake.txt --out cake.txt", 2, ".jsonl, .mmd, .dot or .svg");
}
