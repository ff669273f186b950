//! The stages that are due, as jobs in Slurm's queue.

use std::fmt::{self, Display, Formatter};

use anyhow::{Context, Result};
use hvo_core::settings::DeviceChoice;
use hvo_data::build::Snapshot;
use hvo_data::curate::Requirement;
use itertools::Itertools;
use serde::Serialize;

use super::Submission;
use super::job::{Job, Work};
use super::script::{Launch, script};
use super::submission::Plan;
use crate::workflow::journal::Mode;
use crate::workflow::outlook::Outlook;
use crate::workflow::stage::{Product, Stage};
use crate::workflow::{Journal, Project, Workflow, models};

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
        let after = job.after.iter().map(Work::name).collect();
        Self { job: job.work.name(), tasks: job.tasks, after, script: None, id: None }
    }
}

impl Display for ListedJob {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        self.script.iter().try_for_each(|script| write!(out, "\n== {}.sh\n{script}", self.job))
    }
}

impl Workflow {
    /// Fills the store here, and queues what is due after that. Once nothing is, it ends as [`Self::run_here`] does.
    pub fn run_on_slurm(mut self, is_dry_run: bool) -> Result<Journal> {
        let mode = Mode::of(is_dry_run);
        let mut outlook = self.check_files(mode)?;
        let submission = Submission::of(&self.project.workspace.root);
        let _claim = if is_dry_run { None } else { Some(submission.claim(&self.project.workspace)?) };
        let mut journal = self.fill_store(&mut outlook, mode)?;

        let mut listed = Journal::default();
        self.build_and_train(&mut listed, &mut outlook, Mode::List)?;
        mode.stop_for_missing_inputs(&outlook)?;
        let jobs = self.jobs(&outlook);
        if jobs.is_empty() {
            return self.finish_here(journal, outlook, mode);
        }
        journal.append(listed, !is_dry_run);

        let Project { workspace, settings, .. } = &self.project;
        // A job without a GPU of its own may still land on a machine that has one.
        let is_kept_to_the_cpu = settings.slurm.gpus == 0 && self.device == DeviceChoice::Auto;
        let launch = Launch {
            settings: &settings.slurm,
            program: &std::env::current_exe().context("cannot find hvo's own program")?,
            working_folder: &std::env::current_dir()?,
            workspace: &workspace.root,
            model_cache: models::model_cache().map(std::path::absolute).transpose()?,
            device: if is_kept_to_the_cpu { DeviceChoice::Cpu } else { self.device },
        };
        if is_dry_run {
            for job in &jobs {
                journal.jobs.push(ListedJob { script: Some(script(job, &launch)?), ..ListedJob::of(job) });
            }
            journal.needs = Some(outlook);
        } else {
            // Compute nodes are often offline.
            self.due(&outlook).try_for_each(Stage::download)?;
            journal.jobs = self.queue(jobs, &submission, &launch)?;
        }
        Ok(journal)
    }

    fn due(&self, outlook: &Outlook) -> impl Iterator<Item = &dyn Stage> {
        self.models.iter().map(Box::as_ref).filter(|stage| outlook.is_due(&stage.output()))
    }

    /// Each comes after those that it waits for.
    fn jobs(&self, outlook: &Outlook) -> Vec<Job> {
        let settings = &self.project.settings;
        let builds = outlook.is_due(&Product::Datasets);
        let has_media =
            settings.datasets.values().any(|dataset| dataset.enabled && dataset.require != Requirement::Text);
        let inputs: Vec<Product> = self.due(outlook).flat_map(Stage::inputs).collect();
        let reads_features = inputs.iter().any(|input| matches!(input, Product::Features(_)));

        let mut jobs = Vec::new();
        let mut add = |work: Work, after: &[Work]| jobs.push(Job::new(work, after, &jobs, &settings.slurm));
        if builds && has_media {
            add(Work::Frames, &[]);
        }
        if reads_features && has_media && (builds || self.project.has_store()) {
            add(Work::Features, &[Work::Frames]);
        }
        if builds {
            add(Work::Shards, &[Work::Frames]);
        }
        // The stages of one job stand together.
        for (work, stages) in &self.due(outlook).chunk_by(|stage| Work::making(&stage.output())) {
            let after: Vec<Work> = stages.flat_map(Stage::inputs).filter_map(|input| Work::making(&input)).collect();
            if let Some(work) = work {
                add(work, &after);
            }
        }
        jobs
    }

    fn queue(&self, jobs: Vec<Job>, submission: &Submission, launch: &Launch) -> Result<Vec<ListedJob>> {
        let Project { workspace, settings, layers } = &self.project;
        let reads_procedures = jobs.iter().any(|job| matches!(job.work, Work::Features | Work::Shards));
        // The lock on the datasets is let go here, since the job that writes them may start at once.
        let (spool, inputs) = if reads_procedures {
            let Snapshot { spool, inputs, .. } = Snapshot::take(workspace, settings.data())?;
            (Some(spool), Some(inputs))
        } else {
            (None, None)
        };
        let plan = Plan::new(jobs, layers, inputs)?;
        let ids = submission.submit(&plan, spool.as_ref(), launch)?;
        Ok(plan.jobs.iter().zip(ids).map(|(job, id)| ListedJob { id: Some(id), ..ListedJob::of(job) }).collect())
    }
}
