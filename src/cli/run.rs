use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::Serialize;
use serde_json::json;

use super::context::{Caller, Context, Globals, block_on};
use super::output::table;
use super::run_needs::Needs;
use crate::console::note;
use crate::curate::Requirement;
use crate::dataset::{MANIFEST, Manifest};
use crate::digest::Digest;
use crate::source::{name_of, read_text};
use crate::stamps::{Stamp, inputs_of_build, state_of_files};
use crate::store::Store;
use crate::workspace::names_in;

/// Do every stage of a pipeline that is out of date: import, crawl, build, train, eval, table and report
#[derive(clap::Args)]
#[command(after_help = "Examples:
  hvo run cpu
  hvo run experiment.toml --dry-run
  hvo run vota-table-2 cpu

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
    #[cfg(feature = "train")]
    #[command(flatten)]
    device: super::train::DeviceFlag,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
enum State {
    UpToDate,
    Done,
    /// In a dry run.
    Due,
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
}

impl Args {
    pub fn run(self, globals: Globals) -> Result<()> {
        let mut context = Context::new(globals.under(self.pipelines), Caller::User)?;
        context.require(self.require)?;
        let mut runner = Runner { context, is_dry_run: self.dry_run, stages: Vec::new(), needs: Needs::default() };
        runner.note_missing_sources();
        #[cfg(feature = "train")]
        let runs = super::run_models::plan(&mut runner)?;
        #[cfg(not(feature = "train"))]
        anyhow::ensure!(
            runner.context.settings.runs.is_empty() && runner.context.settings.tables.is_empty(),
            "the pipeline has runs or tables, and this hvo was built without `train`"
        );

        runner.stop_for_missing_inputs()?;
        runner.import()?;
        runner.crawl()?;
        runner.build()?;
        #[cfg(feature = "train")]
        let tables = super::with_libtorch(|| {
            super::run_models::train_and_score(&mut runner, &runs, self.device.choice)?;
            super::run_tables::make_tables(&mut runner, self.device.choice)
        })?;
        #[cfg(not(feature = "train"))]
        let tables: Vec<(String, PathBuf)> = Vec::new();
        runner.report()?;
        runner.sum_up(&tables)
    }
}

impl Runner {
    fn note_missing_sources(&mut self) {
        let Context { workspace, settings, .. } = &self.context;
        for path in settings.sources.import.iter().filter(|path| !path.exists()) {
            self.needs.lack(
                format!("sources.import names {}, which is not there", path.display()),
                &settings.needs.procedures,
            );
        }
        if self.has_no_source()
            && !Store::path(workspace).exists()
            && names_in(&workspace.datasets, MANIFEST).is_empty()
        {
            self.needs.lack("there is nothing to start from".into(), &settings.needs.procedures);
        }
    }

    fn has_no_source(&self) -> bool {
        let sources = &self.context.settings.sources;
        sources.import.is_empty() && sources.crawl.is_empty()
    }

    /// A dry run goes on, to list them with the rest.
    pub fn stop_for_missing_inputs(&self) -> Result<()> {
        if self.is_dry_run { Ok(()) } else { self.needs.ensure_nothing_lacks() }
    }

    /// `tables` are names, each with its text file.
    fn sum_up(&self, tables: &[(String, PathBuf)]) -> Result<()> {
        let row =
            |Stage { stage, state }: &Stage| [stage.clone(), ["up to date", "done", "due"][*state as usize].into()];
        let (mut result, mut text) = (json!({"stages": self.stages}), table(2, self.stages.iter().map(row)));
        if self.is_dry_run {
            result["needs"] = json!(self.needs);
            text += &self.needs.describe();
        }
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

    /// `None` without a store.
    fn ask<T>(&self, question: impl AsyncFnOnce(&mut Store) -> Result<T>) -> Result<Option<T>> {
        let workspace = &self.context.workspace;
        let answer = || block_on(async { question(&mut Store::read(workspace).await?).await });
        Store::path(workspace).exists().then(answer).transpose()
    }

    fn import(&mut self) -> Result<()> {
        let sources = self.context.settings.sources.clone();
        let media = Some(&*sources.media).filter(|folder| !folder.as_os_str().is_empty());
        for path in &sources.import {
            let stamp = |runner: &Self| runner.stamp_of_import(path, media);
            self.stage(format!("import {}", name_of(path)), path.exists() && stamp(self)?.is_current(), |runner| {
                let media = media.into_iter().flat_map(|folder| [Path::new("--media"), folder]);
                runner.hvo([Path::new("import")].into_iter().chain(media).chain([Path::new("--"), path]))?;
                stamp(runner)?.put()
            })?;
        }
        Ok(())
    }

    /// Follows the source, the local media that it named, and what the store still has of it.
    fn stamp_of_import(&self, path: &Path, media: Option<&Path>) -> Result<Stamp> {
        let (collection, mut named, mut procedures) = (name_of(path), Vec::new(), 0);
        self.ask(async |store| {
            let note = |stored: crate::store::Stored| {
                if stored.collection == collection {
                    let local = stored.procedure.media().filter(|url| url.scheme() == "file");
                    named.extend(local.flat_map(url::Url::to_file_path));
                    procedures += 1;
                }
            };
            store.for_each_procedure(note).await
        })?;
        let (source, workspace) = (path.canonicalize()?, &self.context.workspace);
        let media = media.map(std::path::absolute).transpose()?;
        let files = state_of_files([&source].into_iter().chain(&media).chain(&named).map(PathBuf::as_path));
        let stage = format!("import-{}", Digest::of(source.as_os_str().as_encoded_bytes()).short());
        Ok(Stamp::new(workspace, &stage, &(files, procedures)))
    }

    /// Only from the pipeline's own addresses, or to finish what the store has queued: never from `crawl.start`.
    fn crawl(&mut self) -> Result<()> {
        let starts = self.context.settings.sources.crawl.clone();
        let tallies = self.ask(async |store| store.tallies().await)?.unwrap_or_default();
        if starts.is_empty() && tallies.is_empty() {
            return Ok(());
        }
        let Context { workspace, settings, .. } = &self.context;
        let lists = state_of_files(starts.iter().map(Path::new));
        let stamp = Stamp::new(workspace, "crawl", &(&starts, lists, &settings.datasets, settings.media.picture));
        let is_finished =
            !tallies.is_empty() && tallies.iter().all(|tally| tally.state != crate::store::State::Waiting);
        self.stage("crawl".into(), is_finished && stamp.is_current(), |runner| {
            runner.hvo(["crawl", "--"].into_iter().chain(starts.iter().map(String::as_str)))?;
            stamp.put()
        })
    }

    fn build(&mut self) -> Result<()> {
        let Context { workspace, settings, .. } = &self.context;
        let inputs = self.ask(async |store| inputs_of_build(store, workspace, settings).await)?;
        if inputs.is_none() && !self.is_due("") && !names_in(&workspace.datasets, MANIFEST).is_empty() {
            return Ok(());
        }
        let is_current = inputs.is_some_and(|inputs| Stamp::of_build(workspace, settings, inputs).is_current());
        self.stage("build".into(), is_current && !self.is_due(""), |runner| runner.hvo(["build"]))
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
