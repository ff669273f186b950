//! Rough sizes of downloads and runs, which are known before anything is downloaded. Training time is not forecast:
//! the progress bar estimates it from the updates that it has timed.

use hvo_core::console::{gigabytes, note};
use hvo_model::methods::MethodSettings;

use super::definition::Definition;
use crate::hub::{Modality, encoders_of};
use crate::settings::Layers;

/// A float32 weight takes 4 bytes, and the layers above an encoder add about 30%.
const RUN_BYTES_PER_WEIGHT: f64 = 4.0 * 1.3;

/// A substring of an encoder's name, the bytes of its download, and its number of weights.
type EncoderSize = (&'static str, f64, f64);
const TEXT_ENCODERS: [EncoderSize; 6] = [
    ("SmolLM2-360M", 0.72e9, 362e6),
    ("MiniLM", 0.09e9, 23e6),
    ("bart-base", 0.56e9, 82e6),
    ("bart-large", 1.0e9, 203e6),
    ("-large", 1.4e9, 355e6),
    ("", 0.45e9, 110e6),
];
const VISION_ENCODERS: [EncoderSize; 5] = [
    ("resnet18", 0.05e9, 12e6),
    ("resnet-50", 0.1e9, 26e6),
    ("resnet-152", 0.24e9, 60e6),
    ("patch32", 0.6e9, 151e6),
    ("", 0.7e9, 175e6),
];

fn encoder_size(encoder: &str, modality: Modality) -> EncoderSize {
    let list: &[EncoderSize] = if modality == Modality::Text { &TEXT_ENCODERS } else { &VISION_ENCODERS };
    *list.iter().find(|(name, ..)| encoder.contains(name)).expect("the last entry matches any name")
}

pub fn download_bytes(encoder: &str, modality: Modality) -> u64 {
    encoder_size(encoder, modality).1 as u64
}

/// The size of a finished run on disk.
pub fn run_bytes(method: &MethodSettings) -> u64 {
    let weights: f64 = encoders_of(method).map(|(encoder, modality)| encoder_size(encoder, modality).2).sum();
    (RUN_BYTES_PER_WEIGHT * weights) as u64
}

/// Warns that training on a CPU will be slow, if the text encoder is the one that the size `paper` uses.
pub fn warn_if_large(definition: &Definition) {
    let (Ok(paper), Some(encoder)) = (Layers::default().resolve(), definition.encoder(Modality::Text)) else { return };
    let method = &definition.method;
    let large = &definition.model().method(&paper).inputs().text_encoder;
    if large.as_deref() == Some(encoder) && method.entry.learns_by_gradients() {
        let used = encoders_of(method).filter(|&(_, modality)| definition.encoder(modality).is_some());
        note!(
            "{encoder} is slow to train on a CPU, and this run's encoders are a download of about {}. The time left is \
             shown after the first updates. For a laptop's size, add --pipeline cpu.",
            gigabytes(used.map(|(encoder, modality)| download_bytes(encoder, modality)).sum())
        );
    }
}
