use std::path::PathBuf;

use anyhow::{Result, ensure};
use serde_json::json;

use super::context::Context;
use crate::console::count;
use crate::dataset::Dataset;
use crate::dataset::export::{RECORDS, write_records};

/// Write a dataset in another form
#[derive(clap::Args)]
#[command(after_help = "Example:\n  hvo export --format jsonl --out release")]
pub struct Args {
    /// A dataset's name or path
    #[arg(long, value_name = "D", default_value = "wikihvo")]
    dataset: PathBuf,
    #[arg(long)]
    format: Format,
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    /// procedures.jsonl: the records with their splits, and their pictures and MP4s in media/
    Jsonl,
}

impl Args {
    pub fn run(self, context: Context) -> Result<()> {
        let dataset = Dataset::open(&Dataset::locate(&context.workspace, &self.dataset)?)?;
        let procedures = dataset.entries.len();
        ensure!(procedures > 0, "the dataset {} is empty; `hvo stats` says why", dataset.manifest.name);
        match self.format {
            Format::Jsonl => write_records(&dataset, &self.out)?,
        }
        let file = self.out.join(RECORDS);
        let result = json!({"file": file.to_string_lossy(), "procedures": procedures, "fingerprint": dataset.manifest.stats.fingerprint});
        context.out.result(&result, || format!("Wrote {} to {}.", count(procedures, "procedure"), file.display()))
    }
}
