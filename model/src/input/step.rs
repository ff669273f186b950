//! One step and one procedure, before they join a batch.

use hvo_core::continuity::ClipEnds;
use hvo_core::question::RawStep;

use super::DropoutSeed;
use crate::ordering::Order;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Step {
    /// Token ids without special tokens, or a hash of each word. Empty when the method reads no text.
    pub tokens: Vec<u32>,
    /// The tokens of the procedure's title, for a method that takes them separately.
    pub title: Vec<u32>,
    /// The features of its frames or its image, from a frozen encoder or a detector.
    pub features: Vec<f32>,
    /// Packed RGB, for an image encoder that is trained.
    pub pixels: Vec<u8>,
    /// Thumbnails, for a method that compares the ends of clips.
    pub ends: Option<ClipEnds>,
    /// This is empty unless the method writes prompts.
    pub raw: RawStep,
    /// Training draws a new one each time that it loads the step.
    pub seed: DropoutSeed,
}

#[derive(Clone, Debug)]
pub struct Example {
    pub steps: Vec<Step>,
    pub truth: Order,
}
