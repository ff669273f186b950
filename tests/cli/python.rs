//! Checks against Python's libraries, in tests/reference. They install those on first use, so a plain `cargo test`
//! leaves them out, and `make test` runs them.

use std::process::Command;

use crate::build::crawled;
use crate::support::{Lab, noise_records, repository};
use crate::train::with_dataset;

/// Runs a script of tests/reference in the lab, with the packages of scripts/requirements/`set`.txt.
fn python(lab: &Lab, set: &str, script: &str, arguments: &[&str]) {
    let mut command = Command::new(repository().join("scripts/python-tools"));
    command.args([set, "python"]).arg(repository().join("tests/reference").join(script)).args(arguments);
    let output = command.current_dir(lab.path("")).env("HF_HUB_OFFLINE", "1").output().unwrap();
    print!("{}", String::from_utf8_lossy(&output.stdout));
    assert!(output.status.success(), "{script} {arguments:?}: {}", String::from_utf8_lossy(&output.stderr));
}

#[test]
#[ignore = "needs Python's packages"]
fn webdataset_and_datasets_read_the_shards_whole() {
    let lab = crawled();
    lab.ok("build");
    for dataset in ["wikihvo", "pairwise"] {
        python(&lab, "loaders", "loaders.py", &[&format!("hvo-data/datasets/{dataset}")]);
    }
}

#[test]
#[ignore = "needs Python's packages"]
fn tensorboard_reads_a_runs_events() {
    let lab = with_dataset(noise_records(0..100), "8:1:1");
    lab.ok("train vota --pipeline tiny.toml --epochs 7");
    python(&lab, "loaders", "events.py", &["hvo-data/runs/vota"]);
}
