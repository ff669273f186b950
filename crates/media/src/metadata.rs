//! Reads the metadata of videos and images. Videos are read in a worker, like all else that FFmpeg parses.

use std::collections::HashMap;
use std::fs::File;
use std::io::BufReader;
use std::path::{Path, PathBuf};

use anyhow::Result;
use exif::{In, Tag};
use hvo_core::console::Progress;
use hvo_core::procedure::Cue;
use image::codecs::webp::WebPDecoder;
use serde::{Deserialize, Serialize};

use super::pool::{self, Work};
use super::worker::Task;
use super::{MediaError, any_path, default_timeout, video};

#[derive(Serialize, Deserialize)]
pub struct Metadata {
    pub chapters: Vec<Cue>,
    /// The creation time as the file states it, or an empty string.
    pub recorded: String,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct MetadataTask(#[serde(with = "any_path")] PathBuf);

/// Returns each video's metadata, or the reason that it cannot be read.
pub fn video_metadata(videos: &[&Path]) -> Result<HashMap<PathBuf, Result<Metadata, String>>> {
    let work = videos.iter().map(|&video| MetadataTask(video.to_owned())).collect();
    let finished = pool::run(work, 1, default_timeout(), &Progress::new("reading videos", videos.len()))?;
    Ok(finished.into_iter().map(|(MetadataTask(video), metadata)| (video, metadata)).collect())
}

impl Work for MetadataTask {
    type Reply = Metadata;

    fn task(&self) -> Task {
        Task::Metadata(self.clone())
    }

    fn perform(&self) -> Result<Metadata, MediaError> {
        video::metadata(&self.0)
    }
}

/// Returns the EXIF date and time at which an image was taken, by its camera's clock.
pub fn image_capture_time(path: &Path) -> Option<String> {
    let tags = exif::Reader::new().read_from_container(&mut BufReader::new(File::open(path).ok()?)).ok()?;
    Some(tags.get_field(Tag::DateTimeOriginal, In::PRIMARY)?.display_value().to_string())
}

pub fn is_animated_webp(path: &Path) -> bool {
    File::open(path).is_ok_and(|file| WebPDecoder::new(BufReader::new(file)).is_ok_and(|webp| webp.has_animation()))
}
