//! What the papers' sizes cost on a CPU, said before anything is downloaded.

use std::time::Duration;

use hvo_model::settings::MethodSettings;
use indicatif::HumanDuration;

use super::folder::Definition;
use crate::console::note;
use crate::pipeline::Layers;

/// A round figure for float32 matrix products on one core.
const OPERATIONS_PER_CORE_SECOND: f64 = 40e9;
/// Forward and backward, for each weight and token.
const OPERATIONS_PER_WEIGHT: f64 = 6.0;

/// Says nothing unless `definition` has the text encoder of the `paper` pipeline.
pub fn warn_if_large(definition: &Definition, (steps, words): (usize, usize)) {
    let Ok(paper) = Layers::default().resolve() else { return };
    let (steps, inputs) = (steps as f64, definition.method.inputs());
    let tokens = (1.3 * words as f64).min(steps * inputs.max_tokens.get() as f64);
    let pictures = if definition.reads.picture || definition.reads.frames { steps } else { 0.0 };
    // Weights outside the word table, times the tokens that pass through them in an epoch.
    let (download, weight_uses) = match definition.method {
        MethodSettings::Vota(_) if inputs.text_encoder == paper.vota.inputs.text_encoder => ("1.6 GB", 190e6 * tokens),
        // ResNet-50's three stages multiply 4.3 billion times at 256 pixels, and the head about as often for the
        // 2.5 pairs that an event is in.
        MethodSettings::Pairwise(_) if inputs.text_encoder == paper.pairwise.inputs.text_encoder => {
            ("0.5 GB", 85e6 * tokens + 8e9 * pictures)
        }
        _ => return,
    };
    let cores = std::thread::available_parallelism().map_or(1, usize::from) as f64;
    let seconds = OPERATIONS_PER_WEIGHT * weight_uses / (OPERATIONS_PER_CORE_SECOND * cores);
    let epochs = definition.method.train().epochs;
    note!(
        "The paper's size is meant for a GPU. On this CPU expect very roughly {} for each of {epochs} epochs, after a \
         download of about {download}. For a laptop's size, add --pipeline cpu.",
        HumanDuration(Duration::from_secs_f64(seconds))
    );
}
