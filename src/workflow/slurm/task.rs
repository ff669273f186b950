//! What a batch script runs. It takes all from the submission, and never opens the store.

use std::path::Path;

use anyhow::{Context, Result};
use hvo_core::settings::DeviceChoice;
use hvo_core::workspace::Workspace;
use hvo_data::build::{self, SampledShare, Share, Snapshot, Spool, build, sample_share};
use hvo_media::workers;

use super::Submission;
use super::job::Work;
use super::submission::Plan;
use crate::workflow::data::tell;
use crate::workflow::journal::Mode;
use crate::workflow::outlook::Outlook;
use crate::workflow::stage::{Product, Stage};
use crate::workflow::{Journal, Project, Workflow};

/// Does one task of the job with this name, under the settings that it was queued with, whatever the files say by now.
pub fn do_task(root: &Path, name: &str, task: usize, device: DeviceChoice) -> Result<()> {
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
            Work::Frames => sample_share(spool()?, workspace, settings.data(), workers).map(drop),
            Work::Features => {
                workflow.extract_features(&plan, &sample_share(spool()?, workspace, settings.data(), workers)?)
            }
            Work::Shards => {
                let inputs = plan.inputs.context("the submission has no procedures")?;
                let snapshot = Snapshot { spool: spool()?, inputs, _lock: build::lock(workspace)? };
                let built =
                    build(snapshot, workspace, settings.data(), &build::Options { workers, ..Default::default() })?;
                tell(&built);
                built.first_nonempty().map(drop)
            }
            work => workflow.do_stages_of(work),
        }
    })
}

fn is_done_by(stage: &dyn Stage, work: &Work) -> bool {
    Work::making(&stage.output()).as_ref() == Some(work)
}

impl Workflow {
    fn do_stages_of(&mut self, work: &Work) -> Result<()> {
        let mut outlook = Outlook::default();
        for stage in self.models.iter().filter(|stage| is_done_by(stage.as_ref(), work)) {
            Journal::default().visit(&**stage, &mut self.project, &mut outlook, Mode::Do)?;
        }
        Ok(())
    }

    /// Fills the cache with what the jobs that wait for it will read of these media, each kind once.
    fn extract_features(&self, plan: &Plan, media: &SampledShare) -> Result<()> {
        let waiting = || plan.jobs.iter().filter(|job| job.after.contains(&Work::Features));
        let mut done = Vec::new();
        for stage in self.models.iter().filter(|stage| waiting().any(|job| is_done_by(stage.as_ref(), &job.work))) {
            let features = stage.inputs().into_iter().find(|input| matches!(input, Product::Features(_)));
            if !done.contains(&features) {
                stage.extract_features(&self.project, media)?;
                done.push(features);
            }
        }
        Ok(())
    }
}
