//! Every method at a size that trains in seconds.

use super::*;

const TRAIN: &str = "batch = 3, accumulate = 1, encoder_rate = 3e-3, fusion_rate = 3e-3, ordering_rate = 3e-3, \
    schedule = 'linear', warmup = 0.0, weight_decay = 0.0";

const VOTA: &str = "heads = 2; step_layers = 1; step_hidden = 32; sequence_layers = 1; sequence_hidden = 32; \
    decoder_hidden = 32; momentum = 0.9; queue = 20; beam = 4";
const PAIRWISE: &str = "width = 16; layers = 1; heads = 3; head_size = 8; hidden = 32; tune_vision = false; grid = 2; \
    max_pairs = 8; beam = 8";
/// Each takes those that it has.
const BASELINES: &str = "width = 32; heads = 2; layers = 1; hidden = 32; decoder_layers = 1; decoder_hidden = 32; \
    fusion_layers = 1; beam = 24; grid = 2; head = 'concat'; head_size = 8; max_pairs = 10";

pub const TEXT_ALONE: &str = "inputs.vision = false";
pub const MEDIA_ALONE: &str = "inputs.text = false";
pub const STILL: &str = "dropout = 0.0; media_dropout = 0.0; feature_dropout = 0.0; mean_dropout = 0.0";

impl MethodSettings {
    /// `changes` are lines of TOML, parted by semicolons.
    pub fn and(&self, changes: &str) -> Self {
        self.with(changes.replace(';', "\n").parse().unwrap()).unwrap()
    }
}

pub fn tiny(name: &str, epochs: usize) -> MethodSettings {
    let entry = Entry::named(name).unwrap();
    let shape = match name {
        "vota" => VOTA,
        "pairwise" => PAIRWISE,
        _ => BASELINES,
    };
    let settings = MethodSettings::new(entry, &entry.values_at(Size::Paper)).unwrap();
    let settings = settings.and(shape).and(&format!("dropout = 0.05; train = {{ epochs = {epochs}, {TRAIN} }}"));
    if counts_pairs(entry) { settings.and("train.batch = 16") } else { settings }
}

/// Whether its `train.batch` is of pairs.
pub fn counts_pairs(entry: &Entry) -> bool {
    entry.keys().contains("max_pairs")
}

/// VOTA as its released code has it.
pub fn released(epochs: usize) -> MethodSettings {
    let terms = "projection_heads = true; pointer_terms = true; loss_per_step = true";
    tiny("vota", epochs).and("fusion = 'decoder'; soft_targets = 0.4").and(terms)
}

pub fn pairwise(head: &str, epochs: usize) -> MethodSettings {
    tiny("pairwise", epochs).and(&format!("head = '{head}'"))
}

pub fn train_settings(epochs: usize) -> TrainSettings {
    tiny("vota", epochs).train().clone()
}
