//! The frozen features of a clip's frames, or of an image's patches.

use std::path::Path;

use anyhow::Result;

use crate::encoders::FrozenVision;
use crate::input::Media;
use crate::settings::{MAX_FRAMES, Readout};

/// The shape of one step's features.
#[derive(Clone, Copy)]
pub struct FeatureShape {
    /// The most frames or patches.
    pub count: i64,
    pub width: i64,
}

impl FeatureShape {
    pub fn of_frames(encoder: &Path) -> Result<Self> {
        Ok(Self { count: MAX_FRAMES as i64, width: FrozenVision::width(encoder, Readout::Embedding)? })
    }

    pub fn of_patches(encoder: &Path) -> Result<Self> {
        Ok(Self { count: FrozenVision::patch_count(encoder)?, width: FrozenVision::width(encoder, Readout::Patches)? })
    }

    pub fn media(self) -> Media {
        Media::Features { width: self.width as usize }
    }
}
