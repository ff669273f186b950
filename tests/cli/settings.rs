//! The settings as a user meets them: shown, refused, and kept from an earlier release.

use serde_json::{Value, json};

use crate::support::{Lab, column, noise_records, repository};
use crate::train::with_dataset;

#[test]
fn what_is_shown_reads_back_as_a_pipeline_with_the_same_values() {
    let lab = Lab::new();
    let flags = "--pipeline base --pipeline released --pipeline vota-figure-5 --set baselines.beam=3";
    lab.write("shown.toml", lab.ok(&format!("settings {flags}")).stdout);
    assert_eq!(lab.json("settings --pipeline shown.toml"), lab.json(&format!("settings {flags}")));
    assert_eq!(
        lab.ok(&format!("settings berson.beam {flags}")).stdout,
        "# The width of the beam search.\nberson.beam = 3\n"
    );
    let unset = "# Ends training after this many updates.\n# vota.train.max_steps is not set\n";
    assert_eq!(lab.ok("settings vota.train.max_steps").stdout, unset);
    lab.fails("settings bersen", 2, "there is no setting bersen");
}

#[test]
fn a_setting_that_a_method_does_not_use_is_refused_and_the_flags_go_with_every_method() {
    let lab = with_dataset(noise_records(0..10), "8:1:1");
    lab.fails("train re-bart --set re-bart.grid=3", 2, "re-bart has no use for it");
    lab.fails("train word-counts --set word-counts.train.epochs=2", 2, "`hvo settings word-counts` lists");
    lab.ok("train word-counts --epochs 2 --max-steps 3 --set baselines.grid=3 --set baselines.train.batch=2");
}

#[test]
fn every_setting_is_described() {
    let lab = Lab::new();
    for recipe in repository().join("pipelines").read_dir().unwrap() {
        let recipe = recipe.unwrap().path();
        let shown = lab.ok(&format!("settings --pipeline {}", recipe.file_stem().unwrap().display())).stdout;
        for paragraph in shown.split("\n\n") {
            let description = paragraph.lines().next().unwrap();
            assert!(description.starts_with("# ") && description.ends_with('.'), "{paragraph}");
        }
        for key in ["models", "dataset.wikihvo.fetch", "pretrain.train.window", "run.NAME.init", "table.NAME.rows"] {
            assert!(
                shown.contains(&format!("\n# {key} is not set")) || shown.contains(&format!("\n{key} = ")),
                "{key}"
            );
        }
    }
}

#[test]
fn a_large_encoder_on_a_cpu_is_named_before_it_is_downloaded() {
    let lab = with_dataset(noise_records(0..10), "8:1:1");
    let encoder = lab.json("settings joint --pipeline base")["joint"]["inputs"]["text_encoder"].take();
    let ran = lab.run("train joint --pipeline base");
    // Only timed updates can tell how long training takes.
    assert!(!["minute", "hour", "paper's size"].iter().any(|word| ran.stderr.contains(word)), "{}", ran.stderr);
    ran.says(&format!("{} is slow to train on a CPU", encoder.as_str().unwrap()));
    assert!(!lab.run("train joint --pipeline cpu --run small").stderr.contains("is slow to train"));
}

/// With the "#" taken from each line that sets something.
#[test]
fn the_file_that_init_wrote_in_the_first_release_still_holds() {
    let lab = Lab::new();
    let written = std::fs::read_to_string(repository().join("tests/released/init-1.toml")).unwrap();
    lab.write("hvo-data/hvo.toml", &written);
    assert_eq!(lab.json("settings"), Lab::new().json("settings --pipeline cpu"));
    let uncommented = regex::Regex::new(r"(?m)^#(\S)").unwrap().replace_all(&written, "$1");
    lab.write("hvo-data/hvo.toml", &*uncommented);
    assert_eq!(lab.json("settings")["run"]["text-only"]["set"], json!({"vota": {"inputs": {"vision": false}}}));
    assert!(column(&lab.json("run --dry-run")["stages"], "stage").to_string().contains("train text-only"));
}

#[test]
fn a_baselines_run_of_format_1_scores_as_it_did_and_is_not_trained_again() {
    let lab = with_dataset(noise_records(0..20), "2:1:1");
    lab.write("one.toml", "run.berson = { model = 'berson' }");
    let run = "run tiny.toml one.toml --require text --set split.ratio=2:1:1";
    lab.ok(run);
    let scores = lab.json("eval berson");

    // That format gave every baseline the settings of all.
    let file = "hvo-data/runs/berson/model/model.json";
    let mut definition: Value = serde_json::from_str(&lab.read(file)).unwrap();
    let mut own = definition["method"]["berson"].take();
    for (key, value) in [("name", json!("berson")), ("grid", json!(2)), ("regions", json!("")), ("width", json!(16))] {
        own[key] = value;
    }
    own["inputs"]["vision"] = json!(true);
    own["inputs"]["vision_encoder"] = json!("tiny-resnet");
    definition["method"] = json!({"baseline": own});
    definition["format"] = json!(1);
    lab.write(file, definition.to_string());
    std::fs::remove_file(lab.path("hvo-data/runs/berson/model/checksums.json")).unwrap();

    assert_eq!(lab.json("eval berson"), scores);
    assert!(
        lab.json(run)["stages"].as_array().unwrap().contains(&json!({"stage": "train berson", "state": "up-to-date"}))
    );
}

#[test]
fn neither_a_floor_nor_a_run_of_its_own_size_gives_its_size_to_the_others() {
    let lab = with_dataset(noise_records(0..20), "2:1:1");
    let tiny = "vota.inputs = { text_encoder = 'tiny-bert', vision = false }\nvota.train.max_steps = 1\n";
    let runs = "run.floor = { model = 'word-counts' }\nrun.large = { model = 'vota', set = { size = 'base', vota.inputs.text_encoder = 'tiny-bert' } }\n";
    let line = "run runs.toml --require text --set split.ratio=2:1:1";
    lab.write("runs.toml", format!("{tiny}{runs}"));
    lab.ok(line);
    lab.write("runs.toml", format!("{tiny}{runs}run.plain = {{ model = 'vota' }}"));
    lab.ok(line).says("Taking the size cpu");
    let definition: Value = serde_json::from_str(&lab.read("hvo-data/runs/plain/model/model.json")).unwrap();
    assert_eq!(definition["method"]["vota"]["queue"], 64);
    assert!(!lab.ok(line).stdout.contains("done"));
}

#[test]
fn a_run_waits_for_its_own_start_and_not_for_one_whose_name_begins_alike() {
    let lab = with_dataset(noise_records(0..20), "2:1:1");
    let runs = "run.a = { model = 'vota' }\nrun.b = { model = 'vota', init = 'a' }\n";
    lab.write("runs.toml", runs);
    let line = "run tiny.toml runs.toml --require text --set split.ratio=2:1:1";
    lab.ok(line);
    lab.write("runs.toml", format!("{runs}run.a-too = {{ model = 'random' }}"));
    let stages = lab.json(&format!("{line} --dry-run"))["stages"].take();
    let due = stages.as_array().unwrap().iter().filter(|stage| stage["state"] == "due");
    assert_eq!(due.map(|stage| &stage["stage"]).collect::<Vec<_>>(), ["train a-too", "eval a-too", "report"]);
}

#[test]
fn a_wrong_value_s_message_names_the_values_that_are_allowed() {
    let lab = Lab::new();
    for value in ["[\"video\"]", "3", "true", "\"clips\""] {
        lab.write("hvo-data/hvo.toml", format!("dataset.wikihvo.require = {value}"));
        lab.fails(
            "settings",
            2,
            &format!("require is wrong: it is {value}, but must be one of `video`, `image`, `text`"),
        );
        lab.write("hvo-data/hvo.toml", format!("joint.train.schedule = {value}"));
        lab.fails("settings", 2, "but must be `linear` or `steps`");
    }
}
