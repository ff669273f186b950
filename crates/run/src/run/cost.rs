//! What training will cost, said before anything is downloaded. It counts multiplications, so it is very rough.

use std::time::Duration;

use hvo_core::console::{gigabytes, note};
use hvo_core::settings::VisualInput;
use hvo_model::methods::MethodSettings;
use indicatif::HumanDuration;

use super::definition::Definition;
use crate::hub::{Modality, encoders_of};
use crate::settings::{Extent, Layers};

/// A round figure for float32 matrix products on one core.
const OPERATIONS_PER_CORE_SECOND: f64 = 40e9;
/// Assumed, for a large GPU that small batches keep partly idle.
const OPERATIONS_PER_GPU_SECOND: f64 = 15e12;
/// Forward and backward, for each weight and token.
const OPERATIONS_PER_WEIGHT: f64 = 6.0;
/// For the layers above the encoder, and for scoring.
const OVERHEAD: f64 = 1.3;

/// Part of an encoder's name, the bytes of its download, and in millions its weights and its multiplications for each
/// token or picture. An unknown encoder is taken for the last of its list.
type Known = (&'static str, f64, f64, f64);
const TEXT_ENCODERS: [Known; 6] = [
    ("SmolLM2-360M", 0.72e9, 362.0, 315.0),
    ("MiniLM", 0.09e9, 23.0, 11.0),
    ("bart-base", 0.56e9, 82.0, 43.0),
    ("bart-large", 1.0e9, 203.0, 151.0),
    ("-large", 1.4e9, 355.0, 302.0),
    ("", 0.45e9, 110.0, 85.0),
];
const VISION_ENCODERS: [Known; 5] = [
    ("resnet18", 0.05e9, 12.0, 1_800.0),
    ("resnet-50", 0.1e9, 26.0, 4_100.0),
    ("resnet-152", 0.24e9, 60.0, 11_600.0),
    ("patch32", 0.6e9, 151.0, 4_400.0),
    ("", 0.7e9, 175.0, 17_600.0),
];

fn known(encoder: &str, modality: Modality) -> Known {
    let list: &[Known] = if modality == Modality::Text { &TEXT_ENCODERS } else { &VISION_ENCODERS };
    *list.iter().find(|(part, ..)| encoder.contains(part)).expect("the last is part of any name")
}

pub fn download_bytes(encoder: &str, modality: Modality) -> u64 {
    known(encoder, modality).1 as u64
}

#[derive(Clone, Copy, Default)]
pub struct Cost {
    operations: f64,
    /// Of the finished run.
    pub bytes: u64,
}

impl Cost {
    /// `frames` is the number in each clip.
    pub fn of(method: &MethodSettings, size: Extent, frames: usize) -> Self {
        let steps = size.steps as f64;
        let train = method.train();
        let tokens = (1.3 * size.words as f64).min(steps * method.inputs().max_tokens.get() as f64) + steps;
        let length = steps / size.procedures.max(1) as f64;
        let met = train.window.map_or(length, |window| length.min(window.get() as f64));
        let readings = (method.entry.readings)(met) * met / length.max(1.0);
        let media_tokens = method.media_tokens(frames);
        let epochs = train.epochs.get() as f64;
        let mut cost = Self::default();
        for (encoder, modality) in encoders_of(method) {
            let (_, _, weights, multiplications) = known(encoder, modality);
            let uses = match (modality, method.visual_input()) {
                (Modality::Text, _) => {
                    OPERATIONS_PER_WEIGHT * epochs * readings * (tokens + steps * media_tokens as f64)
                }
                // The head of a pair costs about as much as the ResNet that learns below it.
                (_, Some(VisualInput::Pixels(_))) => OPERATIONS_PER_WEIGHT * epochs * 2.0 * steps,
                (_, Some(VisualInput::Frames(_))) => 2.0 * steps * frames as f64,
                _ => 2.0 * steps,
            };
            cost.operations += OVERHEAD * uses * multiplications * 1e6;
            cost.bytes += (OVERHEAD * 4e6 * weights) as u64;
        }
        cost
    }

    pub fn on_this_cpu(self) -> Duration {
        let cores = std::thread::available_parallelism().map_or(1, usize::from) as f64;
        Duration::try_from_secs_f64(self.operations / (OPERATIONS_PER_CORE_SECOND * cores)).unwrap_or(Duration::MAX)
    }

    pub fn on_a_gpu(self) -> Duration {
        Duration::try_from_secs_f64(self.operations / OPERATIONS_PER_GPU_SECOND).unwrap_or(Duration::MAX)
    }
}

/// Says nothing unless `definition` has the text encoder of the `paper` pipeline.
pub fn warn_if_large(definition: &Definition, size: Extent) {
    let Ok(paper) = Layers::default().resolve() else { return };
    let method = &definition.method;
    let large = &definition.model().method(&paper).inputs().text_encoder;
    if definition.encoder(Modality::Text) != large.as_deref() || !method.entry.learns_by_gradients() {
        return;
    }
    let used = encoders_of(method).filter(|&(_, modality)| definition.encoder(modality).is_some());
    let epochs = method.train().epochs;
    note!(
        "The paper's size is meant for a GPU. On this CPU expect very roughly {} for each of {epochs} epochs, after a \
         download of about {}. For a laptop's size, add --pipeline cpu.",
        HumanDuration(
            Cost::of(method, size, definition.dataset.recipe.media.frames).on_this_cpu() / epochs.get() as u32
        ),
        gigabytes(used.map(|(encoder, modality)| download_bytes(encoder, modality)).sum())
    );
}
