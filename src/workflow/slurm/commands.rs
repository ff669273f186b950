//! Wrappers of sbatch, scancel and squeue.

use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

fn output_of(command: &mut Command) -> Result<String> {
    let program = command.get_program().display().to_string();
    let output = command.stdin(Stdio::null()).output();
    let output =
        output.with_context(|| format!("cannot run {program}; is this a machine from which Slurm takes jobs?"))?;
    ensure!(output.status.success(), "{program} says: {}", String::from_utf8_lossy(&output.stderr).trim());
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

/// Queues a script of `folder`. If one of the jobs `after` fails, Slurm cancels it.
///
/// The `flags` are repeated here because variables such as SBATCH_PARTITION would override those in the script.
pub fn submit(folder: &Path, script: &str, flags: &[String], after: &[u64]) -> Result<u64> {
    let mut sbatch = Command::new("sbatch");
    sbatch.current_dir(folder).arg("--parsable");
    sbatch.args(flags.iter().flat_map(|flag| shlex::split(flag).unwrap_or(vec![flag.clone()])));
    if !after.is_empty() {
        let ids: String = after.iter().map(|id| format!(":{id}")).collect();
        sbatch.args([format!("--dependency=afterok{ids}"), "--kill-on-invalid-dep=yes".into()]);
    }
    let answer = output_of(sbatch.arg(script))?;
    // A site's banner may come first, and the cluster's name after the id.
    let id = answer.lines().rev().find_map(|line| line.split(';').next()?.trim().parse().ok());
    id.with_context(|| format!("sbatch gave no job's id: {answer:?}"))
}

pub fn cancel(ids: &[u64]) -> Result<()> {
    if ids.is_empty() {
        Ok(())
    } else {
        output_of(Command::new("scancel").args(ids.iter().map(u64::to_string))).map(drop)
    }
}

/// A task that is pending or running.
pub struct Queued {
    pub job: u64,
    /// This is 0 for a job that is not an array.
    pub task: usize,
    pub is_running: bool,
}

/// Lists all users' tasks, since a workspace may be shared, and squeue fails if asked for a job that has ended.
pub fn queue() -> Result<Vec<Queued>> {
    let listed = output_of(Command::new("squeue").args(["--noheader", "--array", "--all", "--format=%F %K %T"]))?;
    let task = |line: &str| {
        let [job, task, state] = line.split_whitespace().collect::<Vec<_>>()[..] else { return None };
        Some(Queued { job: job.parse().ok()?, task: task.parse().unwrap_or(0), is_running: state == "RUNNING" })
    };
    Ok(listed.lines().filter_map(task).collect())
}
