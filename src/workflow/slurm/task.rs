//! The code that a batch script runs. It reads only the submission, and never opens the store.

use std::path::Path;

use anyhow::{Context, Result};
use hvo_core::settings::DeviceChoice;
use hvo_core::workspace::Workspace;
use hvo_data::build::{self, SampledShare, Share, Snapshot, Spool, build, sample_share};
use hvo_media::workers;

use super::Submission;
use super::job::JobKind;
use super::submission::JobPlan;
use crate::workflow::data::print_result;
use crate::workflow::dry_run::DryRunPlan;
use crate::workflow::stage::{Artifact, Stage};
use crate::workflow::stage_log::Mode;
use crate::workflow::{Project, StageLog, Workflow};

/// Runs one task of the named job, with the settings that it was submitted with, even if their files have changed.
pub fn run_task(root: &Path, name: &str, task: usize, device: DeviceChoice) -> Result<()> {
    let submission = Submission::of(root);
    let plan = submission.plan()?;
    let job = plan.jobs.iter().find(|job| job.work.name() == name && task < job.tasks);
    let job = job.with_context(|| format!("the submission has no job {name} with a task {task}"))?;
    submission.attempt(job, task, || {
        let layers = plan.layers()?;
        let settings = layers.resolve()?;
        let project = Project { workspace: Workspace::new(root, &settings.folders), layers, settings };
        let mut workflow = Workflow::plan(project, device)?;

        let Project { workspace, settings, .. } = &workflow.project;
        let spool = || Spool::open(&submission.procedures(), Share { number: task, of: job.tasks });
        let workers = workers(Some(settings.slurm.cpus));
        match &job.work {
            JobKind::Frames => sample_share(spool()?, workspace, settings.data(), workers).map(drop),
            JobKind::Features => {
                workflow.extract_features(&plan, &sample_share(spool()?, workspace, settings.data(), workers)?)
            }
            JobKind::Shards => {
                let inputs = plan.inputs.context("the submission has no procedures")?;
                let snapshot = Snapshot { spool: spool()?, inputs, _lock: build::lock(workspace)? };
                let built =
                    build(snapshot, workspace, settings.data(), &build::Options { workers, ..Default::default() })?;
                print_result(&built);
                built.first_nonempty().map(drop)
            }
            work => workflow.run_stages_of(work),
        }
    })
}

fn is_done_by(stage: &dyn Stage, work: &JobKind) -> bool {
    JobKind::producing(&stage.output()).as_ref() == Some(work)
}

impl Workflow {
    fn run_stages_of(&mut self, work: &JobKind) -> Result<()> {
        let mut plan = DryRunPlan::default();
        for stage in self.models.iter().filter(|stage| is_done_by(stage.as_ref(), work)) {
            StageLog::default().visit(&**stage, &mut self.project, &mut plan, Mode::Run)?;
        }
        Ok(())
    }

    /// Computes each kind of features once for these media, for the jobs that depend on this one.
    fn extract_features(&self, plan: &JobPlan, media: &SampledShare) -> Result<()> {
        let waiting = || plan.jobs.iter().filter(|job| job.after.contains(&JobKind::Features));
        let mut done = Vec::new();
        for stage in self.models.iter().filter(|stage| waiting().any(|job| is_done_by(stage.as_ref(), &job.work))) {
            let features = stage.inputs().into_iter().find(|input| matches!(input, Artifact::Features(_)));
            if !done.contains(&features) {
                stage.extract_features(&self.project, media)?;
                done.push(features);
            }
        }
        Ok(())
    }
}
