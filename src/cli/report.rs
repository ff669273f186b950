use std::path::PathBuf;

use anyhow::Result;
use hvo_core::procedure::Split;
use serde_json::json;

use super::context::{Context, DeviceFlag};
use crate::report::{Options, THUMBNAILS, write};

/// Write a site about the datasets and runs, which opens from disk
#[derive(clap::Args)]
#[command(after_help = "Examples:
  hvo report
  hvo report --on test     (once you have done tuning)")]
pub struct Args {
    /// [default: report, in the workspace]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// The split on which runs and shortcuts are scored [default: validation]
    #[arg(long, value_name = "SPLIT")]
    on: Option<Split>,
    /// The most frames and images to show, of which an eighth open large. Doubts and duplicates get their images first,
    /// and rejected procedures show none
    #[arg(long, value_name = "N", default_value_t = THUMBNAILS)]
    thumbnails: usize,
    #[command(flatten)]
    device: DeviceFlag,
}

impl Args {
    pub fn run(self, context: Context) -> Result<()> {
        let mut options = Options::new(&context.settings, self.device.choice)?;
        options.split = self.on.unwrap_or(options.split);
        options.thumbnails = self.thumbnails;
        let page = write(&context.workspace, &self.out.unwrap_or(context.workspace.report()), &options)?;
        context
            .out
            .result(&json!({"file": page.to_string_lossy()}), || format!("Open {} in a browser.", page.display()))
    }
}
