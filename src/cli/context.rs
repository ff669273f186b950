//! The global flags, and what they resolve to.

use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::Result;
use clap::ValueEnum;
use hvo_core::console::note;
use hvo_core::settings::{DeviceChoice, Size};
use hvo_core::workspace::Workspace;
use hvo_data::curate::Requirement;
use hvo_run::settings::{Layers, Settings};

use super::output::Output;
use crate::workflow::Project;

const DEFAULT_WORKSPACE: &str = "hvo-data";

// This has no doc comment, because clap would make it every command's description.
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

    /// Inserts pipelines before those of `--pipeline`.
    pub fn under(mut self, pipelines: Vec<PathBuf>) -> Self {
        self.pipeline.splice(..0, pipelines);
        self
    }

    fn layers(&self) -> Result<Layers> {
        let mut layers = Layers::default();
        layers.default_size = Size::usual(DeviceChoice::Auto.is_gpu());
        layers.load_releases(&self.root())?;
        let own_file = self.root().join("hvo.toml");
        if own_file.exists() {
            layers.add_file(&own_file)?;
        }
        for pipeline in &self.pipeline {
            layers.add_pipeline(pipeline)?;
        }
        for assignment in &self.set {
            layers.add_assignment(assignment)?;
        }
        Ok(layers)
    }

    /// The flags that choose settings, to be passed on to another command.
    pub fn settings_flags(&self) -> impl Iterator<Item = OsString> {
        let pipelines = self.pipeline.iter().flat_map(|pipeline| ["--pipeline".into(), pipeline.into()]);
        pipelines.chain(self.set.iter().flat_map(|assignment| ["--set".into(), assignment.into()]))
    }
}

#[derive(Clone, Copy, clap::Args)]
pub struct DeviceFlag {
    /// auto, cpu, cuda, cuda:N or mps. With auto, an NVIDIA GPU that is present must work
    #[arg(long = "device", default_value = "auto", value_name = "D")]
    pub choice: DeviceChoice,
}

#[derive(Clone, Copy, clap::Args)]
pub struct DevicesFlags {
    #[command(flatten)]
    pub device: DeviceFlag,
    /// Train each run in N processes, with one GPU each or on the CPU [default: those of torchrun or srun, or 1]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u8).range(1..=64))]
    pub devices: Option<u8>,
}

/// Marks an error as the command line's, for exit status 2.
#[derive(Debug, thiserror::Error)]
#[error("{0:#}")]
pub struct UsageError(pub anyhow::Error);

/// Ends `check --strict` with exit status 3.
#[derive(Debug, thiserror::Error)]
#[error("an order looks wrong")]
pub struct OrderAlarm;

/// Who runs a command. The next command is suggested only to a user.
#[derive(Clone, Copy, PartialEq)]
pub enum Caller {
    User,
    Demo,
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
        let layers = globals.layers().map_err(UsageError)?;
        let settings = layers.resolve().map_err(UsageError)?;
        let workspace = Workspace::new(&globals.root(), &settings.folders);
        let out = Output { is_json: globals.json };
        Ok(Self { caller, globals, layers, settings, workspace, out })
    }

    pub fn project(&self) -> Project {
        Project { workspace: self.workspace.clone(), layers: self.layers.clone(), settings: self.settings.clone() }
    }

    /// Applies a flag that stands for a setting. Flags are the last layer.
    pub fn set(&mut self, key: &str, value: Option<impl Into<toml::Value>>) -> Result<()> {
        if let Some(value) = value {
            self.layers.set(key, value);
            self.settings = self.layers.resolve().map_err(UsageError)?;
        }
        Ok(())
    }

    /// Sets the size to use if none is named.
    pub fn default_to(&mut self, size: Size) -> Result<()> {
        self.layers.default_size = size;
        self.settings = self.layers.resolve().map_err(UsageError)?;
        Ok(())
    }

    /// Applies `--require` to every dataset.
    pub fn require(&mut self, requirement: Option<Requirement>) -> Result<()> {
        let medium = requirement.and_then(|medium| medium.to_possible_value());
        let keys: Vec<String> = self.settings.datasets.keys().map(|name| format!("dataset.{name}.require")).collect();
        keys.iter().try_for_each(|key| self.set(key, medium.as_ref().map(|medium| medium.get_name())))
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
