//! `hvo run --executor slurm`: the stages that are due, as jobs.

use anyhow::{Context as _, Result};
use serde_json::json;

use super::{Models, Runner, State};
use crate::cli::build::procedures_of;
use crate::cli::context::{Context, block_on};
use crate::cluster::{Job, Launch, Plan, Submission, Work, script};
use crate::curate::Requirement;
use crate::store::Store;

impl Runner {
    /// The stages from the build on are only listed, in `stages`.
    fn jobs(&mut self, models: &Models) -> Result<Vec<Job>> {
        let was_dry_run = std::mem::replace(&mut self.is_dry_run, true);
        let listed = self.build().and_then(|()| models.work(self));
        self.is_dry_run = was_dry_run;
        listed?;
        self.stop_for_missing_inputs()?;

        let Context { workspace, settings, .. } = &self.context;
        let mut jobs = Vec::new();
        let mut add = |work, after: &[Work]| jobs.push(Job::new(work, after, &jobs, &settings.slurm));
        let (builds, runs) = (self.is_due("build"), models.due(self));
        let has_media =
            settings.datasets.values().any(|dataset| dataset.enabled && dataset.require != Requirement::Text);
        if builds && has_media {
            add(Work::Frames, &[]);
        }
        if has_media && (builds || Store::path(workspace).exists()) && runs.iter().any(|run| run.reads_features) {
            add(Work::Features, &[Work::Frames]);
        }
        if builds {
            add(Work::Shards, &[Work::Frames]);
        }
        let mut all = vec![Work::Shards];
        for run in runs {
            let after = [Work::Shards].into_iter().chain(run.reads_features.then_some(Work::Features));
            add(Work::Train(run.name.clone()), &after.chain(run.init.map(Work::Train)).collect::<Vec<_>>());
            all.push(Work::Train(run.name));
        }
        if self.is_due("table") {
            add(Work::Tables, &all);
        }
        Ok(jobs)
    }

    /// Queues what is due, or in a dry run prints its scripts. False if nothing is.
    pub(super) fn submit(&mut self, models: &Models) -> Result<bool> {
        let stages_before = self.stages.len();
        let jobs = self.jobs(models)?;
        if jobs.is_empty() {
            self.stages.truncate(stages_before);
            return Ok(false);
        }
        let Context { workspace, settings, layers, .. } = &self.context;
        let launch = Launch {
            settings: &settings.slurm,
            program: &std::env::current_exe().context("cannot find hvo's own program")?,
            working_folder: &std::env::current_dir()?,
            workspace: &workspace.root,
            device: models.device_on(&settings.slurm),
        };
        let listed = |job: &Job| json!({"job": job.work.name(), "tasks": job.tasks, "after": job.after.iter().map(Work::name).collect::<Vec<_>>()});
        let (mut listed, mut text): (Vec<_>, _) = (jobs.iter().map(listed).collect(), String::new());
        if self.is_dry_run {
            for (job, listed) in jobs.iter().zip(&mut listed) {
                let script = script(job, &launch)?;
                text += &format!("\n== {}.sh\n{script}", job.work.name());
                listed["script"] = script.into();
            }
        } else {
            // Compute nodes are often offline.
            models.prefetch(self)?;
            let reads_procedures = jobs.iter().any(|job| matches!(job.work, Work::Features | Work::Shards));
            let frozen = reads_procedures
                .then(|| block_on(procedures_of(workspace, settings)).map(|(spool, inputs, _)| (spool, inputs)))
                .transpose()?;
            let plan = Plan::new(jobs, layers, frozen.as_ref().map(|(_, inputs)| *inputs))?;
            let ids =
                Submission::of(&workspace.root).submit(&plan, frozen.as_ref().map(|(spool, _)| spool), &launch)?;
            listed.iter_mut().zip(ids).for_each(|(listed, id)| listed["id"] = id.into());
            text = "\nWhen the jobs have ended, the same command prints the tables and writes the report.\n".into();
            self.stages
                .iter_mut()
                .filter(|stage| stage.state == State::Due)
                .for_each(|stage| stage.state = State::Queued);
        }
        let (mut result, stages) = self.summary();
        result["jobs"] = listed.into();
        self.context.out.result(&result, || stages + &text)?;
        if !self.is_dry_run {
            self.context.suggest("status");
        }
        Ok(true)
    }
}
