//! A dataset in other forms.

mod benchmark;
mod clips;
mod columns;
mod json;
mod parquet;

use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use tempfile::NamedTempFile;

pub use self::benchmark::Extractor;
pub use self::benchmark::opaque_id;
pub use self::clips::SourceFiles;
use crate::dataset::{Dataset, MANIFEST};
use crate::release::{self, Release};
use crate::workspace::files::{partial_file, write_json};

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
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
    /// Shuffled steps and picture features, for a model written elsewhere; `hvo compare` scores its answers
    Benchmark,
}

/// Returns the file or folder that a reader is given. `extractor` gives a benchmark its features.
pub fn export(
    dataset: &Dataset,
    format: Format,
    sources: &SourceFiles,
    extractor: Option<&dyn Extractor>,
    folder: &Path,
) -> Result<PathBuf> {
    let write = || {
        ensure!(!folder.join(MANIFEST).exists(), "it is a dataset");
        match format {
            Format::Jsonl => json::write_records(dataset, sources, folder),
            Format::Parquet => parquet::write(dataset, folder),
            Format::Wikihvo => json::write_wikihvo(dataset, sources, folder),
            Format::Benchmark => benchmark::write(dataset, extractor, folder),
            Format::Links => {
                let file = folder.join(release::FILE);
                write_json(&file, &Release::of(&dataset.manifest, &dataset.folder)?)?;
                Ok(file)
            }
        }
    };
    write().with_context(|| format!("cannot export to {}", folder.display()))
}

/// The file appears once `fill` has written all of it.
fn write_whole(file: PathBuf, fill: impl FnOnce(&mut BufWriter<&NamedTempFile>) -> Result<()>) -> Result<PathBuf> {
    let partial = partial_file(file.parent().unwrap_or(Path::new(".")))?;
    let mut buffered = BufWriter::new(&partial);
    fill(&mut buffered)?;
    buffered.flush()?;
    drop(buffered);
    partial.persist(&file)?;
    Ok(file)
}
