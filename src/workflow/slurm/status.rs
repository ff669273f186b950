//! The progress of submitted jobs. Slurm soon forgets a job that has ended, so each task records its state in a file.

use std::collections::HashMap;
use std::path::PathBuf;

use anyhow::Result;
use hvo_core::console::{note, table};
use hvo_core::workspace::files::write_json;
use serde::{Deserialize, Serialize};

use super::job::Job;
use super::{Submission, commands};

#[derive(Default, Serialize, Deserialize)]
struct TaskState {
    starts: usize,
    /// This is `None` while the task runs, and after it is killed.
    ending: Option<Result<(), String>>,
}

/// Counts a job's tasks.
#[derive(Default, Serialize)]
pub struct JobStatus {
    job: String,
    id: u64,
    done: usize,
    running: usize,
    waiting: usize,
    failed: usize,
    /// Tasks that left the queue without finishing: they were cancelled, or killed too often.
    stopped: usize,
    /// The number of restarts, over all tasks.
    requeues: usize,
    /// The error of the first task that failed.
    error: Option<String>,
}

impl Submission {
    pub(super) fn task_states(&self) -> PathBuf {
        self.folder.join("marks")
    }

    fn task_state(&self, job: &Job, task: usize) -> (PathBuf, TaskState) {
        let file = self.task_states().join(format!("{}.{task}", job.work.name()));
        let state = std::fs::read(&file).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok());
        (file, state.unwrap_or_default())
    }

    /// Runs a task's `work`, and records its start and its result.
    pub fn attempt(&self, job: &Job, task: usize, work: impl FnOnce() -> Result<()>) -> Result<()> {
        let (file, TaskState { starts, .. }) = self.task_state(job, task);
        write_json(&file, &TaskState { starts: starts + 1, ending: None })?;
        let result = work();
        let ending = result.as_ref().copied().map_err(|error| format!("{error:#}"));
        result.and(write_json(&file, &TaskState { starts: starts + 1, ending: Some(ending) }))
    }

    /// Returns an empty list if nothing was ever submitted.
    pub fn status(&self) -> Result<Vec<JobStatus>> {
        let ids = self.ids();
        if ids.is_empty() {
            return Ok(Vec::new());
        }
        // The queue is read first, so that a task which ends in between is seen to be done.
        let queue = commands::queue().inspect_err(|cause| note!("Unfinished jobs count as waiting: {cause:#}")).ok();
        let queue: Option<HashMap<_, _>> =
            queue.map(|tasks| tasks.iter().map(|one| ((one.job, one.task), one.is_running)).collect());
        let of_job = |(job, id): (&Job, u64)| {
            let mut status = JobStatus { job: job.work.name(), id, ..JobStatus::default() };
            for task in 0..job.tasks {
                let (_, TaskState { starts, ending }) = self.task_state(job, task);
                status.requeues += starts.saturating_sub(1);
                match (ending, queue.as_ref().map(|queue| queue.get(&(id, task)))) {
                    (Some(Ok(())), _) => status.done += 1,
                    (_, Some(Some(true))) => status.running += 1,
                    (_, Some(Some(false))) | (None, None) => status.waiting += 1,
                    (Some(Err(error)), _) => {
                        status.failed += 1;
                        status.error.get_or_insert(error);
                    }
                    (None, Some(None)) => status.stopped += 1,
                }
            }
            status
        };
        Ok(self.plan()?.jobs.iter().zip(ids).map(of_job).collect())
    }
}

pub fn describe(jobs: &[JobStatus]) -> String {
    let header = ["", "id", "done", "running", "waiting", "failed", "stopped", "requeues"].map(String::from).to_vec();
    let row = |job: &JobStatus| {
        let counts = [job.done, job.running, job.waiting, job.failed, job.stopped, job.requeues];
        [job.job.clone(), job.id.to_string()].into_iter().chain(counts.map(|count| count.to_string())).collect()
    };
    let errors = jobs.iter().filter_map(|job| Some(format!("  {}: {}\n", job.job, job.error.as_ref()?)));
    let has_ended_early = jobs.iter().any(|job| job.failed + job.stopped > 0);
    let remedy =
        if has_ended_early { "  The logs are in jobs/logs. The same `hvo run` continues from here.\n" } else { "" };
    format!(
        "\nJobs\n{}{}{remedy}",
        table(1, std::iter::once(header).chain(jobs.iter().map(row))),
        errors.collect::<String>()
    )
}
