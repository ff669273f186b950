//! Comparison tables, including rows from the predictions of other programs.

use serde_json::{Value, json};

use crate::support::{Lab, column, noise_records, records_in};
use crate::train::with_dataset;

/// Noise, in which each step starts with a word for its place. Every fifth step lies about it.
pub fn hinted_records(ids: std::ops::Range<usize>) -> impl Iterator<Item = Value> {
    noise_records(ids).enumerate().map(|(number, mut record)| {
        for (at, step) in record["steps"].as_array_mut().unwrap().iter_mut().enumerate() {
            let hint = ["first", "then", "next", "later", "last"][if (number + at) % 5 == 0 { 2 } else { at }];
            step["headline"] = json!(format!("{hint} {}", step["headline"].as_str().unwrap()));
        }
        record
    })
}

fn with_floors() -> Lab {
    let lab = with_dataset(hinted_records(0..200), "5:1:4");
    for flags in ["word-counts", "random", "random --run random-2 --seed 2", "random --run random-3 --seed 3"] {
        lab.ok(&format!("train {flags}"));
    }
    lab
}

#[test]
fn the_random_floor_refuses_to_check_an_order_where_word_counts_can() {
    let lab = with_floors();
    lab.write("steps.txt", "Mix\nBake\nServe\n");
    for line in ["check random steps.txt", "eval random --check"] {
        lab.fails(line, 1, "cannot check an order");
        lab.ok(&line.replace("random", "word-counts"));
    }
}

#[test]
fn a_table_has_evals_figures_merges_seeds_and_tests_against_the_best() {
    let lab = with_floors();
    let table = lab.json("compare random word-counts random-2 random-3");
    assert_eq!(
        (column(&table["rows"], "seeds"), &table["best"], &table["n"]),
        (json!([3, 1]), &json!("word-counts"), &json!(80))
    );
    let lots = &table["rows"][0];
    let scores = lab.json("eval word-counts");
    let counts = &table["rows"][1];
    for (subset, measure) in [("all", "acc"), ("all", "tau"), ("short", "pmr"), ("long", "lcs")] {
        let mean = &scores[subset][measure];
        let interval = &scores[subset]["intervals"][measure];
        assert_eq!(counts["scores"][subset][measure], json!({"mean": mean, "spread": null, "interval": interval}));
    }
    let taus =
        ["random", "random-2", "random-3"].map(|run| lab.json(&format!("eval {run}"))["all"]["tau"].as_f64().unwrap());
    let mean = taus.iter().sum::<f64>() / 3.0;
    let best = scores["all"]["tau"].as_f64().unwrap();
    let is_near = |found: &Value, expected: f64| (found.as_f64().unwrap() - expected).abs() < 1e-9;
    assert!(
        is_near(&lots["scores"]["all"]["tau"]["mean"], mean)
            && is_near(&lots["against_best"]["difference"], mean - best)
    );
    assert!(best > 0.6 && lots["against_best"]["p"] == 1e-4 && counts["against_best"].is_null());

    let text = lab.ok("compare random word-counts random-2 --acc both --columns lengths --published vota-table-2");
    text.says("Pooled Acc")
        .says("On the test split: 80 procedures")
        .says("VOTA (published)")
        .says("on another test set")
        .says("62.68");
    lab.fails("compare random random", 1, "have the same settings, data and seed");
    lab.fails("compare random word-counts --by accuracy", 1, "no row judges pairs");
    lab.fails("compare random --published pairwise-table-2", 2, "use --columns pairs");
    lab.fails("compare random --published table-9", 2, "vota-table-2");
    lab.fails("compare --table none", 2, "there is no [table.none]");
}

#[test]
fn rows_of_different_test_sets_are_refused_or_cut_to_what_they_share() {
    let lab = with_floors();
    lab.ok("build --require text --split 5:1:4 --set dataset.pairwise.filters.min_steps=3");
    lab.ok("train word-counts --run longer --dataset pairwise");
    lab.fails("compare word-counts longer", 1, "not of the same procedures");
    let shared = lab.json("compare word-counts longer --intersection");
    let own = lab.json("eval longer")["all"]["n"].take();
    assert_eq!((&shared["n"], &shared["left_out"]), (&own, &json!(80 - own.as_u64().unwrap())));
    lab.ok("compare word-counts longer --dataset wikihvo")
        .says("80 procedures")
        .says("longer was trained on another dataset");

    // A run that is given by its path is scored on its own workspace's dataset.
    let other = with_dataset(hinted_records(0..50), "5:1:4");
    let run = lab.path("hvo-data/runs/word-counts");
    assert_eq!(other.json(&format!("compare '{}'", run.display()))["n"], 80);
}

/// Each test procedure's answer, by looking its steps up in the source.
fn true_answers(lab: &Lab) -> Vec<Value> {
    let source = records_in(&lab.read("steps.jsonl"));
    let place = |shown: &Value| {
        let position =
            |record: &Value| record["steps"].as_array()?.iter().position(|step| step["headline"] == shown["headline"]);
        source.iter().find_map(position).unwrap()
    };
    let answer = |line: Value| {
        let steps = line["steps"].as_array().unwrap();
        let mut order: Vec<usize> = (0..steps.len()).collect();
        order.sort_by_key(|&at| place(&steps[at]));
        json!({"id": line["id"], "fingerprint": line["fingerprint"], "order": order})
    };
    records_in(&lab.read("benchmark/test.jsonl")).into_iter().map(answer).collect()
}

#[test]
fn a_benchmark_hides_the_test_orders_and_its_answers_make_a_row() {
    let reversible = |mut record: Value| {
        record["alternatives"] = json!([(0..record["steps"].as_array().unwrap().len()).rev().collect::<Vec<_>>()]);
        record
    };
    let lab = with_dataset(hinted_records(0..300).map(reversible), "1:1:4");
    lab.ok("export --format benchmark --out benchmark");
    let [train, test] = ["train", "test"].map(|split| records_in(&lab.read(&format!("benchmark/{split}.jsonl"))));
    assert!(
        train.len() == 50 && train.iter().all(|line| line["order"].is_array() && line["alternatives"][0].is_array())
    );
    assert!(test.iter().all(|line| line.as_object().unwrap().len() == 3 && line["id"].as_str().unwrap().len() > 20));

    let truth = true_answers(&lab);
    let changed = |change: fn(&mut Vec<Value>)| {
        truth.iter().cloned().map(move |mut line| {
            change(line["order"].as_array_mut().unwrap());
            line
        })
    };
    lab.write_records("truth.jsonl", truth.clone());
    lab.write_records(
        "reversed.jsonl",
        changed(|order| *order = order.iter().rev().map(|at| json!(at.as_f64())).collect()),
    );
    lab.write_records("shown.jsonl", changed(|order| order.sort_by_key(Value::as_u64)));
    let rows = lab
        .json("compare --predictions a=truth.jsonl --predictions b=reversed.jsonl --predictions c=shown.jsonl")["rows"]
        .take();
    let long_pmr = |row: usize| rows[row]["scores"]["long"]["pmr"]["mean"].as_f64().unwrap();
    assert!(long_pmr(0) == 1.0 && long_pmr(1) == 1.0 && long_pmr(2) < 0.15, "{rows}");

    let refuses = |change: fn(&mut Vec<Value>), cause| {
        let mut lines = truth.clone();
        change(&mut lines);
        lab.write_records("wrong.jsonl", lines);
        lab.fails("compare --predictions mine=wrong.jsonl", 1, cause);
    };
    refuses(|lines| lines.truncate(198), "lacks 2 of the 200 procedures");
    refuses(|lines| lines.push(lines[0].clone()), "line 201: it answers");
    refuses(|lines| lines[4]["order"] = json!([1, 2]), "line 5: the order must hold each position once");
    refuses(|lines| lines[4]["order"] = json!([0]), "line 5: the order has 1 step");
    refuses(|lines| lines[4]["id"] = json!("p7"), "line 5: the benchmark has no procedure");
    refuses(|lines| lines[4]["fingerprint"] = json!("0123456789abcdef"), "line 5: the fingerprint must be all 64");
    refuses(|lines| lines.clear(), "has no answer");
    lab.ok("build --require text --split 1:1:3");
    refuses(|_| (), "its answers are for the fingerprint");
}

#[test]
fn a_label_stays_text_in_every_format() {
    let lab = with_floors();
    lab.ok("export --format benchmark --out benchmark");
    lab.write_records("truth.jsonl", true_answers(&lab));
    let render = |format: &str| {
        let line = format!("compare random --predictions '@a|b_<i>\\input{{x}}%&,\"=truth.jsonl' --format {format}");
        lab.ok(&format!("{line} --published vota-table-3")).stdout
    };
    assert!(render("markdown").contains(r#"| @a\|b\_\<i\>\\input{x}%\&," | "#));
    assert!(render("latex").contains(r#"@a$|$b\_$<$i$>$\textbackslash{}input\{x\}\%\&," & "#));

    let text = render("csv");
    let mut reader = csv::Reader::from_reader(text.as_bytes());
    let rows: Vec<std::collections::HashMap<String, String>> = reader.deserialize().map(Result::unwrap).collect();
    let fields = |row: usize| ["model", "source", "all_pmr", "all_pooled_acc"].map(|key| &*rows[row][key]);
    assert_eq!(fields(1), ["'@a|b_<i>\\input{x}%&,\"", "measured", "1", "1"]);
    assert_eq!(fields(2), ["BERSON", "published in Yang and Li, Table 3", "0.52", ""]);
}

#[test]
fn an_ensemble_gives_the_same_answers_in_eval_and_in_a_table_which_shows_who_read_the_title() {
    let titled = |mut record: Value| {
        record["title"] = record["id"].clone();
        record
    };
    let lab = with_dataset(noise_records(0..120).map(titled), "1:1:2");
    lab.ok("train joint --pipeline tiny.toml");
    let loss = |flags: &str| lab.json(&format!("train b-tsort --pipeline tiny.toml {flags}"))["loss"].take();
    assert_ne!(loss(""), loss("--run titled --set b-tsort.inputs.title=true"));
    let rows = lab.json("compare joint b-tsort titled")["rows"].take();
    assert_eq!(column(&rows, "reads_title"), json!([true, false, true]));
    lab.ok("compare joint b-tsort").says("joint (with title)");
    lab.fails("train word-counts --set word-counts.inputs.title=true", 2, "has no use for it");

    let tau = |flags: &str| lab.json(&format!("eval joint {flags}"))["all"]["tau"].take();
    let together = tau("--with b-tsort --combine average");
    assert_ne!(together, tau(""));
    lab.write(
        "t.toml",
        "table.t.on = 'test'\ntable.t.rows = [{ run = 'joint', with = ['b-tsort'], combine = 'average' }]",
    );
    assert_eq!(lab.json("compare --pipeline t.toml --table t")["rows"][0]["scores"]["all"]["tau"]["mean"], together);
}
