use anyhow::Result;

use super::context::{DeviceFlag, Globals};
use crate::workflow::slurm::do_task;

#[derive(clap::Args)]
pub struct Args {
    name: String,
    /// In an array
    #[arg(long, default_value = "0")]
    task: usize,
    #[command(flatten)]
    device: DeviceFlag,
}

impl Args {
    pub fn run(self, globals: Globals) -> Result<()> {
        do_task(&globals.root(), &self.name, self.task, self.device.choice)
    }
}
