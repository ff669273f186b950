use anyhow::{Result, ensure};
use serde_json::json;

use super::context::Context;
use crate::doctor::{Check, Verdict, examine};

/// Check FFmpeg, libtorch, CUDA, the pipeline's models and the disk, and say how to mend what is wrong
#[derive(clap::Args)]
#[command(after_help = "Example:\n  hvo doctor --pipeline cpu\n\nIt uses no network.")]
pub struct Args {}

impl Args {
    pub fn run(self, context: Context) -> Result<()> {
        let checks = examine(&context.workspace, &context.settings);
        let line = |Check { name, verdict, found, remedy }: &Check| {
            let remedy = remedy.as_ref().map(|remedy| format!("{:20}{remedy}.\n", "")).unwrap_or_default();
            format!("{:9}{name:11}{found}\n{remedy}", ["ok", "warning", "FAULT"][*verdict as usize])
        };
        context.out.result(&json!({"checks": checks}), || checks.iter().map(line).collect())?;
        ensure!(checks.iter().all(|check| check.verdict != Verdict::Fault), "the check found a fault");
        Ok(())
    }
}
