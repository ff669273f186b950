//! Caches resized images and sampled frames, in files that never change and can be deleted at any time.
//!
//! An entry is a line of JSON, followed by the bytes of the files that it lists.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use hvo_core::workspace::cache::CacheEntry;
use hvo_core::workspace::digest::Digest;
use serde::{Deserialize, Serialize};

use super::{Appearance, Jpegs, MediaPart, MediaSettings, SampleResult};

/// Increase this whenever the same file and settings would give other pixels or another verdict.
const SAMPLER_VERSION: u32 = 7;

/// An entry's header describes an image or a clip, so that its pixels need not be read.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Sampled {
    /// This is 0 for an image.
    pub seconds: f64,
    pub picture_bytes: usize,
    pub frame_bytes: Vec<usize>,
    pub mp4_bytes: usize,
    pub appearance: Appearance,
    checksum: u32,
}

/// The image and frames are JPEGs. Whatever a sample lacks is empty.
#[derive(Clone, Debug, Default)]
pub struct Images {
    pub image: Vec<u8>,
    pub frames: Vec<Vec<u8>>,
    pub mp4: Vec<u8>,
}

impl Images {
    /// Returns a clip's frames, or else the image, or nothing if there is neither.
    pub fn into_jpegs(self) -> Jpegs {
        if self.frames.is_empty() && !self.image.is_empty() { vec![self.image] } else { self.frames }
    }
}

/// A worker's result for one image or clip, before it is cached.
pub struct Resized {
    pub seconds: f64,
    pub appearance: Appearance,
    pub images: Images,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Cache {
    #[serde(with = "super::any_path")]
    folder: PathBuf,
    pub settings: MediaSettings,
}

impl Cache {
    pub fn new(cache_root: &Path, settings: &MediaSettings) -> Self {
        Self { folder: cache_root.join("media"), settings: settings.clone() }
    }

    pub fn path(&self, source: Digest, part: MediaPart) -> PathBuf {
        self.entry(source, part).path
    }

    fn entry(&self, source: Digest, part: MediaPart) -> CacheEntry {
        let MediaSettings { frames, rule, frame_size, picture_size, quality, mp4, .. } = self.settings;
        let clip_settings = (part != MediaPart::Picture).then_some((frames, rule, frame_size, mp4));
        let key = Digest::of_json(&(SAMPLER_VERSION, source, part, picture_size, quality, clip_settings));
        CacheEntry::nested(&self.folder, key)
    }

    pub fn put(&self, source: Digest, part: MediaPart, result: Result<Resized, String>) -> Result<SampleResult> {
        let mut payload = Vec::new();
        let outcome = result.map(|Resized { seconds, appearance, images: Images { image, frames, mp4 } }| {
            let picture_bytes = image.len();
            let frame_bytes = frames.iter().map(Vec::len).collect();
            let mp4_bytes = mp4.len();
            payload = [image, frames.concat(), mp4].concat();
            Sampled { seconds, picture_bytes, frame_bytes, mp4_bytes, appearance, checksum: crc32fast::hash(&payload) }
        });
        self.entry(source, part).write(&[serde_json::to_vec(&outcome)?, vec![b'\n'], payload].concat())?;
        Ok(outcome)
    }

    /// Returns `None` if the entry is absent, or was truncated by a power cut.
    pub fn outcome(&self, source: Digest, part: MediaPart) -> Option<SampleResult> {
        self.open(source, part).ok().map(|(outcome, _)| outcome)
    }

    fn open(&self, source: Digest, part: MediaPart) -> Result<(SampleResult, impl Read + use<>)> {
        let mut reader = BufReader::new(File::open(self.path(source, part))?);
        let mut header = Vec::new();
        reader.read_until(b'\n', &mut header)?;
        let outcome: SampleResult = serde_json::from_slice(&header)?;
        let payload = outcome
            .as_ref()
            .map_or(0, |sampled| sampled.picture_bytes + sampled.mp4_bytes + sampled.frame_bytes.iter().sum::<usize>());
        ensure!(reader.get_ref().metadata()?.len() == (header.len() + payload) as u64, "it has the wrong length");
        Ok((outcome, reader))
    }

    /// A damaged entry is removed, so that the next build makes it again.
    pub fn images(&self, source: Digest, part: MediaPart) -> Result<Images> {
        let read = || {
            let (outcome, mut reader) = self.open(source, part)?;
            let sampled = outcome.map_err(anyhow::Error::msg)?;
            let mut payload = Vec::new();
            reader.read_to_end(&mut payload)?;
            ensure!(crc32fast::hash(&payload) == sampled.checksum, "its checksum is wrong");
            let mut rest = &payload[..];
            let mut next = |length: usize| rest.split_off(..length).unwrap_or_default().to_vec();
            Ok(Images {
                image: next(sampled.picture_bytes),
                frames: sampled.frame_bytes.iter().map(|&length| next(length)).collect(),
                mp4: next(sampled.mp4_bytes),
            })
        };
        let path = self.path(source, part);
        let images = read().inspect_err(|_| drop(std::fs::remove_file(&path)));
        images.with_context(|| {
            format!("the cached {} is gone or damaged; run this again to make it anew", path.display())
        })
    }
}
