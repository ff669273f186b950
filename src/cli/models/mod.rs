//! The commands that run a model, and what the other commands get from libtorch.

mod align;
mod check;
mod choice;
mod compare;
mod demo;
mod demo_site;
mod eval;
mod graph;
mod order;
mod own_steps;
mod prefetch;
mod train;
mod transcribe;

use anyhow::Result;
use hvo_run::distributed::run_distributed;
pub use hvo_run::features::extractor;
use hvo_run::run::follow;
use hvo_run::settings::Settings;

pub use self::align::align_fn;
use super::context::{Context, DevicesFlags};

#[derive(clap::Subcommand)]
pub enum Command {
    Train(train::Args),
    Eval(eval::Args),
    Compare(compare::Args),
    Order(order::Args),
    Check(check::Args),
    Graph(graph::Args),
    Transcribe(transcribe::Args),
    Align(align::Args),
    Prefetch(prefetch::Args),
    Demo(demo::Args),
}

impl Command {
    pub fn run(self, context: Context) -> Result<()> {
        match self {
            Self::Train(args) => {
                let (settings, devices) = (context.settings.clone(), args.devices);
                with_libtorch(|| on_devices(devices, &settings, || args.run(context)))
            }
            Self::Eval(args) => with_libtorch(|| args.run(context)),
            Self::Compare(args) => with_libtorch(|| args.run(context)),
            Self::Order(args) => with_libtorch(|| args.run(context)),
            Self::Check(args) => with_libtorch(|| args.run(context)),
            Self::Graph(args) => with_libtorch(|| args.run(context)),
            Self::Transcribe(args) => with_libtorch(|| args.run(context)),
            Self::Align(args) => with_libtorch(|| args.run(context)),
            Self::Prefetch(args) => args.run(context),
            Self::Demo(args) => args.run(context),
        }
    }
}

/// tch reports libtorch's failures by panicking. They become errors, without a panic's message.
pub fn with_libtorch(command: impl FnOnce() -> Result<()>) -> Result<()> {
    hvo_model::compute::prepare_process();
    hvo_model::compute::catch_torch_panic(command)
}

/// Runs a command that may train in several processes. Rank 0 runs the command, and the others only join its training.
pub fn on_devices(flags: DevicesFlags, settings: &Settings, command: impl FnOnce() -> Result<()>) -> Result<()> {
    let count = flags.devices.map(usize::from);
    run_distributed(count, flags.device.choice, command, |task, device, group| follow(task, settings, device, group))
}
