use std::path::PathBuf;

use anyhow::{Result, ensure};
use serde_json::json;

use super::context::{Context, block_on};
use crate::console::count;
use crate::dataset::Dataset;
use crate::export::{Extractor, Format, SourceFiles, export};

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
    #[cfg(feature = "train")]
    #[command(flatten)]
    device: super::train::DeviceFlag,
}

impl Args {
    /// VOTA's picture encoder, so that the two share a cache.
    #[cfg(feature = "train")]
    fn extractor(&self, context: &Context) -> Result<Option<Box<dyn Extractor>>> {
        let vota = &context.settings.vota;
        let compute = hvo_model::compute::Compute::for_features(self.device.choice.open()?, vota.train.precision);
        crate::run::extractor(&vota.inputs.vision_encoder, compute, &context.workspace.cache).map(Some)
    }

    #[cfg(not(feature = "train"))]
    fn extractor(&self, _: &Context) -> Result<Option<Box<dyn Extractor>>> {
        crate::console::note!("This hvo was built without the `train` feature, so the benchmark has no features.");
        Ok(None)
    }

    pub fn run(self, context: Context) -> Result<()> {
        let dataset = Dataset::open(&Dataset::locate(&context.workspace, &self.dataset)?)?;
        let procedures = dataset.entries.len();
        ensure!(procedures > 0, "the dataset {} is empty; `hvo stats` says why", dataset.manifest.name);
        let has = dataset.manifest.stats.contents;
        let has_features =
            self.format == Format::Benchmark && (has.picture || has.frames) && context.settings.vota.inputs.vision;
        let extractor = if has_features { self.extractor(&context)? } else { None };
        let sources = block_on(SourceFiles::of(&context.workspace))?;
        let file = export(&dataset, self.format, &sources, extractor.as_deref(), &self.out)?;
        let fingerprint = dataset.manifest.stats.fingerprint;
        let result = json!({"file": file.to_string_lossy(), "procedures": procedures, "fingerprint": fingerprint});
        context.out.result(&result, || format!("Wrote {} to {}.", count(procedures, "procedure"), file.display()))
    }
}
