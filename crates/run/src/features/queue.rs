//! Forms full batches for the encoder from steps with any number of images.

use std::collections::VecDeque;

use anyhow::Result;
use hvo_core::workspace::cache::CacheEntry;

use super::{FeatureCache, StepFrames, preprocess_image, write_entry};

/// The steps that wait for the encoder. A batch takes the next images, and may span several steps.
pub struct Queue<'a> {
    features: &'a FeatureCache,
    steps: VecDeque<Waiting>,
    /// `encoded` and then `decoded` hold the distinct images of those steps in order, as features and as RGB.
    encoded: Vec<Vec<f32>>,
    decoded: Vec<Vec<u8>>,
}

struct Waiting {
    entry: CacheEntry,
    /// This is the run length of each distinct image, since a short clip repeats frames.
    repeats: Vec<usize>,
}

/// A step with its distinct images as RGB. Threads decode these without holding the queue's lock.
pub struct DecodedStep {
    step: Waiting,
    images: Vec<Vec<u8>>,
}

impl DecodedStep {
    pub fn new(features: &FeatureCache, frames: &StepFrames) -> Result<Self> {
        let runs = || frames.jpegs.chunk_by(|a, b| a == b);
        Ok(Self {
            step: Waiting { entry: features.entry_of(frames.key), repeats: runs().map(<[_]>::len).collect() },
            images: runs().map(|run| preprocess_image(&run[0], features.encoder.framing())).collect::<Result<_>>()?,
        })
    }
}

impl<'a> Queue<'a> {
    pub fn new(features: &'a FeatureCache) -> Self {
        Self { features, steps: VecDeque::new(), encoded: Vec::new(), decoded: Vec::new() }
    }

    pub fn push(&mut self, DecodedStep { step, images }: DecodedStep) {
        self.steps.push_back(step);
        self.decoded.extend(images);
    }

    pub fn encode_full_batches(&mut self) -> Result<()> {
        let left_over = self.decoded.len() % self.features.encoder.batch_size();
        self.encode(self.decoded.len() - left_over).map(drop)
    }

    pub fn encode_all(&mut self) -> Result<Vec<Vec<f32>>> {
        self.encode(self.decoded.len())
    }

    /// Encodes this many more images, then caches and returns the features of the steps that are complete.
    fn encode(&mut self, images: usize) -> Result<Vec<Vec<f32>>> {
        let images: Vec<Vec<u8>> = self.decoded.drain(..images).collect();
        self.encoded.extend(self.features.encoder.encode(&images)?);
        let mut complete = Vec::new();
        while let Some(step) = self.steps.pop_front_if(|step| step.repeats.len() <= self.encoded.len()) {
            let distinct = self.encoded.drain(..step.repeats.len()).zip(step.repeats);
            let features: Vec<f32> = distinct.flat_map(|(features, repeats)| features.repeat(repeats)).collect();
            write_entry(&step.entry, &features)?;
            complete.push(features);
        }
        Ok(complete)
    }
}
