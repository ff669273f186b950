//! `hvo run --executor slurm`: with stand-ins for Slurm's commands, and under `make check-cluster` with Slurm itself.

use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::recipes::with_clips;
use crate::support::{Lab, Ran, column, wait_until};

const RUN: &str = "run tiny.toml mine.toml plan.toml";

fn with_plan(epochs: usize) -> Lab {
    let lab = with_clips();
    let plan = format!(
        r#"
        slurm = {{ gpus = 0, cpus = 1, tasks = 3, memory = "", setup = ['echo $$ > "$SLURM_JOB_NAME.pid"'] }}
        table.mine.rows = [{{ run = "vota" }}, {{ run = "uniter" }}, {{ run = "counts" }}]
        [run]
        pretrain = {{ model = "pretrain", corpus = "procedures.jsonl" }}
        vota = {{ model = "vota", init = "pretrain", set = {{ vota.train.epochs = {epochs} }} }}
        uniter = {{ model = "uniter" }}
        counts = {{ model = "word-counts" }}
        "#
    );
    lab.write("plan.toml", plan);
    lab
}

/// Slurm's commands come from the lab's bin/ if it has them, and else from the machine.
fn with_slurm(lab: &Lab, mut command: Command) -> Command {
    let path = format!("{}:{}", lab.path("bin").display(), std::env::var("PATH").unwrap());
    command.env("PATH", path).envs(std::env::var_os("SLURM_CONF").map(|file| ("SLURM_CONF", file)));
    command
}

fn hvo(lab: &Lab, line: &str) -> Ran {
    Ran::of(with_slurm(lab, lab.command(line)).spawn().unwrap())
}

fn submit(lab: &Lab, flags: &str) -> Value {
    hvo(lab, &format!("{RUN} --executor slurm --json {flags}")).ok().json()
}

fn status_of(lab: &Lab, job: &str) -> Value {
    let jobs = hvo(lab, "status --json").ok().json()["jobs"].take();
    jobs.as_array().unwrap().iter().find(|status| status["job"] == job).unwrap().clone()
}

/// Each notes its arguments in calls.txt. sbatch numbers its jobs from 1, and squeue prints queue.txt.
fn pretend_slurm(lab: &Lab) {
    let answers = [
        (
            "sbatch",
            r#"[ "$(grep -c sbatch calls.txt)" != "$(cat refused.txt)" ] && echo "$(grep -c sbatch calls.txt);here""#,
        ),
        ("squeue", "cat queue.txt"),
        ("scancel", ""),
        ("scontrol", ""),
    ];
    for (name, answer) in answers {
        let file = format!("bin/{name}");
        lab.write(&file, format!("#!/bin/sh\ncd \"${{0%/*}}/..\"\necho {name} \"$@\" >> calls.txt\n{answer}\n"));
        std::fs::set_permissions(lab.path(&file), PermissionsExt::from_mode(0o755)).unwrap();
    }
    ["calls.txt", "queue.txt", "refused.txt"].iter().for_each(|file| lab.write(file, ""));
}

/// Starts a job's script as Slurm would.
fn start(lab: &Lab, job: &str, task: usize) -> Command {
    let mut script = with_slurm(lab, Command::new("bash"));
    script.arg(format!("{job}.sh")).current_dir(lab.path("hvo-data/jobs")).stderr(std::process::Stdio::piped());
    script.envs([("SLURM_JOB_NAME", job), ("SLURM_JOB_ID", "77")]);
    if ["frames", "features"].contains(&job) {
        script.env("SLURM_ARRAY_TASK_ID", task.to_string());
    }
    script
}

/// The shell of a running job, and the hvo below it.
fn processes_of(lab: &Lab, job: &str) -> [Pid; 2] {
    let shell = lab.read(&format!("hvo-data/jobs/{job}.pid"));
    let child = std::fs::read_to_string(format!("/proc/{0}/task/{0}/children", shell.trim())).unwrap();
    [shell, child].map(|id| Pid::from_raw(id.trim().parse().unwrap()).unwrap())
}

fn wait_for_another_epoch(lab: &Lab) {
    let epochs = || {
        std::fs::read_to_string(lab.path("hvo-data/runs/vota/metrics.jsonl"))
            .unwrap_or_default()
            .matches("\"epoch\"")
            .count()
    };
    let before = epochs();
    wait_until(|| epochs() > before + 4);
}

fn assert_same_as_a_local_run(lab: &Lab, epochs: usize) {
    let local = with_plan(epochs);
    local.ok(RUN);
    for folder in
        ["datasets/wikihvo", "datasets/pairwise", "runs/vota/model", "runs/uniter/model", "cache/features", "tables"]
    {
        let [here, there] = [lab, &local].map(|lab| lab.files(&format!("hvo-data/{folder}")));
        assert!(here == there && !here.is_empty(), "{folder}");
    }
    let stages = submit(lab, "")["stages"].take();
    let done: Vec<_> = stages.as_array().unwrap().iter().filter(|stage| stage["state"] != "up-to-date").collect();
    assert_eq!(done, [&json!({"stage": "report", "state": "done"})]);
}

#[test]
fn jobs_need_neither_the_store_nor_the_pipeline_and_give_what_a_local_run_does() {
    let lab = with_plan(2);
    pretend_slurm(&lab);
    let jobs = submit(&lab, "")["jobs"].take();
    let names =
        ["frames", "features", "shards", "train-counts", "train-pretrain", "train-uniter", "train-vota", "tables"];
    assert_eq!(column(&jobs, "job"), json!(names));
    for (job, after) in [("features", "1"), ("shards", "1"), ("train-vota", "2:3:5"), ("tables", "3:4:5:6:7")] {
        assert!(
            lab.read("calls.txt").contains(&format!("afterok:{after} --kill-on-invalid-dep=yes {job}.sh")),
            "{job}"
        );
    }

    let hide = |from: &str, to: &str| {
        for file in ["hvo-data/store.sqlite", "plan.toml"] {
            std::fs::rename(lab.path(&format!("{file}{from}")), lab.path(&format!("{file}{to}"))).unwrap();
        }
    };
    hide("", ".away");
    let mut cached = Vec::new();
    for job in jobs.as_array().unwrap() {
        for task in 0..job["tasks"].as_u64().unwrap() {
            Ran::of(start(&lab, job["job"].as_str().unwrap(), task as usize).spawn().unwrap()).ok();
        }
        cached.push(["media", "features"].map(|kind| lab.files(&format!("hvo-data/cache/{kind}")).len()));
    }
    hide(".away", "");
    assert!(cached[0][0] == cached[7][0] && cached[1][1] == cached[7][1], "the arrays left work undone: {cached:?}");
    assert_eq!(status_of(&lab, "frames")["done"], 3);
    assert_same_as_a_local_run(&lab, 2);
}

#[test]
fn a_script_requeues_a_job_that_is_killed_or_late_and_no_other() {
    let lab = with_plan(100_000);
    pretend_slurm(&lab);
    submit(&lab, "--set slurm.requeues=5");
    for job in ["shards", "train-pretrain"] {
        Ran::of(start(&lab, job, 0).spawn().unwrap()).ok();
    }
    let is_requeued = |restarts: &str, signals: &[(usize, Signal)]| {
        lab.write("calls.txt", "");
        let script = start(&lab, "train-vota", 0).env("SLURM_RESTART_COUNT", restarts).spawn().unwrap();
        wait_for_another_epoch(&lab);
        let processes = processes_of(&lab, "train-vota");
        signals.iter().for_each(|&(process, signal)| kill_process(processes[process], signal).unwrap());
        assert_ne!(Ran::of(script).code, Some(0));
        lab.read("calls.txt") == "scontrol requeue 77\n"
    };
    assert!(is_requeued("0", &[(1, Signal::KILL)]));
    assert!(is_requeued("1", &[(0, Signal::USR1)]));
    assert!(!is_requeued("2", &[(0, Signal::TERM), (1, Signal::TERM)]));
    assert!(!is_requeued("5", &[(1, Signal::KILL)]));

    let counts = |keys: [&str; 2]| keys.map(|key| status_of(&lab, "train-vota")[key].take());
    assert_eq!(counts(["stopped", "requeues"]), [1, 3]);
    lab.write("queue.txt", "7 N/A PENDING\n1 2 RUNNING\n");
    assert_eq!(
        (counts(["stopped", "waiting"]), &status_of(&lab, "frames")["running"]),
        ([json!(0), json!(1)], &json!(1))
    );
    for executor in ["slurm", "local"] {
        assert_eq!(hvo(&lab, &format!("{RUN} --executor {executor}")).says("`scancel 1 7` ends them").code, Some(1));
    }

    std::fs::remove_dir_all(lab.path("hvo-data/datasets")).unwrap();
    std::fs::remove_file(lab.path("hvo-data/store.sqlite")).unwrap();
    assert_eq!(Ran::of(start(&lab, "train-uniter", 0).spawn().unwrap()).code, Some(1));
    hvo(&lab, "status").ok().says("train-uniter: there is no dataset pairwise");
}

#[test]
fn a_dry_run_prints_scripts_in_which_settings_and_paths_stay_text() {
    let lab = with_plan(2);
    let flags = "--set slurm.gpus=2 --set slurm.partition=small --set slurm.gpu_partition=big --set slurm.account=lab";
    let jobs = submit(&lab, &format!("--dry-run {flags} --workspace 'my $(data)'"))["jobs"].take();
    let script = |job: usize| jobs[job]["script"].as_str().unwrap();
    assert!(["--array=0-2\n", "--partition=small\n", "--account=lab\n"].iter().all(|flag| script(0).contains(flag)));
    assert!(
        ["--gres=gpu:2\n", "--partition=big\n", "'my $(data)' job train-vota"]
            .iter()
            .all(|part| script(6).contains(part))
    );
    assert!(!script(0).contains("--gres") && !lab.path("my $(data)").exists());
    let spread = submit(&lab, "--dry-run --set slurm.gpus=1 --set slurm.nodes=2 --set slurm.devices=4")["jobs"].take();
    let has = |job: usize, part: &str| spread[job]["script"].as_str().unwrap().contains(part);
    assert!(
        ["--nodes=2\n", "--ntasks-per-node=4\n", "--gres=gpu:4\n", "\nsrun "]
            .iter()
            .all(|part| has(6, part) && !has(1, part))
    );
    lab.fails("run --set 'slurm.account=a b'", 2, "in [slurm]");
    lab.fails(r#"run --set 'slurm.options=["--qos=a\nrm x"]'"#, 2, "one flag on one line");
}

#[test]
fn nothing_stays_queued_if_an_encoder_is_missing_or_slurm_refuses_a_job() {
    let lab = with_plan(2);
    let without_slurm = lab.command(&format!("{RUN} --executor slurm")).env("PATH", lab.path("bin")).spawn().unwrap();
    Ran::of(without_slurm).says("cannot run squeue");
    pretend_slurm(&lab);
    hvo(&lab, &format!("{RUN} --executor slurm --set uniter.inputs.text_encoder=no/such"))
        .says("forbids downloading it");
    assert!(!lab.read("calls.txt").contains("sbatch"));
    lab.write("refused.txt", "3");
    hvo(&lab, &format!("{RUN} --executor slurm")).says("did not take the job shards");
    assert!(lab.read("calls.txt").ends_with("scancel 1 2\n"));
}

#[test]
#[ignore = "needs Slurm; `make check-cluster` starts one"]
fn on_slurm_a_job_that_is_killed_late_and_preempted_ends_as_a_local_run_does() {
    const EPOCHS: usize = 300;
    let lab = with_plan(EPOCHS);
    let id = submit(&lab, "")["jobs"][6]["id"].to_string();
    let slurm = |line: &str| assert!(Command::new("sh").args(["-c", line, "sh", &id]).status().unwrap().success());
    let wait_for = |job: &str, key: &str, count: usize| {
        wait_until(|| {
            std::thread::sleep(std::time::Duration::from_millis(200));
            status_of(&lab, job)[key] == count
        })
    };
    wait_for_another_epoch(&lab);
    kill_process(processes_of(&lab, "hvo-train-vota")[1], Signal::KILL).unwrap();
    // The signal is Slurm's warning of the time limit, and requeueing is what it does to preempt.
    for (requeues, interruption) in [(1, "scancel --batch --signal=USR1 $1"), (2, "scontrol requeue $1")] {
        wait_for("train-vota", "requeues", requeues);
        wait_for_another_epoch(&lab);
        slurm(interruption);
    }
    wait_for("train-vota", "requeues", 3);
    wait_for("tables", "done", 1);
    print!("{}", hvo(&lab, "status").ok().stdout);
    wait_until(|| Command::new("squeue").arg("--noheader").output().unwrap().stdout.is_empty());
    assert_same_as_a_local_run(&lab, EPOCHS);
}

#[test]
#[ignore = "needs Slurm; `make check-cluster` starts one"]
#[cfg(target_os = "linux")]
fn on_slurm_a_run_of_two_tasks_that_loses_one_and_is_late_has_the_losses_of_a_local_run() {
    // The learning rate is low, so that rounding errors do not grow over so many updates.
    const FLAGS: &str =
        "--set vota.train.encoder_rate=1e-5 --set vota.train.fusion_rate=1e-5 --set vota.train.ordering_rate=1e-5";
    const EPOCHS: usize = 200;
    let lab = with_plan(EPOCHS);
    let id = submit(&lab, &format!("--set slurm.devices=2 {FLAGS}"))["jobs"][6]["id"].to_string();
    let slurm = |line: &str| assert!(Command::new("sh").args(["-c", line, "sh", &id]).status().unwrap().success());
    let wait_for = |job: &str, key: &str, count: usize| {
        wait_until(|| {
            std::thread::sleep(std::time::Duration::from_millis(200));
            status_of(&lab, job)[key] == count
        })
    };
    let kill_the_follower = "kill -KILL $(scontrol listpids $1.0 | awk '$4 == 1 { print $1 }')";
    for (requeues, interruption) in [(1, kill_the_follower), (2, "scancel --batch --signal=USR1 $1")] {
        wait_for_another_epoch(&lab);
        slurm(interruption);
        wait_for("train-vota", "requeues", requeues);
    }
    wait_for("tables", "done", 1);
    let log = lab.read("hvo-data/jobs/logs/train-vota.log");
    assert!(
        ["in 2 processes", "another process of this run has ended", "which is saved"]
            .iter()
            .all(|words| log.contains(words)),
        "{log}"
    );
    let local = with_plan(EPOCHS);
    local.ok(&format!("{RUN} {FLAGS}"));
    crate::distributed::assert_same_losses(&lab, "vota", &local, "vota");
}

#[test]
fn the_environment_overrules_neither_a_jobs_flags_nor_where_its_encoders_are() {
    let lab = with_plan(2);
    pretend_slurm(&lab);
    let mut command = with_slurm(&lab, lab.command(&format!("{RUN} --executor slurm --set slurm.partition=small")));
    Ran::of(command.env("HF_HOME", "hf").spawn().unwrap()).ok();
    // A flag overrides SBATCH_PARTITION, but a line of the script does not.
    let calls = lab.read("calls.txt");
    assert_eq!(
        calls.lines().filter(|call| call.starts_with("sbatch") && call.contains(" --partition=small ")).count(),
        8
    );
    let cache = lab.path("").canonicalize().unwrap().join("hf/hub");
    assert!(lab.read("hvo-data/jobs/train-vota.sh").contains(&format!("HF_HUB_CACHE={}\n", cache.display())));
}
