//! Exports a dataset as a benchmark for external models, with the same shuffles that hvo's own runs get.
//!
//! Nothing in it reveals a test procedure's true order: ids are hashes, files are named by their content, and steps are
//! written in shuffled order.

use std::collections::HashSet;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::Result;
use hvo_core::console::Progress;
use hvo_core::procedure::{Contents, Split};
use hvo_core::workspace::digest::Digest;
use hvo_core::workspace::files::write_json;
use hvo_media::Jpegs;
use itertools::Itertools;
use serde_json::json;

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

pub fn write(dataset: &Dataset, extractor: Option<&dyn FeatureExtractor>, folder: &Path) -> Result<PathBuf> {
    let stats = &dataset.manifest.stats;
    let wanted = Contents { frames: stats.contents.frames && extractor.is_some(), ..dataset.manifest.recipe.stored() };
    let jpegs = |step: StepContent| if wanted.frames { step.images.frames } else { vec![step.images.image] };
    if let Some(extractor) = extractor {
        let progress = Progress::new("procedures with features", dataset.entries.len());
        let procedures = dataset.entries.iter().inspect(|_| progress.advance(1));
        extractor.prepare(&mut procedures.map(|entry| dataset.read(entry, wanted)).flatten_ok().map_ok(jpegs))?;
    }

    let media = MediaFolder(folder.join("media"));
    let progress = Progress::new("exporting", dataset.entries.len());
    let line = |id: &str, entry: &IndexEntry| -> Result<_> {
        let steps = entry.scoring_shuffle().apply(dataset.read(entry, wanted)?);
        let shown = |step: &StepContent| -> Result<_> {
            let mut shown = json!({"headline": step.headline, "text": step.text});
            if let Some(name) = media.put(&step.images.image, "jpg")? {
                shown["image"] = json!(format!("media/{name}"));
            }
            Ok(shown)
        };
        let shown: Vec<_> = steps.iter().map(shown).collect::<Result<_>>()?;
        let mut line = json!({"id": id, "fingerprint": stats.fingerprint, "steps": shown});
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
        progress.advance(1);
        Ok(line)
    };
    let mut splits = json!({});
    for split in Split::ALL {
        let mut entries: Vec<_> = opaque_ids(dataset).filter(|(_, entry)| entry.record.split == Some(split)).collect();
        entries.sort_by(|a, b| a.0.cmp(&b.0));
        let file = format!("{split}.jsonl");
        write_file(folder.join(&file), |out| {
            entries.iter().try_for_each(|(id, entry)| Ok(writeln!(out, "{}", line(id, entry)?)?))
        })?;
        splits[split.to_string()] = json!({"file": file, "procedures": entries.len()});
    }
    let file = folder.join("benchmark.json");
    let name = &dataset.manifest.name;
    let encoder = extractor.map(FeatureExtractor::encoder);
    let about = json!({"format": FORMAT, "dataset": name, "fingerprint": stats.fingerprint, "splits": splits, "vision_encoder": encoder});
    write_json(&file, &about)?;
    Ok(file)
}
