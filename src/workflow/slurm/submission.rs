//! The files in jobs/. They are a snapshot of what jobs need, so that nothing changes while a job is pending.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use hvo_core::workspace::Workspace;
use hvo_core::workspace::digest::Digest;
use hvo_core::workspace::files::{
    Durability, Lock, create_folder, paths_in, read_versioned, remove_folder, write_atomically, write_json,
};
use hvo_data::build::Spool;
use hvo_run::settings::Layers;
use serde::{Deserialize, Serialize};

use super::commands;
use super::job::Job;
use super::script::{Launch, flags, script};

const FORMAT: u32 = 2;
const PLAN: &str = "plan.json";
const IDS: &str = "ids.json";

#[derive(Serialize, Deserialize)]
pub struct JobPlan {
    format: u32,
    /// Each job comes after its dependencies.
    pub jobs: Vec<Job>,
    /// The layers are stored as TOML, because JSON cannot tell a date from a string.
    layers: String,
    /// The hash of the build's inputs, if the submission has a snapshot of the store's procedures.
    pub inputs: Option<Digest>,
}

impl JobPlan {
    pub fn new(jobs: Vec<Job>, layers: &Layers, inputs: Option<Digest>) -> Result<Self> {
        Ok(Self { format: FORMAT, jobs, layers: toml::to_string(layers)?, inputs })
    }

    pub fn layers(&self) -> Result<Layers> {
        ensure!(self.format == FORMAT, "an earlier hvo queued this job; give the same `hvo run` again");
        Ok(toml::from_str(&self.layers)?)
    }
}

/// The workspace's latest submission.
pub struct Submission {
    pub(super) folder: PathBuf,
}

impl Submission {
    pub fn of(root: &Path) -> Self {
        Self { folder: root.join("jobs") }
    }

    pub fn plan(&self) -> Result<JobPlan> {
        read_versioned(&self.folder.join(PLAN), FORMAT)
    }

    pub fn procedures(&self) -> PathBuf {
        self.folder.join("procedures.jsonl")
    }

    /// Returns Slurm's id for each job that it has accepted.
    pub(super) fn ids(&self) -> Vec<u64> {
        std::fs::read(self.folder.join(IDS))
            .ok()
            .and_then(|bytes| serde_json::from_slice(&bytes).ok())
            .unwrap_or_default()
    }

    /// Locks out other submissions. Fails while a job of the last one is pending or running.
    pub fn claim(&self, workspace: &Workspace) -> Result<Lock> {
        let lock = Lock::take(&workspace.root.join(".jobs.lock"), "this workspace's jobs")?;
        self.ensure_none_of(&commands::queue()?)?;
        Ok(lock)
    }

    /// Fails while jobs are active. If Slurm cannot be reached, as in a copy on a laptop, none counts as active.
    pub fn ensure_idle(&self) -> Result<()> {
        let queue = (!self.ids().is_empty()).then(commands::queue).and_then(Result::ok);
        self.ensure_none_of(&queue.unwrap_or_default())
    }

    fn ensure_none_of(&self, queue: &[commands::Queued]) -> Result<()> {
        let ids: Vec<u64> = self.ids().into_iter().filter(|id| queue.iter().any(|task| task.job == *id)).collect();
        let listed: Vec<String> = ids.iter().map(u64::to_string).collect();
        ensure!(
            ids.is_empty(),
            "jobs of this workspace are still queued or running. `hvo status` shows them, and `scancel {}` ends them",
            listed.join(" ")
        );
        Ok(())
    }

    /// Queues the plan's jobs, all or none, and returns their ids. The last submission's logs stay. The caller holds
    /// [`Self::claim`].
    pub fn submit(&self, plan: &JobPlan, procedures: Option<&Spool>, launch: &Launch) -> Result<Vec<u64>> {
        ensure!(
            self.folder.join(IDS).exists() || paths_in(&self.folder).next().is_none(),
            "{} holds files that hvo did not write; move it away, or name another --workspace",
            self.folder.display()
        );
        remove_folder(&self.task_states())?;
        write_json(&self.folder.join(IDS), &[0u64; 0])?;
        create_folder(&self.folder.join("logs"))?;
        if let Some(spool) = procedures {
            spool.save(&self.procedures())?;
        }
        write_json(&self.folder.join(PLAN), plan)?;
        let mut ids = Vec::new();
        let queue = |job: &Job| {
            let file = format!("{}.sh", job.work.name());
            write_atomically(&self.folder.join(&file), script(job, launch)?.as_bytes(), Durability::Synced)?;
            let earlier = plan.jobs.iter().zip(&ids).filter(|(other, _)| job.after.contains(&other.work));
            let after: Vec<u64> = earlier.map(|(_, &id)| id).collect();
            let id = commands::submit(&self.folder, &file, &flags(job, launch.settings), &after);
            ids.push(id.with_context(|| format!("Slurm did not take the job {}", job.work.name()))?);
            write_json(&self.folder.join(IDS), &ids)
        };
        match plan.jobs.iter().try_for_each(queue) {
            Ok(()) => Ok(ids),
            Err(error) => commands::cancel(&ids).and(Err(error)),
        }
    }
}
