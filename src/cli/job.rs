use anyhow::Result;
use hvo_run::settings::Layers;

use super::context::{DevicesFlags, Globals};
use super::models::on_devices;
use crate::workflow::slurm::run_task;

#[derive(clap::Args)]
pub struct Args {
    name: String,
    /// The task's index in a job array
    #[arg(long, default_value = "0")]
    task: usize,
    #[command(flatten)]
    devices: DevicesFlags,
}

impl Args {
    pub fn run(self, globals: Globals) -> Result<()> {
        let task = || run_task(&globals.root(), &self.name, self.task, self.devices.device.choice);
        on_devices(self.devices, &Layers::default().resolve()?, task)
    }
}
