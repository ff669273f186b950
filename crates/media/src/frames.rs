//! Samples frames from videos straight into files, bypassing the cache.

use std::io::Cursor;
use std::path::PathBuf;

use anyhow::{Context, Result};
use hvo_core::console::Progress;
use hvo_core::workspace::output::{InputFiles, Output};
use image::{ImageFormat, RgbImage};
use serde::{Deserialize, Serialize};

use super::pool::{self, Work};
use super::worker::Task;
use super::{MediaError, SamplingRule, ShortSide, Span, any_path, images, video};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, clap::ValueEnum)]
pub enum FrameFormat {
    #[value(alias = "jpeg")]
    Jpg,
    Png,
    /// Packed RGB24
    Raw,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FrameExport {
    #[serde(with = "any_path")]
    pub video: PathBuf,
    #[serde(with = "any_path")]
    pub folder: PathBuf,
    pub span: Span,
    pub count: usize,
    pub rule: SamplingRule,
    pub short_side: ShortSide,
    pub format: FrameFormat,
    pub quality: u8,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct WrittenFrame {
    /// The frame's index among the video's displayed frames.
    pub index: usize,
    /// The presentation time, as a player shows it.
    pub seconds: f64,
    pub file: String,
    pub width: u32,
    pub height: u32,
}

/// Returns each export's frames, or the reason that it failed, in the order given.
pub fn export_frames(
    exports: &[FrameExport],
    workers: usize,
    timeout: u32,
) -> Result<Vec<Result<Vec<WrittenFrame>, String>>> {
    let mut results = pool::run(exports.to_vec(), workers, timeout, &Progress::new("sampling", exports.len()))?;
    let position: std::collections::HashMap<_, _> = exports.iter().map(|export| &export.folder).zip(0..).collect();
    results.sort_by_key(|(export, _)| position.get(&export.folder).copied());
    Ok(results.into_iter().map(|(_, result)| result).collect())
}

impl Work for FrameExport {
    type Reply = Vec<WrittenFrame>;

    fn task(&self) -> Task {
        Task::Export(self.clone())
    }

    fn perform(&self) -> Result<Vec<WrittenFrame>, MediaError> {
        let output = Output::new(&self.folder, "frames")?;
        let mut written = Vec::new();
        let result = video::read(&self.video, |video| {
            written.clear();
            let timeline = video.timeline().clone();
            let choice = match timeline.choose(self.span, self.count, self.rule) {
                Ok(choice) => choice,
                Err(reason) => return Ok(Err(MediaError::Unreadable(reason))),
            };
            video.decode(&choice.frames.iter().copied().collect(), |index, frame| {
                let image = frame.render(self.short_side)?;
                let bytes = self.encode(&image)?;
                let (width, height) = image.dimensions();
                for _ in choice.frames.iter().filter(|&&chosen| chosen == index) {
                    let name = self.name_of(written.len());
                    let file = self.folder.join(&name).to_string_lossy().into_owned();
                    std::fs::write(output.staging().join(name), &bytes)
                        .with_context(|| format!("cannot write {file}"))?;
                    written.push(WrittenFrame { index, seconds: timeline.seconds_at(index), file, width, height });
                }
                Ok(())
            })?;
            Ok(Ok(()))
        });
        // Nothing is published for a damaged video, since its frames could pass for a shorter clip.
        result.flatten()?;
        output.publish(&InputFiles::from_iter([&self.video]))?;
        Ok(written)
    }
}

impl FrameExport {
    fn name_of(&self, position: usize) -> String {
        let digits = (self.count - 1).to_string().len().max(2);
        let extension = match self.format {
            FrameFormat::Jpg => "jpg",
            FrameFormat::Png => "png",
            FrameFormat::Raw => "rgb",
        };
        format!("{position:0digits$}.{extension}")
    }

    fn encode(&self, image: &RgbImage) -> Result<Vec<u8>> {
        match self.format {
            FrameFormat::Jpg => images::to_jpeg(image, self.quality),
            FrameFormat::Raw => Ok(image.to_vec()),
            FrameFormat::Png => {
                let mut png = Cursor::new(Vec::new());
                image.write_to(&mut png, ImageFormat::Png)?;
                Ok(png.into_inner())
            }
        }
    }
}
