//! What a clip or a picture says of itself. A video's is read in a worker, like all else that FFmpeg parses.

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
use super::{Fault, any_path, default_timeout, video};

#[derive(Serialize, Deserialize)]
pub struct Facts {
    pub chapters: Vec<Cue>,
    /// The date and time as the file has them, if it does.
    pub recorded: String,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct FactsOf(#[serde(with = "any_path")] PathBuf);

/// For each video, its facts or why it cannot be read.
pub fn video_facts(videos: &[&Path]) -> Result<HashMap<PathBuf, Result<Facts, String>>> {
    let work = videos.iter().map(|&video| FactsOf(video.to_owned())).collect();
    let finished = pool::run(work, 1, default_timeout(), &Progress::new("reading videos", videos.len()))?;
    Ok(finished.into_iter().map(|(FactsOf(video), facts)| (video, facts)).collect())
}

impl Work for FactsOf {
    type Reply = Facts;

    fn task(&self) -> Task {
        Task::Facts(self.clone())
    }

    fn perform(&self) -> Result<Facts, Fault> {
        video::facts(&self.0)
    }
}

/// The date and time at which a picture was taken, by its camera's clock.
pub fn picture_recorded(path: &Path) -> Option<String> {
    let tags = exif::Reader::new().read_from_container(&mut BufReader::new(File::open(path).ok()?)).ok()?;
    Some(tags.get_field(Tag::DateTimeOriginal, In::PRIMARY)?.display_value().to_string())
}

pub fn is_animated_webp(path: &Path) -> bool {
    File::open(path).is_ok_and(|file| WebPDecoder::new(BufReader::new(file)).is_ok_and(|webp| webp.has_animation()))
}
