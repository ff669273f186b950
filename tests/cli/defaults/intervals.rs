//! An interval is no wider than its data need, and agrees with its test.

use super::*;
use crate::support::records_in;
use crate::train::with_dataset;

fn ends(interval: &Value) -> [f64; 2] {
    serde_json::from_value(interval.clone()).unwrap()
}

/// Swaps neighbours in the order of five steps at random, so many times.
fn disturbed(swaps: usize, rng: &mut Rng) -> [usize; 5] {
    let mut order = [0, 1, 2, 3, 4];
    for _ in 0..swaps {
        let at = rng.below(4);
        order.swap(at, at + 1);
    }
    order
}

#[test]
fn scores_and_differences_have_the_textbook_width() {
    let lab = Lab::new();
    let write = |file: &str, swaps_at: fn(usize) -> usize| {
        let line = |at: usize| {
            let mut predicted = [0, 1, 2, 3, 4];
            predicted[..=swaps_at(at)].rotate_left(1);
            json!({"predicted": predicted, "truth": [0, 1, 2, 3, 4]})
        };
        lab.write_records(file, (0..130).map(line));
    };
    // A swap costs 0.2 of tau, so both the scores and their differences have a standard deviation of 0.1.
    write("a.jsonl", |at| at % 2);
    write("b.jsonl", |_| 1);
    let textbook = 2.0 * 1.98 * 0.1 / 129f64.sqrt();
    let scores = lab.json("score a.jsonl --against b.jsonl");
    for subset in ["all", "difference"] {
        let [low, high] = ends(&scores[subset]["intervals"]["tau"]);
        assert!(((high - low) / textbook - 1.0).abs() < 0.07, "{subset}: {low} to {high}");
    }
    assert_eq!(ends(&lab.json("score a.jsonl --against a.jsonl")["difference"]["intervals"]["tau"]), [0.0; 2]);
}

#[test]
fn a_table_corrects_for_picking_its_best_row_and_its_intervals_agree_with_p() {
    let record = |id: u64| {
        let mut rng = Rng::new(id);
        let steps = ["add", "boil", "chop", "drain", "eat"].map(|verb| format!("{verb} w{}", rng.next_u64()));
        json!({"id": id, "steps": steps})
    };
    let lab = with_dataset((0..80).map(record), "1:1:6");
    lab.ok("export --format benchmark --out benchmark");
    let questions = records_in(&lab.read("benchmark/test.jsonl"));
    let mut rng = Rng::new(1);
    let mut significant_rows = |swaps_of_row: fn(usize) -> usize| {
        let mut command = String::from("compare");
        for row in 0..11 {
            let answer = |question: &Value| {
                let mut truth = [0, 1, 2, 3, 4];
                truth.sort_by_key(|&shown| question["steps"][shown].to_string());
                let order = disturbed(swaps_of_row(row), &mut rng).map(|step| truth[step]);
                json!({"id": question["id"], "fingerprint": question["fingerprint"], "order": order})
            };
            lab.write_records(&format!("{row}.jsonl"), questions.iter().map(answer));
            command += &format!(" --predictions row{row}={row}.jsonl");
        }
        let table = lab.json(&command);
        let tests = table["rows"].as_array().unwrap().iter().map(|row| &row["against_best"]);
        let tests: Vec<&Value> = tests.filter(|test| !test.is_null()).collect();
        let rejects = |test: &Value| test["p"].as_f64().unwrap() < 0.05;
        let excludes_zero = |test: &Value| ends(&test["interval"])[1] < 0.0;
        assert!(tests.iter().all(|test| rejects(test) == excludes_zero(test)), "{tests:?}");
        tests.into_iter().filter(|test| rejects(test)).count()
    };
    let worse = significant_rows(|row| 2 + row * row / 8);
    assert!((3..10).contains(&worse), "{worse} rows of graded skill");
    let false_leads = (0..5).filter(|_| significant_rows(|_| 6) > 0).count();
    assert!(false_leads <= 1, "{false_leads} of 5 tables of equal rows");
}
