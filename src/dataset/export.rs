//! A dataset as records, which `hvo import` reads back.

use std::io::{BufWriter, Write};
use std::path::Path;

use anyhow::{Context, Result};
use serde_json::Value;

use super::{Contents, Dataset};
use crate::console::Progress;
use crate::files::{create_folder, partial_file};
use crate::procedure::{Procedure, Step};

pub const RECORDS: &str = "procedures.jsonl";

/// Writes the records with their splits, and beside them each step's picture and MP4, if the dataset has those.
pub fn write_records(dataset: &Dataset, folder: &Path) -> Result<()> {
    let write = || {
        let (mut records, progress) =
            (BufWriter::new(partial_file(folder)?), Progress::new("exporting", dataset.entries.len()));
        for entry in &dataset.entries {
            let contents = dataset
                .read(entry, Contents { text: true, picture: true, frames: dataset.manifest.recipe.has_mp4() })?;
            let steps = contents.iter().map(|step| Step {
                headline: step.headline.clone(),
                text: step.text.clone(),
                ..Step::default()
            });
            let mut record = serde_json::to_value(Procedure { steps: steps.collect(), ..entry.record.clone() })?;
            for (position, (step, place)) in contents.iter().zip(&entry.samples).enumerate() {
                for (field, extension, bytes) in
                    [("image", "jpg", &step.images.picture), ("video", "mp4", &step.images.mp4)]
                {
                    if !bytes.is_empty() {
                        // A key comes from the dataset's files, and must not lead out of the folder.
                        let path = format!(
                            "media/{}.{extension}",
                            place.key.replace(|c: char| !c.is_ascii_alphanumeric(), "_")
                        );
                        create_folder(&folder.join("media"))?;
                        std::fs::write(folder.join(&path), bytes)?;
                        record["steps"][position][field] = Value::String(path);
                    }
                }
            }
            writeln!(records, "{record}")?;
            progress.advance(1);
        }
        records.into_inner().map_err(|failure| failure.into_error())?.persist(folder.join(RECORDS))?;
        anyhow::Ok(())
    };
    write().with_context(|| format!("cannot export to {}", folder.display()))
}
