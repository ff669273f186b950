//! The thumbnails of clips' ends, which are cached so that an epoch decodes no JPEG.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use hvo_core::continuity::{ClipEnds, Thumbnail};
use hvo_core::workspace::cache::CacheEntry;
use hvo_core::workspace::digest::Digest;
use hvo_media::{Jpegs, thumbnails_of_ends};

use super::{DAMAGED_IMAGE, read_checked, write_checked};

pub struct ThumbnailCache {
    pub folder: PathBuf,
}

impl ThumbnailCache {
    pub fn new(cache: &Path) -> Self {
        Self { folder: cache.join("features").join(format!("thumbnails-{}", Thumbnail::SIDE)) }
    }

    /// `frames` are those of one step, and there is at least one.
    pub fn ends_of(&self, frames: &Jpegs) -> Result<ClipEnds> {
        let jpegs = ClipEnds::frames_among(frames.len()).map(|frame| &frames[frame][..]);
        let entry = CacheEntry::nested(&self.folder, Digest::blake3(jpegs.concat()));
        if let Some(rgb) = read_checked(&entry) {
            return Ok(ClipEnds::new(&rgb));
        }
        let rgb = thumbnails_of_ends(jpegs).context(DAMAGED_IMAGE)?;
        // The error is ignored, so that scoring works in a read-only workspace.
        write_checked(&entry, rgb.clone()).ok();
        Ok(ClipEnds::new(&rgb))
    }
}
