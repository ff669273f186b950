use anyhow::{Result, ensure};
use hvo_core::settings::Size;
use serde_json::json;

use super::context::{Context, DeviceFlag};
use crate::maintenance::{Check, Verdict, run_checks};

/// Check FFmpeg, the device, the operations that training needs, the encoders and the disk, and say how to fix faults
#[derive(clap::Args)]
#[command(after_help = "Example:\n  hvo doctor --pipeline cpu\n\nIt uses no network.")]
pub struct Args {
    #[command(flatten)]
    device: DeviceFlag,
}

impl Args {
    pub fn run(self, mut context: Context) -> Result<()> {
        context.default_to(Size::usual(self.device.choice.is_gpu()))?;
        let checks = run_checks(&context.workspace, &context.settings, self.device.choice);
        let line = |Check { name, verdict, found, remedy }: &Check| {
            let remedy = remedy.as_ref().map(|remedy| format!("{:22}{remedy}.\n", "")).unwrap_or_default();
            format!("{:9}{name:13}{found}\n{remedy}", ["ok", "warning", "FAULT"][*verdict as usize])
        };
        context.out.result(&json!({"checks": checks}), || checks.iter().map(line).collect())?;
        ensure!(checks.iter().all(|check| check.verdict != Verdict::Fault), "the check found a fault");
        Ok(())
    }
}
