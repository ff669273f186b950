#![cfg(feature = "train")]

use std::path::Path;

use hvo_core::settings::{Size, StepText};

use super::built_in::recipe_names;
use super::*;

fn with(assignments: &[&str]) -> Result<Settings> {
    let mut layers = Layers::default();
    assignments.iter().try_for_each(|assignment| layers.add_assignment(assignment))?;
    layers.resolve()
}

fn under(pipelines: &[&str]) -> Settings {
    let mut layers = Layers::default();
    for name in pipelines {
        layers.add_pipeline(Path::new(name)).unwrap();
    }
    layers.resolve().unwrap()
}

#[test]
fn a_size_replaces_an_earlier_size_and_leaves_the_data_and_the_recipe_alone() {
    let mut layers = Layers::default();
    layers.add_assignment("media.frames=4").unwrap();
    layers.add_pipeline(Path::new("released")).unwrap();
    for (name, batch) in [("cpu", 8), ("base", 4), ("cpu", 8), ("paper", 4)] {
        layers.add_pipeline(Path::new(name)).unwrap();
        let settings = layers.resolve().unwrap();
        assert_eq!(settings.methods["vota"].train().batch.get(), batch);
        assert_eq!(settings.methods["vota"].table()["pointer_terms"], true.into());
        assert_eq!(settings.media.frames, 4);
    }
}

#[test]
fn a_recipes_settings_for_one_size_count_under_that_size_alone_in_either_order() {
    for (pipelines, epochs) in [
        (&["vota-table-3"][..], 5),
        (&["vota-table-3", "cpu"], 3),
        (&["cpu", "vota-table-3"], 3),
        (&["vota-table-3", "base"], 10),
        (&["cpu", "vota-table-3", "paper"], 5),
    ] {
        assert_eq!(under(pipelines).methods["vota"].train().epochs.get(), epochs, "{pipelines:?}");
    }
}

#[test]
fn a_size_leaves_nothing_of_another_and_every_recipe_goes_with_it() {
    assert!(recipe_names().count() > 5);
    for size in Size::ALL.map(Size::name) {
        for recipe in recipe_names() {
            let alone = under(&[size, recipe]);
            let after_others = under(&["cpu", "base", recipe, size]);
            assert!(format!("{alone:?}") == format!("{after_others:?}"), "{size} {recipe}");
        }
    }
}

#[test]
fn the_default_size_lies_under_every_layer_and_yields_to_a_named_one() {
    let mut layers = Layers::default();
    layers.default_size = Size::Cpu;
    layers.add_assignment("vota.train.batch=5").unwrap();
    layers.add_pipeline(Path::new("vota-table-3")).unwrap();
    let vota = &layers.resolve().unwrap().methods["vota"];
    assert_eq!([vota.train().batch.get(), vota.train().epochs.get()], [5, 3]);
    assert_eq!(vota.table()["queue"], 64.into());
    assert!(layers.chosen()["vota"].get("queue").is_none());
    layers.add_pipeline(Path::new("paper")).unwrap();
    assert_eq!(layers.resolve().unwrap().methods["vota"].table()["queue"], 65_536.into());
}

#[test]
fn what_is_said_of_all_baselines_reaches_those_that_have_the_key_and_yields_to_what_is_said_of_one() {
    let mut layers = Layers::default();
    layers.add("svo.beam = 2\nbaselines.beam = 9".parse().unwrap()).unwrap();
    let methods = layers.resolve().unwrap().methods;
    assert_eq!(["svo", "re-bart", "berson", "vota"].map(|name| methods[name].beam()), [2, 9, 9, 16]);
    assert!(!methods["b-tsort"].table().contains_key("beam"));
}

#[test]
fn the_cpu_size_asks_for_no_gpu_and_no_size_overrules_the_user() {
    let gpus = |assignments: &[&str]| with(assignments).unwrap().slurm.gpus;
    assert_eq!(gpus(&["size=cpu"]), 0);
    assert_eq!(gpus(&["size=cpu", "size=base"]), 1);
    assert_eq!(gpus(&["slurm.gpus=0", "size=base"]), 0);
}

#[test]
fn values_need_no_quotes() {
    let assignments = [
        "split.ratio=10:10:10",
        "crawl.delay=1",
        "crawl.contact=555",
        "step_text=headline",
        "baselines.inputs.text_encoder=7",
    ];
    let settings = with(&assignments).unwrap();
    assert_eq!(settings.split.ratio.to_string(), "1:1:1");
    assert_eq!(settings.crawl.delay, 1.0);
    assert_eq!(settings.crawl.contact, "555");
    assert_eq!(settings.methods["vota"].inputs().step_text, StepText::Headline);
    assert_eq!(settings.methods["svo"].inputs().text_encoder.as_deref(), Some("7"));
}

#[test]
fn a_wrong_setting_is_named_with_its_remedy() {
    for (assignment, message) in [
        ("media.frame=8", "there is no setting media.frame; the nearest is media.frames"),
        ("crawel.delay=1", "there is no setting crawel.delay; the nearest is crawl.delay"),
        ("vota.epochs=1", "there is no setting vota.epochs; the nearest is vota.train.epochs"),
        ("dataset.wikihvo.filters.min_step=3", "the nearest is dataset.wikihvo.filters.min_steps"),
        ("dataset.wikihow.require=text", "there is no dataset wikihow: the usual ones are wikihvo and pairwise"),
        ("vota.train.batch=0", "the setting vota.train.batch is wrong"),
        ("vota.lambda=nan", "in [vota]: lambda is NaN, but must be from 0 to 1"),
        ("berson.beem=2", "there is no setting berson.beem; the nearest is berson.beam"),
        ("baselines.beem=2", "there is no setting baselines.beem; the nearest is baselines.beam"),
        ("re-bart.train.window=1", "in [re-bart]: train.window is 1"),
        ("svo=2", "svo must be a table of settings"),
        ("re-bart.grid=3", "there is no setting re-bart.grid: re-bart has no use for it"),
        ("b-tsort.beam=3", "b-tsort has no use for it"),
        ("berson.inputs.vision_encoder=any", "berson has no use for it"),
        ("word-counts.train.epochs=2", "word-counts has no use for it"),
        ("baselines.lambda=1", "there is no setting baselines.lambda"),
        ("frames", "--set takes KEY=VALUE"),
    ] {
        let error = format!("{:#}", with(&[assignment]).unwrap_err());
        assert!(error.contains(message), "{assignment}: {error}");
    }
}
