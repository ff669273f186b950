//! A dataset as hvo's records, or as WikiHVO's own JSON. `hvo import` reads both back.

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::Result;
use hvo_core::console::Progress;
use hvo_core::procedure::{Contents, Procedure, Step, full_text};
use serde_json::json;

use super::clips::{Clips, MediaFolder, SourceFiles};
use super::write_file;
use crate::dataset::{Dataset, Link, StepContent};

fn for_each_procedure(
    dataset: &Dataset,
    mut each: impl FnMut(&Procedure, &Link, &[StepContent]) -> Result<()>,
) -> Result<()> {
    let progress = Progress::new("exporting", dataset.entries.len());
    let wanted = Contents { text: true, image: true, frames: dataset.manifest.recipe.has_mp4() };
    for (entry, link) in dataset.entries.iter().zip(dataset.links()?) {
        each(&entry.record, &link, &dataset.read(entry, wanted)?)?;
        progress.advance(1);
    }
    Ok(())
}

pub fn write_records(dataset: &Dataset, sources: &SourceFiles, folder: &Path) -> Result<PathBuf> {
    let media = MediaFolder(folder.join("media"));
    let clips = Clips::cut(dataset, sources)?;
    write_file(folder.join("procedures.jsonl"), |out| {
        for_each_procedure(dataset, |record, link, steps| {
            let text = |step: &StepContent| Step {
                headline: step.headline.clone(),
                text: step.text.clone(),
                ..Step::default()
            };
            let mut record = json!(Procedure { steps: steps.iter().map(text).collect(), ..record.clone() });
            for (position, StepContent { images, .. }) in steps.iter().enumerate() {
                let step = &mut record["steps"][position];
                if let Some(name) = media.put(&images.image, "jpg")? {
                    step["image"] = json!(format!("media/{name}"));
                }
                if let Some(name) = clips.put(&media, &images.mp4, link, position)? {
                    // The start is always written, since two steps with the same clip share a file in the export.
                    step["video"] = json!(format!("media/{name}"));
                    step["start"] = json!(0.0);
                }
            }
            Ok(writeln!(out, "{record}")?)
        })
    })
}

/// Each element also has its `split`, which WikiHVO's loader ignores.
pub fn write_wikihvo(dataset: &Dataset, sources: &SourceFiles, folder: &Path) -> Result<PathBuf> {
    let media = MediaFolder(folder.join("pure_videos"));
    let clips = Clips::cut(dataset, sources)?;
    let mut separator = "[";
    write_file(folder.join("wikihvo.json"), |out| {
        for_each_procedure(dataset, |record, link, steps| {
            let step = |(position, step): (usize, &StepContent)| {
                let clip = clips.put(&media, &step.images.mp4, link, position)?;
                let url = clip.map(|name| format!("/{name}")).unwrap_or_default();
                Ok(json!({"step_full_text": full_text(&step.headline, &step.text), "video_url": url}))
            };
            let steps: Vec<_> = steps.iter().enumerate().map(step).collect::<Result<_>>()?;
            let name = if record.title.is_empty() { &record.id } else { &record.title };
            let section = json!({"section_name": record.section, "steps_all": steps});
            let task = json!({"task_name": name, "section": section, "split": record.split});
            Ok(write!(out, "{}\n{task}", std::mem::replace(&mut separator, ","))?)
        })?;
        Ok(writeln!(out, "\n]")?)
    })
}
