//! One run in several processes, which speak through Gloo.

use std::fs;
use std::net::TcpListener;
use std::process::Child;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use crate::support::{Lab, Ran, noise_records, records_in, wait_until};
use crate::train::with_dataset;

fn train(run: &str, flags: &str) -> String {
    format!("train vota --pipeline tiny.toml --run {run} {flags}")
}

fn log_of(lab: &Lab, run: &str) -> String {
    fs::read_to_string(lab.path(&format!("hvo-data/runs/{run}/metrics.jsonl"))).unwrap_or_default()
}

#[track_caller]
pub fn assert_same_losses(lab: &Lab, run: &str, other_lab: &Lab, other: &str) {
    let [found, expected] = [log_of(lab, run), log_of(other_lab, other)].map(|log| records_in(&log));
    assert!(found.len() == expected.len() && !found.is_empty(), "{} and {} lines", found.len(), expected.len());
    for (found, expected) in found.iter().zip(&expected) {
        let [loss, expected_loss] = [found, expected].map(|line| line["loss"].as_f64().unwrap());
        assert!((loss - expected_loss).abs() < 2e-3 * expected_loss, "{found}\n{expected}");
    }
}

/// Returns once it has logged something new, with the ids of its followers.
fn under_way(lab: &Lab, run: &str, flags: &str) -> (Child, Vec<Pid>) {
    let before = log_of(lab, run).lines().count();
    let leader = lab.command(&train(run, flags)).spawn().unwrap();
    wait_until(|| log_of(lab, run).lines().count() > before + 1);
    let followers = fs::read_to_string(format!("/proc/{0}/task/{0}/children", leader.id())).unwrap();
    (leader, followers.split_whitespace().map(|id| Pid::from_raw(id.parse().unwrap()).unwrap()).collect())
}

/// The local addresses of a process's listening sockets, in the kernel's hexadecimal.
fn listening(process: Pid) -> Vec<String> {
    let open = fs::read_dir(format!("/proc/{process}/fd")).unwrap().flatten().flat_map(|one| fs::read_link(one.path()));
    let open: Vec<String> = open.map(|target| target.display().to_string()).collect();
    let table: String =
        ["tcp", "tcp6"].iter().flat_map(|name| fs::read_to_string(format!("/proc/net/{name}"))).collect();
    let rows = table.lines().map(|row| row.split_whitespace().collect::<Vec<_>>());
    let own = rows.filter(|row| row[3] == "0A" && open.contains(&format!("socket:[{}]", row[9])));
    own.map(|row| row[1].split(':').next().unwrap().to_owned()).collect()
}

#[test]
fn a_run_that_is_stopped_killed_and_continued_on_other_counts_of_devices_has_the_losses_of_one() {
    let lab = with_dataset(noise_records(0..100), "8:1:1");
    lab.ok(&train("alone", "--epochs 10"));

    let (leader, followers) = under_way(&lab, "shared", "--epochs 10 --devices 2");
    for process in [Pid::from_child(&leader), followers[0]] {
        let addresses = listening(process);
        assert!(!addresses.is_empty() && addresses.iter().all(|address| address == "0100007F"), "{addresses:?}");
    }
    kill_process(Pid::from_child(&leader), Signal::INT).unwrap();
    let stopped = Ran::of(leader).says("in 2 processes").says("which is saved");
    assert_eq!((stopped.stderr.matches("error:").count(), stopped.stderr.matches("Training on").count()), (1, 1));

    let (leader, followers) = under_way(&lab, "shared", "--epochs 10 --devices 3 --set checkpoint_seconds=0");
    kill_process(followers[1], Signal::KILL).unwrap();
    assert_eq!(Ran::of(leader).says("Continuing").says("process 2 of this run has ended (signal: 9").code, Some(1));

    // Its output ends only when the follower, which shares it, has ended too.
    let (leader, _) = under_way(&lab, "shared", "--epochs 10 --devices 2 --set checkpoint_seconds=0");
    kill_process(Pid::from_child(&leader), Signal::KILL).unwrap();
    Ran::of(leader).says("process 1 of 2: another process of this run has ended");

    lab.ok(&train("shared", "--epochs 10")).says("Continuing");
    assert_same_losses(&lab, "shared", &lab, "alone");
}

#[test]
fn a_process_that_hangs_stops_the_run_and_is_ended() {
    let lab = with_dataset(noise_records(0..100), "8:1:1");
    // The timeout applies only once both processes have started, so it need not cover loading libtorch.
    let (leader, followers) = under_way(&lab, "hung", "--epochs 100000 --devices 2 --set hang_seconds=4");
    kill_process(followers[0], Signal::STOP).unwrap();
    assert_eq!(Ran::of(leader).says("has not answered within hang_seconds").code, Some(1));
    assert!(rustix::process::test_kill_process(followers[0]).is_err());
    lab.ok("verify");
}

#[test]
fn under_a_launchers_variables_the_processes_share_each_fold_and_must_have_one_command_line() {
    let lab = with_dataset(noise_records(0..40), "8:1:1");
    let launch = |lines: [&str; 2]| {
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port().to_string();
        let start = |rank: usize| {
            let variables = [
                ("WORLD_SIZE", "2"),
                ("RANK", &rank.to_string()),
                ("MASTER_ADDR", "localhost"),
                ("MASTER_PORT", &port),
            ];
            lab.command(lines[rank]).envs(variables).spawn().unwrap()
        };
        [start(0), start(1)].map(Ran::of)
    };
    let line = train("shared", "--epochs 2 --folds 2 --json");
    let [leader, follower] = launch([&line, &line]).map(Ran::ok);
    assert_eq!((leader.stderr.matches("in 2 processes").count(), &*follower.stdout, &*follower.stderr), (2, "", ""));
    let alone: Value = lab.json(&train("alone", "--epochs 2 --folds 2"));
    assert_eq!(leader.json()["all"]["n"], alone["all"]["n"]);
    assert_same_losses(&lab, "shared-fold-2", &lab, "alone-fold-2");

    let [leader, follower] = launch([&train("a", "--set hang_seconds=1"), &train("b", "")]);
    assert_eq!((leader.code, follower.says("pass --devices 1").code), (Some(1), Some(1)));
}

#[test]
#[cfg(feature = "video")]
fn features_are_shared_out_and_a_pipeline_gives_all_its_runs_the_devices() {
    let labs = [(); 2].map(|()| crate::recipes::with_clips());
    for (lab, flags) in labs.iter().zip(["--devices 2", ""]) {
        lab.write("plan.toml", "[run]\nvota = { model = 'vota' }\ncounts = { model = 'word-counts' }");
        lab.ok(&format!("run tiny.toml mine.toml plan.toml {flags}"));
    }
    let [shared, alone] = labs.each_ref().map(|lab| lab.files("hvo-data/cache/features"));
    assert!(shared == alone && !alone.is_empty());
    assert_same_losses(&labs[0], "vota", &labs[1], "vota");
    let retrieval = |lab: &Lab| records_in(&log_of(lab, "vota")).pop().unwrap()["validation"]["retrieval"]["n"].take();
    assert_eq!(retrieval(&labs[0]), retrieval(&labs[1]));
}
