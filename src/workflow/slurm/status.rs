//! How far the jobs are. Slurm soon forgets a job that has ended, so each task leaves a mark of its own.

use std::collections::HashMap;
use std::path::PathBuf;

use anyhow::Result;
use hvo_core::console::{note, table};
use hvo_core::workspace::files::write_json;
use serde::{Deserialize, Serialize};

use super::job::Job;
use super::{Submission, programs};

#[derive(Default, Serialize, Deserialize)]
struct Mark {
    starts: usize,
    /// `None` while it works, and after a kill.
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
    /// Neither queued nor ended by itself: cancelled, or killed once too often.
    stopped: usize,
    /// Starts beyond each task's first.
    requeues: usize,
    /// Of the first task that failed.
    error: Option<String>,
}

impl Submission {
    pub(super) fn marks(&self) -> PathBuf {
        self.folder.join("marks")
    }

    fn mark_of(&self, job: &Job, task: usize) -> (PathBuf, Mark) {
        let file = self.marks().join(format!("{}.{task}", job.work.name()));
        let mark = std::fs::read(&file).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok());
        (file, mark.unwrap_or_default())
    }

    /// Does a task's `work`, between its marks.
    pub fn attempt(&self, job: &Job, task: usize, work: impl FnOnce() -> Result<()>) -> Result<()> {
        let (file, Mark { starts, .. }) = self.mark_of(job, task);
        write_json(&file, &Mark { starts: starts + 1, ending: None })?;
        let result = work();
        let ending = result.as_ref().copied().map_err(|error| format!("{error:#}"));
        result.and(write_json(&file, &Mark { starts: starts + 1, ending: Some(ending) }))
    }

    /// Empty if nothing was ever submitted.
    pub fn status(&self) -> Result<Vec<JobStatus>> {
        let ids = self.ids();
        if ids.is_empty() {
            return Ok(Vec::new());
        }
        // The queue is read first, so that a task which ends in between is seen to be done.
        let queue = programs::queue().inspect_err(|cause| note!("Unfinished jobs count as waiting: {cause:#}")).ok();
        let queue: Option<HashMap<_, _>> =
            queue.map(|tasks| tasks.iter().map(|one| ((one.job, one.task), one.is_running)).collect());
        let of_job = |(job, id): (&Job, u64)| {
            let mut status = JobStatus { job: job.work.name(), id, ..JobStatus::default() };
            for task in 0..job.tasks {
                let (_, Mark { starts, ending }) = self.mark_of(job, task);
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
