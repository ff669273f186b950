use std::path::PathBuf;

use anyhow::{Result, anyhow, ensure};
use hvo_core::console::count;
use hvo_data::dataset::{Dataset, upload};
use hvo_data::export::{FeatureExtractor, Format, ModelInputs, SourceFiles, export};
use hvo_data::remote::{Remote, is_url};
use hvo_data::store::block_on;
use serde_json::json;

use super::context::{Context, DeviceFlag, UsageError};
use super::{Program, models, with_models};

/// Write a dataset in another format, or publish it to S3
#[derive(clap::Args)]
#[command(after_help = "Examples:
  hvo export --format parquet --out table
  hvo export --format links --out release
  hvo export --format benchmark --out benchmark --pipeline cpu
  hvo export --format chat --out chat
  hvo export --out s3://bucket/wikihvo")]
pub struct Args {
    /// A dataset's name, path or URL
    #[arg(long, value_name = "D", default_value = "wikihvo")]
    dataset: PathBuf,
    /// The format to write. It is required if --out is a folder
    #[arg(long)]
    format: Option<Format>,
    /// A folder; or s3://BUCKET/FOLDER, which takes the dataset as it is
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    #[command(flatten)]
    device: DeviceFlag,
}

impl Args {
    pub fn run<P: Program>(self, context: Context) -> Result<()> {
        let wrong = |message: &'static str| Err(UsageError(anyhow!(message)).into());
        match (self.format, is_url(&self.out)) {
            (None, true) => {
                self.write(&context, |dataset| Ok(upload(dataset, &Remote::at(&self.out.to_string_lossy())?)?.into()))
            }
            (Some(format @ Format::Benchmark), false) => with_models::<P>(|| {
                self.write(&context, |dataset| {
                    let extractor =
                        || models::extractor(&context.settings, self.device.choice, &context.workspace.cache);
                    let extractor = dataset.manifest.stats.contents.has_media().then(extractor).transpose()?.flatten();
                    self.export(&context, dataset, format, extractor.as_deref())
                })
            }),
            (Some(format), false) => self.write(&context, |dataset| self.export(&context, dataset, format, None)),
            (None, false) => wrong("an export to a folder needs a --format"),
            (Some(_), true) => wrong("a URL takes the dataset as it is, with no --format"),
        }
    }

    fn export(
        &self,
        context: &Context,
        dataset: &Dataset,
        format: Format,
        extractor: Option<&dyn FeatureExtractor>,
    ) -> Result<PathBuf> {
        let models = ModelInputs { extractor, question: context.settings.question() };
        export(dataset, format, &block_on(SourceFiles::of(&context.workspace))?, &models, &self.out)
    }

    /// `write` returns the path to show to the user.
    fn write(&self, context: &Context, write: impl FnOnce(&Dataset) -> Result<PathBuf>) -> Result<()> {
        let dataset = Dataset::find(&context.workspace, &self.dataset)?;
        let procedures = dataset.entries.len();
        ensure!(procedures > 0, "the dataset {} is empty; `hvo stats` says why", dataset.manifest.name);
        let file = write(&dataset)?;
        let fingerprint = dataset.manifest.stats.fingerprint;
        let result = json!({"file": file.to_string_lossy(), "procedures": procedures, "fingerprint": fingerprint});
        context.out.result(&result, || format!("Wrote {} to {}.", count(procedures, "procedure"), file.display()))
    }
}
