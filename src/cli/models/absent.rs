//! Replaces this module in a build without libtorch.

use std::path::Path;

use anyhow::{Result, bail};
use hvo_core::console::note;
use hvo_core::settings::DeviceChoice;
use hvo_data::export::FeatureExtractor;
use hvo_data::import::AlignFn;
use hvo_run::settings::Settings;

use super::context::{Context, DevicesFlags};

const ABSENT: &str = "this hvo was built without the `train` feature; `make build` includes it";

#[derive(clap::Subcommand)]
pub enum Command {
    #[command(hide = true, aliases = ["eval", "compare", "order", "check", "graph", "transcribe", "align", "prefetch", "demo"])]
    Train {
        #[arg(allow_hyphen_values = true)]
        _ignored: Vec<std::ffi::OsString>,
    },
}

impl Command {
    pub fn run(self, _: Context) -> Result<()> {
        bail!(ABSENT)
    }
}

pub fn align_fn(_: &Context, _: DeviceChoice, _: Option<&str>, _: Option<&str>) -> Result<AlignFn> {
    bail!(ABSENT)
}

pub fn with_libtorch(command: impl FnOnce() -> Result<()>) -> Result<()> {
    command()
}

pub fn on_devices(_: DevicesFlags, _: &Settings, command: impl FnOnce() -> Result<()>) -> Result<()> {
    command()
}

pub fn extractor(_: &Settings, _: DeviceChoice, _: &Path) -> Result<Option<Box<dyn FeatureExtractor>>> {
    note!("This hvo was built without the `train` feature, so the benchmark has no features.");
    Ok(None)
}
