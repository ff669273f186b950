//! The frozen features of a clip's frames, or of a picture's patches.

use std::path::Path;

use anyhow::Result;
use tch::Device;

use crate::encoders::{FrozenVision, Readout};
use crate::layers::Packed;
use crate::methods::{Step, stack_features};
use crate::settings::{MAX_FRAMES, Visual};

/// The shape of one step's features.
#[derive(Clone, Copy)]
pub struct FeatureShape {
    /// The most frames or patches.
    pub count: i64,
    pub width: i64,
}

#[derive(Clone, Copy)]
pub struct Frames {
    pub shape: FeatureShape,
    device: Device,
}

impl Frames {
    pub fn of(folder: &Path, visual: Visual, device: Device) -> Result<Self> {
        let (count, readout) = match visual {
            Visual::Frames => (MAX_FRAMES as i64, Readout::Embedding),
            Visual::Patches => (FrozenVision::patch_count(folder)?, Readout::Patches),
        };
        Ok(Self { shape: FeatureShape { count, width: FrozenVision::width(folder, readout)? }, device })
    }

    /// A sequence for each step.
    pub fn pack(&self, steps: &[&Step]) -> Packed {
        let rows = stack_features(steps.iter().copied(), self.device).view([-1, self.shape.width]);
        Packed::new(rows, steps.iter().map(|step| step.features.len() / self.shape.width as usize))
    }
}
