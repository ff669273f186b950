//! The global flags, and what they resolve to.

use std::ffi::OsString;
use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::Result;
use clap::ValueEnum;

use super::output::Output;
use crate::console::note;
use crate::curate::Requirement;
use crate::pipeline::{Layers, Settings};
use crate::release::Release;
use crate::workspace::Workspace;

const DEFAULT_WORKSPACE: &str = "hvo-data";
/// Each worker is a process with a decoder's memory.
const MAX_WORKERS: usize = 256;

// No doc comment: clap would make it every command's description.
#[derive(Clone, Debug, clap::Args)]
pub struct Globals {
    /// The folder of the store, datasets and runs [default: hvo-data]
    #[arg(long, value_name = "DIR")]
    workspace: Option<PathBuf>,
    /// Settings to layer on: a size (paper, base or cpu), a recipe, or a TOML file [default: paper on a GPU, else cpu]
    #[arg(long, value_name = "NAME|FILE")]
    pipeline: Vec<PathBuf>,
    /// One setting, such as media.frames=8
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

impl Globals {
    pub fn root(&self) -> PathBuf {
        self.workspace.clone().unwrap_or(DEFAULT_WORKSPACE.into())
    }

    pub fn extend(&mut self, later: Self) {
        self.workspace = later.workspace.or(self.workspace.take());
        self.pipeline.extend(later.pipeline);
        self.set.extend(later.set);
        self.json |= later.json;
    }

    /// With a pipeline before those of `--pipeline`.
    pub fn under(mut self, pipelines: Vec<PathBuf>) -> Self {
        self.pipeline.splice(..0, pipelines);
        self
    }

    /// The flags that choose settings, to be passed on to another command.
    pub fn settings_flags(&self) -> impl Iterator<Item = OsString> {
        let pipelines = self.pipeline.iter().flat_map(|pipeline| ["--pipeline".into(), pipeline.into()]);
        pipelines.chain(self.set.iter().flat_map(|assignment| ["--set".into(), assignment.into()]))
    }
}

/// Marks an error as the command line's, for exit status 2.
#[derive(Debug, thiserror::Error)]
#[error("{0:#}")]
pub struct WrongUsage(pub anyhow::Error);

/// Who runs a command. Only for the user does it end by naming the next one.
#[derive(Clone, Copy, PartialEq)]
pub enum Caller {
    User,
    #[cfg(feature = "train")]
    Demo,
    Pipeline,
}

pub struct Context {
    caller: Caller,
    pub globals: Globals,
    pub layers: Layers,
    pub settings: Settings,
    pub workspace: Workspace,
    pub out: Output,
}

impl Context {
    pub fn new(globals: Globals, caller: Caller) -> Result<Self> {
        let root = globals.root();
        let layer = || {
            let (mut layers, own_file) = (Layers::default(), root.join("hvo.toml"));
            let releases = Release::pipelines(&root);
            if !releases.is_empty() {
                ["wikihvo", "pairwise"].iter().for_each(|name| layers.set(&format!("dataset.{name}.enabled"), false));
            }
            releases.iter().try_for_each(|file| layers.add_file(file))?;
            if own_file.exists() {
                layers.add_file(&own_file)?;
            }
            globals.pipeline.iter().try_for_each(|pipeline| layers.add_pipeline(pipeline))?;
            globals.set.iter().try_for_each(|assignment| layers.add_assignment(assignment))?;
            Ok(layers)
        };
        let layers = layer().map_err(WrongUsage)?;
        Self::with_layers(globals, layers, caller)
    }

    /// Under the settings that a cluster's job was queued with, whatever the files say by now.
    pub fn of_job(globals: Globals, layers: Layers) -> Result<Self> {
        Self::with_layers(globals, layers, Caller::Pipeline)
    }

    fn with_layers(globals: Globals, layers: Layers, caller: Caller) -> Result<Self> {
        let settings = layers.resolve().map_err(WrongUsage)?;
        let workspace = Workspace::new(&globals.root(), &settings.folders);
        let out = Output { is_json: globals.json, is_aside: caller == Caller::Pipeline };
        Ok(Self { caller, globals, layers, settings, workspace, out })
    }

    /// Applies a flag that stands for a setting. Flags are the last layer.
    pub fn set(&mut self, key: &str, value: Option<impl Into<toml::Value>>) -> Result<()> {
        if let Some(value) = value {
            self.layers.set(key, value);
            self.settings = self.layers.resolve().map_err(WrongUsage)?;
        }
        Ok(())
    }

    /// As [`crate::run::settle_size`].
    #[cfg(feature = "train")]
    pub fn settle_size(&mut self, runs: &[crate::run::RunFolder], is_on_a_gpu: bool) -> Result<()> {
        crate::run::settle_size(&mut self.layers, runs, is_on_a_gpu)?;
        self.settings = self.layers.resolve().map_err(WrongUsage)?;
        Ok(())
    }

    /// Applies `--require` to every dataset, also in the flags that are passed on.
    pub fn require(&mut self, requirement: Option<Requirement>) -> Result<()> {
        let medium =
            requirement.and_then(|medium| medium.to_possible_value()).map(|medium| medium.get_name().to_owned());
        let keys: Vec<String> = self.settings.datasets.keys().map(|name| format!("dataset.{name}.require")).collect();
        self.globals.set.extend(keys.iter().filter_map(|key| Some(format!("{key}={}", medium.as_ref()?))));
        keys.iter().try_for_each(|key| self.set(key, medium.clone()))
    }

    pub fn suggest(&self, command: &str) {
        if self.caller == Caller::User {
            note!("Next: {}", self.command_line(command));
        }
    }

    /// `hvo COMMAND` as it would be typed to work on this workspace.
    pub fn command_line(&self, command: &str) -> String {
        let quoted = |path: &PathBuf| shlex::try_quote(&path.to_string_lossy()).unwrap_or_default().into_owned();
        let workspace = self.globals.workspace.as_ref().map(|path| format!(" --workspace {}", quoted(path)));
        format!("hvo {command}{}", workspace.unwrap_or_default())
    }
}

/// `--jobs`, or one for each core.
pub fn workers(jobs: Option<NonZeroUsize>) -> usize {
    jobs.or(std::thread::available_parallelism().ok()).map_or(1, usize::from).min(MAX_WORKERS)
}

pub fn block_on<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::runtime::Runtime::new()?.block_on(work)
}
