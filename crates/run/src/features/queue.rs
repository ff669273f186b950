//! Full batches for the encoder, out of steps with any number of pictures.

use std::collections::VecDeque;

use anyhow::Result;
use hvo_core::workspace::cache::CacheEntry;

use super::{Features, Frames, framed, write_entry};

/// Steps on their way through the encoder. A batch takes the pictures that are next, of whichever steps.
pub struct Queue<'a> {
    features: &'a Features,
    steps: VecDeque<Waiting>,
    /// The distinct pictures of those steps, in order: first the ones that are encoded, and then the rest as RGB.
    encoded: Vec<Vec<f32>>,
    decoded: Vec<Vec<u8>>,
}

struct Waiting {
    entry: CacheEntry,
    /// How often each of its distinct pictures stands in a row. A short clip repeats frames.
    repeats: Vec<usize>,
}

/// A step whose distinct pictures are RGB. Threads that share a queue make these without holding its lock.
pub struct Decoded {
    step: Waiting,
    pictures: Vec<Vec<u8>>,
}

impl Decoded {
    pub fn new(features: &Features, frames: &Frames) -> Result<Self> {
        let runs = || frames.jpegs.chunk_by(|a, b| a == b);
        Ok(Self {
            step: Waiting { entry: features.entry_of(frames.key), repeats: runs().map(<[_]>::len).collect() },
            pictures: runs().map(|run| framed(&run[0], features.encoder.framing())).collect::<Result<_>>()?,
        })
    }
}

impl<'a> Queue<'a> {
    pub fn new(features: &'a Features) -> Self {
        Self { features, steps: VecDeque::new(), encoded: Vec::new(), decoded: Vec::new() }
    }

    pub fn push(&mut self, Decoded { step, pictures }: Decoded) {
        self.steps.push_back(step);
        self.decoded.extend(pictures);
    }

    pub fn encode_full_batches(&mut self) -> Result<()> {
        let left_over = self.decoded.len() % self.features.encoder.batch_size();
        self.encode(self.decoded.len() - left_over).map(drop)
    }

    pub fn encode_all(&mut self) -> Result<Vec<Vec<f32>>> {
        self.encode(self.decoded.len())
    }

    /// Caches and returns the features of the steps that so many more pictures complete.
    fn encode(&mut self, pictures: usize) -> Result<Vec<Vec<f32>>> {
        let pictures: Vec<Vec<u8>> = self.decoded.drain(..pictures).collect();
        self.encoded.extend(self.features.encoder.encode(&pictures)?);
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
