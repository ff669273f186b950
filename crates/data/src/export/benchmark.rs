//! Exports a dataset as a benchmark for external models, with the same shuffles that hvo's own runs get.
//!
//! Nothing in it reveals a test procedure's true order: ids are hashes, files are named by their content, and steps are
//! written in shuffled order.

use std::collections::HashSet;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::Result;
use hvo_core::console::Progress;
use hvo_core::procedure::Split;
use hvo_core::workspace::digest::Digest;
use hvo_core::workspace::files::write_json;
use hvo_media::Jpegs;
use itertools::Itertools;
use serde_json::{Value, json};

use super::clips::MediaFolder;
use super::write_file;
use crate::dataset::{Dataset, IndexEntry, StepContent};

const FORMAT: u32 = 1;

/// A frozen image encoder.
pub trait FeatureExtractor {
    fn encoder(&self) -> &str;

    /// Computes the features of all these steps in advance, in full batches.
    fn prepare(&self, steps: &mut (dyn Iterator<Item = Result<Jpegs>> + Send)) -> Result<()>;

    fn write(&self, steps: &[Jpegs], file: &Path) -> Result<()>;
}

/// Gives each procedure an id that reveals nothing and is unique, even if two collections share an id.
pub fn opaque_ids(dataset: &Dataset) -> impl Iterator<Item = (String, &IndexEntry)> {
    let mut given = HashSet::new();
    dataset.entries.iter().map(move |entry| {
        let name = if given.insert(&entry.record.id) { &entry.record.id } else { entry.key() };
        (Digest::of_json(&(dataset.manifest.stats.fingerprint, name)).key(), entry)
    })
}

pub(super) fn file_of(split: Split) -> String {
    format!("{split}.jsonl")
}

/// Writes a file for each split, with a line for each procedure, and returns a summary of them. `line` is given the
/// opaque id, and its result gains that and the fingerprint.
pub(super) fn write_splits(
    dataset: &Dataset,
    folder: &Path,
    line: impl Fn(&str, &IndexEntry) -> Result<Value>,
) -> Result<Value> {
    let progress = Progress::new("exporting", dataset.entries.len());
    let mut splits = json!({});
    for split in Split::ALL {
        let mut entries: Vec<_> = opaque_ids(dataset).filter(|(_, entry)| entry.record.split == Some(split)).collect();
        entries.sort_by(|a, b| a.0.cmp(&b.0));
        write_file(folder.join(file_of(split)), |out| {
            for (id, entry) in &entries {
                let mut line = line(id, entry)?;
                line["id"] = json!(id);
                line["fingerprint"] = json!(dataset.manifest.stats.fingerprint);
                writeln!(out, "{line}")?;
                progress.advance(1);
            }
            Ok(())
        })?;
        splits[split.to_string()] = json!({"file": file_of(split), "procedures": entries.len()});
    }
    Ok(splits)
}

pub fn write(dataset: &Dataset, extractor: Option<&dyn FeatureExtractor>, folder: &Path) -> Result<PathBuf> {
    let stats = &dataset.manifest.stats;
    let wanted = dataset.manifest.recipe.stored();
    let jpegs = |step: StepContent| if stats.contents.frames { step.images.frames } else { vec![step.images.image] };
    if let Some(extractor) = extractor {
        let progress = Progress::new("procedures with features", dataset.entries.len());
        let procedures = dataset.entries.iter().inspect(|_| progress.advance(1));
        extractor.prepare(&mut procedures.map(|entry| dataset.read(entry, wanted)).flatten_ok().map_ok(jpegs))?;
    }

    let media = MediaFolder(folder.join("media"));
    let line = |id: &str, entry: &IndexEntry| -> Result<_> {
        let steps = entry.scoring_shuffle().apply(dataset.read(entry, wanted)?);
        let shown = |step: &StepContent| -> Result<_> {
            let mut shown = json!({"headline": step.headline, "text": step.text});
            if let Some(name) = media.put(&step.images.image, "jpg")? {
                shown["image"] = json!(format!("media/{name}"));
            }
            if !step.images.frames.is_empty() {
                shown["frames"] = json!(media.put_jpegs(step.images.frames.iter().map(Vec::as_slice))?);
            }
            Ok(shown)
        };
        let shown: Vec<_> = steps.iter().map(shown).collect::<Result<_>>()?;
        let mut line = json!({"steps": shown});
        if let Some(extractor) = extractor {
            let file = format!("features/{id}.npy");
            extractor.write(&steps.into_iter().map(jpegs).collect::<Vec<_>>(), &folder.join(&file))?;
            line["features"] = json!(file);
        }
        if entry.record.split != Some(Split::Test) {
            let truth = entry.scoring_truth();
            line["order"] = json!(truth.order);
            line["alternatives"] = json!(truth.alternatives);
            truth.before.into_iter().for_each(|before| line["before"] = json!(before.direct()));
        }
        Ok(line)
    };
    let splits = write_splits(dataset, folder, line)?;
    let file = folder.join("benchmark.json");
    let name = &dataset.manifest.name;
    let encoder = extractor.map(FeatureExtractor::encoder);
    let about = json!({"format": FORMAT, "dataset": name, "fingerprint": stats.fingerprint, "splits": splits, "vision_encoder": encoder});
    write_json(&file, &about)?;
    Ok(file)
}
