use std::process::Command;

use anyhow::{Result, ensure};
use hvo_core::workspace::files::{Durability, write_atomically};
use hvo_run::settings::TEMPLATE;
use serde_json::json;

use super::context::Context;

/// The GPU memory that the size `paper` needs. Weights, gradients and AdamW state take about 5 GB, plus activations.
const PAPER_MEGABYTES: u32 = 15_000;

/// Write a commented hvo.toml into the workspace, with the size that suits this machine
#[derive(clap::Args)]
#[command(after_help = "Example:\n  hvo init --workspace cooking")]
pub struct Args {
    /// [default: by the memory of the first NVIDIA GPU]
    #[arg(long, value_parser = ["paper", "base", "cpu"])]
    size: Option<String>,
}

impl Args {
    pub fn run(self, context: Context) -> Result<()> {
        let file = context.workspace.root.join("hvo.toml");
        ensure!(!file.exists(), "{} exists already; edit it, or remove it first", file.display());
        let size = self.size.as_deref().unwrap_or_else(|| match gpu_megabytes() {
            None => "cpu",
            Some(PAPER_MEGABYTES..) => "paper",
            Some(_) => "base",
        });
        write_atomically(&file, TEMPLATE.replace("SIZE", size).as_bytes(), Durability::Synced)?;
        let result = json!({"file": file.to_string_lossy(), "size": size});
        context.out.result(&result, || {
            format!("Wrote {}, with the size `{size}`. Name your material under [sources].", file.display())
        })?;
        context.suggest("run");
        Ok(())
    }
}

fn gpu_megabytes() -> Option<u32> {
    let listed =
        Command::new("nvidia-smi").args(["--query-gpu=memory.total", "--format=csv,noheader,nounits"]).output();
    str::from_utf8(&listed.ok()?.stdout).ok()?.lines().next()?.trim().parse().ok()
}
