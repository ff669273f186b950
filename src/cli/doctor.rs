use anyhow::{Result, ensure};
use serde_json::json;

use super::context::Context;
use crate::doctor::{Check, Verdict, examine};

/// Check FFmpeg, the device and each kind of work that training gives it, the pipeline's models and the disk, and say how to mend what is wrong
#[derive(clap::Args)]
#[command(after_help = "Example:\n  hvo doctor --pipeline cpu\n\nIt uses no network.")]
pub struct Args {
    #[cfg(feature = "train")]
    #[command(flatten)]
    device: super::train::DeviceFlag,
}

impl Args {
    #[cfg(feature = "train")]
    fn training(&self, context: &Context) -> Result<Vec<Check>> {
        let mut layers = context.layers.clone();
        layers.default_size = crate::pipeline::Size::usual(self.device.choice.is_gpu());
        Ok(crate::doctor::training(&layers.resolve()?, self.device.choice))
    }

    #[cfg(not(feature = "train"))]
    fn training(&self, _: &Context) -> Result<Vec<Check>> {
        Ok(crate::doctor::without_libtorch())
    }

    pub fn run(self, context: Context) -> Result<()> {
        let checks = examine(&context.workspace, self.training(&context)?);
        let line = |Check { name, verdict, found, remedy }: &Check| {
            let remedy = remedy.as_ref().map(|remedy| format!("{:22}{remedy}.\n", "")).unwrap_or_default();
            format!("{:9}{name:13}{found}\n{remedy}", ["ok", "warning", "FAULT"][*verdict as usize])
        };
        context.out.result(&json!({"checks": checks}), || checks.iter().map(line).collect())?;
        ensure!(checks.iter().all(|check| check.verdict != Verdict::Fault), "the check found a fault");
        Ok(())
    }
}
