use std::path::PathBuf;

use anyhow::{Result, ensure};
use serde_json::json;

use super::context::{Context, DeviceFlag};
use crate::console::count;
use crate::dataset::Dataset;
use crate::export::{Format, SourceFiles, export};
use crate::store::block_on;

/// Write a dataset in another form
#[derive(clap::Args)]
#[command(after_help = "Examples:
  hvo export --format parquet --out table
  hvo export --format links --out release
  hvo export --format benchmark --out benchmark --pipeline cpu")]
pub struct Args {
    /// A dataset's name or path
    #[arg(long, value_name = "D", default_value = "wikihvo")]
    dataset: PathBuf,
    #[arg(long)]
    format: Format,
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    #[command(flatten)]
    device: DeviceFlag,
}

impl Args {
    pub fn run(self, context: Context) -> Result<()> {
        let dataset = Dataset::open(&Dataset::locate(&context.workspace, &self.dataset)?)?;
        let procedures = dataset.entries.len();
        ensure!(procedures > 0, "the dataset {} is empty; `hvo stats` says why", dataset.manifest.name);
        let has = dataset.manifest.stats.contents;
        let extractor = if self.format == Format::Benchmark && has.has_media() {
            super::models::extractor(&context.settings, self.device.choice, &context.workspace.cache)?
        } else {
            None
        };
        let sources = block_on(SourceFiles::of(&context.workspace))?;
        let file = export(&dataset, self.format, &sources, extractor.as_deref(), &self.out)?;
        let fingerprint = dataset.manifest.stats.fingerprint;
        let result = json!({"file": file.to_string_lossy(), "procedures": procedures, "fingerprint": fingerprint});
        context.out.result(&result, || format!("Wrote {} to {}.", count(procedures, "procedure"), file.display()))
    }
}
