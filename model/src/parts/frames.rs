//! The frozen features of a clip's frames, or of a picture's patches.

use std::path::Path;

use anyhow::Result;

use crate::encoders::{FrozenVision, Readout};
use crate::input::Media;
use crate::settings::{MAX_FRAMES, Visual};

/// The shape of one step's features.
#[derive(Clone, Copy)]
pub struct FeatureShape {
    /// The most frames or patches.
    pub count: i64,
    pub width: i64,
}

impl FeatureShape {
    pub fn of(encoder: &Path, visual: Visual) -> Result<Self> {
        let (count, readout) = match visual {
            Visual::Frames => (MAX_FRAMES as i64, Readout::Embedding),
            Visual::Patches => (FrozenVision::patch_count(encoder)?, Readout::Patches),
        };
        Ok(Self { count, width: FrozenVision::width(encoder, readout)? })
    }

    pub fn media(self) -> Media {
        Media::Features { width: self.width as usize }
    }
}
