//! Submits the stages that are due as Slurm jobs.

use std::fmt::{self, Display, Formatter};

use anyhow::{Context, Result};
use hvo_core::settings::DeviceChoice;
use hvo_data::build::Snapshot;
use hvo_data::curate::Requirement;
use itertools::Itertools;
use serde::Serialize;

use super::Submission;
use super::job::{Job, JobKind};
use super::script::{Launch, script};
use super::submission::JobPlan;
use crate::workflow::dry_run::DryRunPlan;
use crate::workflow::stage::{Artifact, Stage};
use crate::workflow::stage_log::Mode;
use crate::workflow::{Project, StageLog, Workflow, models};

/// A job, as `hvo run` shows it: with its script in a dry run, and else with Slurm's id.
#[derive(Serialize)]
pub struct ListedJob {
    job: String,
    tasks: usize,
    after: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    script: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<u64>,
}

impl ListedJob {
    fn of(job: &Job) -> Self {
        let after = job.after.iter().map(JobKind::name).collect();
        Self { job: job.work.name(), tasks: job.tasks, after, script: None, id: None }
    }
}

impl Display for ListedJob {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        self.script.iter().try_for_each(|script| write!(out, "\n== {}.sh\n{script}", self.job))
    }
}

impl Workflow {
    /// Fills the store locally, and submits the later stages that are due. If none is, it ends like [`Self::run_locally`].
    pub fn run_on_slurm(mut self, is_dry_run: bool) -> Result<StageLog> {
        let mode = Mode::of(is_dry_run);
        let mut plan = self.check_files(mode)?;
        let submission = Submission::of(&self.project.workspace.root);
        let _claim = if is_dry_run { None } else { Some(submission.claim(&self.project.workspace)?) };
        let mut log = self.fill_store(&mut plan, mode)?;

        let mut listed = StageLog::default();
        self.build_and_train(&mut listed, &mut plan, Mode::List)?;
        mode.stop_for_missing_inputs(&plan)?;
        let jobs = self.jobs(&plan);
        if jobs.is_empty() {
            return self.finish_locally(log, plan, mode);
        }
        log.append(listed, !is_dry_run);

        let Project { workspace, settings, .. } = &self.project;
        // A job without a GPU of its own may still land on a machine that has one.
        let is_cpu_only = settings.slurm.gpus == 0 && self.device == DeviceChoice::Auto;
        let launch = Launch {
            settings: &settings.slurm,
            program: &std::env::current_exe().context("cannot find hvo's own program")?,
            working_folder: &std::env::current_dir()?,
            workspace: &workspace.root,
            model_cache: models::model_cache().map(std::path::absolute).transpose()?,
            device: if is_cpu_only { DeviceChoice::Cpu } else { self.device },
        };
        if is_dry_run {
            for job in &jobs {
                log.jobs.push(ListedJob { script: Some(script(job, &launch)?), ..ListedJob::of(job) });
            }
            log.needs = Some(plan);
        } else {
            // Compute nodes are often offline.
            self.due(&plan).try_for_each(Stage::download)?;
            log.jobs = self.queue(jobs, &submission, &launch)?;
        }
        Ok(log)
    }

    fn due(&self, plan: &DryRunPlan) -> impl Iterator<Item = &dyn Stage> {
        self.models.iter().map(Box::as_ref).filter(|stage| plan.is_due(&stage.output()))
    }

    /// Each job comes after its dependencies.
    fn jobs(&self, plan: &DryRunPlan) -> Vec<Job> {
        let settings = &self.project.settings;
        let builds = plan.is_due(&Artifact::Datasets);
        let has_media =
            settings.datasets.values().any(|dataset| dataset.enabled && dataset.require != Requirement::Text);
        let inputs: Vec<Artifact> = self.due(plan).flat_map(Stage::inputs).collect();
        let reads_features = inputs.iter().any(|input| matches!(input, Artifact::Features(_)));

        let mut jobs = Vec::new();
        let mut add = |work: JobKind, after: &[JobKind]| jobs.push(Job::new(work, after, &jobs, &settings.slurm));
        if builds && has_media {
            add(JobKind::Frames, &[]);
        }
        if reads_features && has_media && (builds || self.project.has_store()) {
            add(JobKind::Features, &[JobKind::Frames]);
        }
        if builds {
            add(JobKind::Shards, &[JobKind::Frames]);
        }
        // The stages of one job are adjacent.
        for (work, stages) in &self.due(plan).chunk_by(|stage| JobKind::producing(&stage.output())) {
            let after: Vec<JobKind> =
                stages.flat_map(Stage::inputs).filter_map(|input| JobKind::producing(&input)).collect();
            if let Some(work) = work {
                add(work, &after);
            }
        }
        jobs
    }

    fn queue(&self, jobs: Vec<Job>, submission: &Submission, launch: &Launch) -> Result<Vec<ListedJob>> {
        let Project { workspace, settings, layers } = &self.project;
        let reads_procedures = jobs.iter().any(|job| matches!(job.work, JobKind::Features | JobKind::Shards));
        // The lock on the datasets is released here, since the job that writes them may start at once.
        let (spool, inputs) = if reads_procedures {
            let Snapshot { spool, inputs, .. } = Snapshot::take(workspace, settings.data())?;
            (Some(spool), Some(inputs))
        } else {
            (None, None)
        };
        let plan = JobPlan::new(jobs, layers, inputs)?;
        let ids = submission.submit(&plan, spool.as_ref(), launch)?;
        Ok(plan.jobs.iter().zip(ids).map(|(job, id)| ListedJob { id: Some(id), ..ListedJob::of(job) }).collect())
    }
}
