//! Exports a dataset to other formats.

mod benchmark;
mod chat;
mod clips;
mod columns;
mod json;
mod parquet;

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use hvo_core::workspace::files::create_folder;
use hvo_core::workspace::output::Output;

pub use self::benchmark::{FeatureExtractor, opaque_ids};
pub use self::chat::QuestionSettings;
pub use self::clips::SourceFiles;
use crate::dataset::{Dataset, Manifest};
use crate::release::{self, Release};

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Format {
    /// procedures.jsonl: the records with their splits, and their pictures and clips in media/
    Jsonl,
    /// A row for each procedure, with its media, as Hugging Face's `datasets` loads it
    Parquet,
    /// wikihvo.json and pure_videos/, as WikiHVO's own code reads them
    Wikihvo,
    /// release.json: ids, URLs, hashes, splits and settings, from which others can rebuild the dataset
    #[value(alias = "links-only")]
    Links,
    /// Shuffled steps with their frames and features, for a model written elsewhere; `hvo compare` scores its answers
    Benchmark,
    /// Conversations with the shuffled steps and their order, for fine-tuning with TRL or LLaMA-Factory
    Chat,
}

/// What some formats need from the models.
#[derive(Default)]
pub struct ModelInputs<'a> {
    /// This computes a benchmark's features.
    pub extractor: Option<&'a dyn FeatureExtractor>,
    pub question: Option<QuestionSettings>,
}

/// Returns the file or folder that a reader should open.
pub fn export(
    dataset: &Dataset,
    format: Format,
    sources: &SourceFiles,
    models: &ModelInputs,
    folder: &Path,
) -> Result<PathBuf> {
    let write = || {
        ensure!(Manifest::read(folder).is_err(), "it is a dataset");
        let output = Output::new(folder, format!("export-{format:?}").to_lowercase())?;
        let staging = &output.staging();
        let file = match format {
            Format::Jsonl => json::write_records(dataset, sources, staging)?,
            Format::Parquet => parquet::write(dataset, staging)?,
            Format::Wikihvo => json::write_wikihvo(dataset, sources, staging)?,
            Format::Benchmark => benchmark::write(dataset, models.extractor, staging)?,
            Format::Chat => {
                let question = models.question.as_ref().context("this hvo was built without the `train` feature")?;
                chat::write(dataset, question, staging)?
            }
            Format::Links => write_file(staging.join(release::FILE), |out| {
                serde_json::to_writer_pretty(&mut *out, &Release::of(dataset)?)?;
                Ok(writeln!(out)?)
            })?,
        };
        output.publish(&sources.inputs)?;
        anyhow::Ok(folder.iter().chain(file.strip_prefix(staging)?).collect())
    };
    write().with_context(|| format!("cannot export to {}", folder.display()))
}

fn write_file(file: PathBuf, fill: impl FnOnce(&mut BufWriter<File>) -> Result<()>) -> Result<PathBuf> {
    create_folder(&file.with_file_name(""))?;
    let mut buffered = BufWriter::new(File::create(&file)?);
    fill(&mut buffered)?;
    buffered.flush()?;
    Ok(file)
}
