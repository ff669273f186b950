use std::path::PathBuf;

use anyhow::{Result, anyhow, ensure};
use hvo_core::procedure::Split;
use hvo_core::settings::{DeviceChoice, Size};
use hvo_data::curate::Requirement;

use super::context::{Caller, Context, DevicesFlags, Globals, UsageError};
use super::models::on_devices;
use crate::workflow::Workflow;

/// Run every stage of a pipeline that is out of date: import, crawl, build, train, eval, table and report
#[derive(clap::Args)]
#[command(after_help = "Examples:
  hvo run cpu
  hvo run experiment.toml --dry-run
  hvo run vota-table-2 cpu
  hvo run vota-table-2 --executor slurm --set slurm.partition=gpu

A pipeline names its material under [sources], and its runs as [run.NAME]. `hvo init` writes one to start from.
The recipes are vota-table-2, vota-table-3, vota-table-4, vota-figure-5, pairwise-table-2, pairwise-table-3 and best.")]
pub struct Args {
    /// Names or TOML files, as for --pipeline [default: the workspace's hvo.toml alone]
    #[arg(value_name = "PIPELINE")]
    pipelines: Vec<PathBuf>,
    /// What every step must have, in every dataset
    #[arg(long, value_name = "MEDIUM")]
    require: Option<Requirement>,
    /// The split to score, unless a table names its own [default: validation]
    #[arg(long, value_name = "SPLIT")]
    on: Option<Split>,
    /// List the stages that are out of date, the missing inputs, and the disk space needed; do nothing
    #[arg(long)]
    dry_run: bool,
    /// Where to run the build and the stages after it
    #[arg(long, default_value = "local")]
    executor: Executor,
    #[command(flatten)]
    devices: DevicesFlags,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Executor {
    /// On this machine, one after another
    Local,
    /// As jobs, under the settings of [slurm]. A dry run prints their scripts
    Slurm,
}

impl Args {
    pub fn run(self, globals: Globals) -> Result<()> {
        let mut context = Context::new(globals.under(self.pipelines), Caller::User)?;
        context.require(self.require)?;
        context.set("score_on", self.on.map(|split| split.to_string()))?;
        // A login node seldom has a GPU, so under Slurm the settings say whether jobs get one.
        context.default_to(Size::Paper)?;
        let device = self.devices.device.choice;
        let is_on_a_gpu = match (self.executor, device) {
            (Executor::Slurm, DeviceChoice::Auto) => context.settings.slurm.gpus > 0,
            _ => device.is_gpu(),
        };
        let workflow = Workflow::plan(context.project(), device).map_err(UsageError)?.sized(is_on_a_gpu)?;
        if self.executor == Executor::Local {
            return on_devices(self.devices, &context.settings, || {
                context.out.show(&workflow.run_locally(self.dry_run)?)
            });
        }
        ensure!(
            self.devices.devices.is_none(),
            UsageError(anyhow!("jobs take --set slurm.devices=N, and no --devices"))
        );
        let log = workflow.run_on_slurm(self.dry_run)?;
        context.out.show(&log)?;
        if log.has_queued_jobs() {
            context.suggest("status");
        }
        Ok(())
    }
}
