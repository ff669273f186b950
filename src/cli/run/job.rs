//! `hvo job`, which a batch script runs. It takes all from the submission, and never opens the store.

use anyhow::{Context as _, Result, ensure};

use super::{Models, Runner};
use crate::build::{Options, Share, Spool, build, lock, sample_share};
use crate::cli::context::{Context, Globals, workers};
use crate::cluster::{Submission, Work};
use crate::stamps::Stamp;

#[derive(clap::Args)]
pub struct Args {
    name: String,
    /// In an array
    #[arg(long, default_value = "0")]
    task: usize,
    #[cfg(feature = "train")]
    #[command(flatten)]
    device: crate::cli::train::DeviceFlag,
}

impl Args {
    pub fn run(self, globals: Globals) -> Result<()> {
        let submission = Submission::of(&globals.root());
        let plan = submission.plan()?;
        let job = plan.jobs.iter().find(|job| job.work.name() == self.name && self.task < job.tasks);
        let job = job.with_context(|| format!("the submission has no job {} with a task {}", self.name, self.task))?;
        submission.attempt(job, self.task, || {
            let mut runner = Runner::new(Context::of_job(globals, plan.layers()?)?, false);
            let models = Models::plan(
                &mut runner,
                #[cfg(feature = "train")]
                self.device.choice,
            )?;
            let Context { workspace, settings, .. } = &runner.context;
            let spool = || Spool::open(&submission.procedures(), Share { number: self.task, of: job.tasks });
            let workers = workers(Some(settings.slurm.cpus));
            match &job.work {
                Work::Frames => sample_share(spool()?, workspace, settings, workers).map(drop),
                Work::Features => {
                    let waiting = plan.jobs.iter().filter(|other| other.after.contains(&Work::Features));
                    let runs: Vec<&str> = waiting.filter_map(|other| other.work.run()).collect();
                    models.extract_features(&runner, &sample_share(spool()?, workspace, settings, workers)?, &runs)
                }
                Work::Shards => {
                    let _lock = lock(workspace)?;
                    let manifests = build(spool()?, workspace, settings, &Options { workers, resplit: false })?;
                    let is_filled = manifests.iter().any(|manifest| manifest.stats.kept() > 0);
                    ensure!(is_filled, "every dataset is empty; `hvo stats` says why");
                    plan.inputs.map_or(Ok(()), |inputs| Stamp::of_build(workspace, settings, inputs).put())
                }
                Work::Train(name) => models.train_one(&mut runner, name),
                Work::Tables => models.tabulate(&mut runner).map(drop),
            }
        })
    }
}
