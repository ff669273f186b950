//! Decodes and encodes videos, images and audio. This is the only crate that calls FFmpeg, and without the `video`
//! feature it reads only images.
//!
//! Tasks run in long-lived worker processes, so that a decoder that crashes or hangs loses only one clip. A build's
//! results are immutable files in the cache, and workers never open the store.

mod appearance;
mod cache;
mod clips;
mod decoders;
mod footage;
mod frames;
pub mod grid;
mod heif;
pub mod images;
mod metadata;
mod pool;
mod recording;
mod sample;
mod shots;
#[cfg_attr(not(feature = "video"), allow(dead_code, reason = "only a video has a timeline"))]
mod timeline;
#[cfg_attr(not(feature = "video"), path = "video/absent.rs")]
mod video;
mod worker;

use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use hvo_core::settings::MAX_FRAMES;
use hvo_core::workspace::digest::Digest;
use serde::{Deserialize, Serialize};

pub use self::appearance::{Appearance, thumbnails_of_ends};
pub use self::cache::{Cache, Images, Sampled};
pub use self::decoders::{Decoders, decoders};
pub use self::footage::{Footage, MeasuredVideos, measure_videos};
pub use self::frames::{FrameExport, FrameFormat, WrittenFrame, export_frames};
pub use self::metadata::Metadata;
pub use self::metadata::{image_capture_time, is_animated_webp, video_metadata};
pub use self::recording::{AudioFormat, AudioTrack, RecordingFile, Subtitles, Tracks};
pub use self::sample::{MediaKey, SampleResult, sample_all};
pub(crate) use self::timeline::SamplingRule;
pub use self::timeline::Span;
pub use self::worker::serve;

pub const MAX_SIDE: u32 = 4_320;
/// Each worker is a process that holds a decoder's memory, so their number is capped.
const MAX_WORKERS: usize = 256;

/// The frames of a step's clip, or its one image.
pub type Jpegs = Vec<Vec<u8>>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct MediaSettings {
    pub frames: usize,
    pub rule: SamplingRule,
    pub frame_size: u32,
    pub picture_size: u32,
    pub quality: u8,
    pub picture: ImageSource,
    /// Whether each clip is also kept as a playable MP4.
    pub mp4: bool,
    /// The timeout in seconds. It affects no result, so datasets and runs do not store it.
    #[serde(skip_serializing, default = "default_timeout")]
    pub timeout: u32,
}

fn default_timeout() -> u32 {
    120
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ImageSource {
    /// Takes the step's own image, or else its clip's middle frame.
    Own,
    /// Takes only the step's own image, as the pairwise paper does.
    OwnOnly,
    MiddleFrame,
}

impl MediaSettings {
    pub fn validate(&self) -> Result<()> {
        ensure!((1..=MAX_FRAMES).contains(&self.frames), "frames must be from 1 to {MAX_FRAMES}");
        let sizes = [self.frame_size, self.picture_size];
        ensure!(
            sizes.iter().all(|size| (8..=MAX_SIDE).contains(size)),
            "frame_size and picture_size must be from 8 to {MAX_SIDE}"
        );
        ensure!((1..=100).contains(&self.quality), "quality must be from 1 to 100");
        ensure!(self.timeout > 0, "timeout must be at least 1 second");
        Ok(())
    }
}

/// The short side at which a frame is rendered, in pixels.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum ShortSide {
    Native,
    /// A smaller frame keeps its size, since enlarging it would add only bytes and work.
    AtMost(u32),
    Exactly(u32),
}

/// A file, and the hash that it had when it was stored.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct MediaFile {
    #[serde(with = "any_path")]
    pub path: PathBuf,
    pub digest: Digest,
}

/// What to sample from a media file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum MediaPart {
    Picture,
    /// The sampled frames of this span, and its middle frame as an image.
    Clip(Span),
}

#[derive(Debug)]
pub enum MediaError {
    /// The file is at fault, so this becomes a rejection.
    Unreadable(String),
    /// The machine is at fault, as with a full disk. This must never become a rejection.
    Fatal(anyhow::Error),
}

impl From<anyhow::Error> for MediaError {
    fn from(error: anyhow::Error) -> Self {
        Self::Fatal(error)
    }
}

/// Returns `--jobs`, or else the number of cores.
pub fn workers(jobs: Option<NonZeroUsize>) -> usize {
    jobs.or(std::thread::available_parallelism().ok()).map_or(1, usize::from).min(MAX_WORKERS)
}

pub fn unreadable<T>(reason: impl Into<String>) -> Result<T, MediaError> {
    Err(MediaError::Unreadable(reason.into()))
}

/// Paths are sent to workers as bytes, since a file's name need not be UTF-8.
mod any_path {
    use std::ffi::OsString;
    use std::path::{Path, PathBuf};

    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    pub fn serialize<S: Serializer>(path: &Path, serializer: S) -> Result<S::Ok, S::Error> {
        path.as_os_str().serialize(serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<PathBuf, D::Error> {
        OsString::deserialize(deserializer).map(PathBuf::from)
    }
}
