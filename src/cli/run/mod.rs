mod data;
mod forecast;
pub mod job;
#[cfg_attr(not(feature = "train"), path = "no_models.rs")]
mod models;
mod needs;
#[cfg(feature = "train")]
mod planned;
mod submit;
#[cfg(feature = "train")]
mod tables;

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::PathBuf;

use anyhow::Result;
use serde::Serialize;
use serde_json::json;

use self::forecast::Forecast;
use self::models::Models;
use self::needs::Needs;
use super::context::{Caller, Context, Globals};
use super::output::table;
use crate::cluster::Submission;
use crate::console::note;
use crate::curate::Requirement;
use crate::dataset::{MANIFEST, Manifest};
use crate::source::read_text;
use crate::stamps::{Stamp, state_of_files};
use crate::workspace::names_in;

/// Do every stage of a pipeline that is out of date: import, crawl, build, train, eval, table and report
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
    /// List the stages that are out of date, the missing inputs, and the disk and time needed; do nothing
    #[arg(long)]
    dry_run: bool,
    /// Where the stages from the build on are done
    #[arg(long, default_value = "local")]
    executor: Executor,
    #[cfg(feature = "train")]
    #[command(flatten)]
    device: super::train::DeviceFlag,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Executor {
    /// Here, one after another
    Local,
    /// As jobs, under the settings of [slurm]. A dry run prints their scripts
    Slurm,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
enum State {
    UpToDate,
    Done,
    /// In a dry run.
    Due,
    /// On a cluster.
    Queued,
}

#[derive(Serialize)]
struct Stage {
    stage: String,
    state: State,
}

pub struct Runner {
    pub context: Context,
    pub is_dry_run: bool,
    stages: Vec<Stage>,
    pub needs: Needs,
    /// By dataset, once a dry run has passed over a build whose store is complete.
    forecasts: BTreeMap<String, Forecast>,
}

/// A run that a cluster is to train or score.
pub struct DueRun {
    name: String,
    init: Option<String>,
    /// Those of a frozen picture encoder.
    reads_features: bool,
}

impl Args {
    pub fn run(self, globals: Globals) -> Result<()> {
        let mut context = Context::new(globals.under(self.pipelines), Caller::User)?;
        context.require(self.require)?;
        #[cfg(feature = "train")]
        planned::settle_size(&mut context, self.device.choice, self.executor)?;
        let mut runner = Runner::new(context, self.dry_run);
        runner.note_missing_sources();
        let models = Models::plan(
            &mut runner,
            #[cfg(feature = "train")]
            self.device.choice,
        )?;
        runner.stop_for_missing_inputs()?;
        let (workspace, is_queued) = (&runner.context.workspace, self.executor == Executor::Slurm);
        let submission = Submission::of(&workspace.root);
        let _claim = match (self.dry_run, is_queued) {
            (true, _) => None,
            (false, true) => Some(submission.claim(workspace)?),
            (false, false) => submission.ensure_idle().map(|()| None)?,
        };

        runner.import()?;
        runner.crawl()?;
        if is_queued && runner.submit(&models)? {
            return Ok(());
        }
        runner.build()?;
        let tables = models.work(&mut runner)?;
        runner.report()?;
        runner.sum_up(&tables)
    }
}

impl Runner {
    fn new(context: Context, is_dry_run: bool) -> Self {
        Self { context, is_dry_run, stages: Vec::new(), needs: Needs::default(), forecasts: BTreeMap::new() }
    }

    /// A dry run goes on, to list them with the rest.
    pub fn stop_for_missing_inputs(&self) -> Result<()> {
        if self.is_dry_run { Ok(()) } else { self.needs.ensure_nothing_lacks() }
    }

    /// The stages, and in a dry run what they need: as JSON and as text.
    fn summary(&self) -> (serde_json::Value, String) {
        let row = |Stage { stage, state }: &Stage| {
            [stage.clone(), ["up to date", "done", "due", "queued"][*state as usize].into()]
        };
        let (mut result, mut text) = (json!({"stages": self.stages}), table(2, self.stages.iter().map(row)));
        if self.is_dry_run {
            result["needs"] = json!(self.needs);
            text += &self.needs.describe();
        }
        (result, text)
    }

    /// `tables` are names, each with its text file.
    fn sum_up(&self, tables: &[(String, PathBuf)]) -> Result<()> {
        let (mut result, mut text) = self.summary();
        for (name, file) in tables {
            result["tables"][name] = json!(file.with_extension("json").to_string_lossy());
            text += &format!(
                "\n{}It is in {}, and beside it as .md, .tex, .csv and .json.\n",
                read_text(file)?,
                file.display()
            );
        }
        self.context.out.result(&result, || text)
    }

    /// Does `work` unless the stage is current. In a dry run it is only listed.
    pub fn stage(&mut self, name: String, is_current: bool, work: impl FnOnce(&Self) -> Result<()>) -> Result<()> {
        let state = match (is_current, self.is_dry_run) {
            (true, _) => State::UpToDate,
            (false, true) => State::Due,
            (false, false) => {
                note!("\n== {name}");
                work(self).map(|()| State::Done)?
            }
        };
        self.stages.push(Stage { stage: name, state });
        Ok(())
    }

    /// Whether a dry run has passed over a stage whose name starts so. What follows from it cannot be told yet.
    pub fn is_due(&self, stage: &str) -> bool {
        self.stages.iter().any(|earlier| earlier.state == State::Due && earlier.stage.starts_with(stage))
    }

    /// Runs a command under this one's settings.
    pub fn hvo(&self, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Result<()> {
        let own = ["hvo".into(), "--workspace".into(), OsString::from(&self.context.workspace.root)];
        let arguments = arguments.into_iter().map(|argument| argument.as_ref().to_owned());
        super::run(own.into_iter().chain(self.context.globals.settings_flags()).chain(arguments), Caller::Pipeline)
    }

    fn report(&mut self) -> Result<()> {
        let stamp = |runner: &Self| {
            let workspace = &runner.context.workspace;
            let datasets = names_in(&workspace.datasets, MANIFEST).into_iter();
            let datasets: Vec<_> = datasets.map(|name| Manifest::read(&workspace.datasets.join(name)).ok()).collect();
            Stamp::new(workspace, "report", &(datasets, state_of_files([&*workspace.runs, &workspace.report()])))
        };
        self.stage("report".into(), !self.is_due("") && stamp(self).is_current(), |runner| {
            runner.hvo(["report"])?;
            stamp(runner).put()
        })
    }
}
