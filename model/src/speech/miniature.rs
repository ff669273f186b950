//! A tiny Whisper with random weights, in the real layout, for tests.

use std::path::Path;

use anyhow::Result;
use serde_json::json;
use tch::Device;

use super::network;
use crate::encoders::WEIGHTS;
use crate::encoders::miniature::write_config;
use crate::weights::{TensorFile, Weights};

/// It knows English and German.
pub fn write_whisper(folder: &Path) -> Result<()> {
    let config = json!({
        "model_type": "whisper", "d_model": 16, "num_mel_bins": 80, "max_target_positions": 448,
        "encoder_layers": 1, "encoder_attention_heads": 2, "encoder_ffn_dim": 16,
        "decoder_layers": 1, "decoder_attention_heads": 2, "decoder_ffn_dim": 16,
    });
    let marks = "endoftext startoftranscript en de translate transcribe nospeech notimestamps".split(' ');
    let names = marks.map(String::from).chain((0..=network::TICKS).map(|tick| tick.to_string()));
    let config = write_config(folder, config, names.map(|name| format!("<|{name}|>")).collect())?;
    let weights = Weights::new(Device::Cpu);
    network::Network::new(&weights.fresh(0), &config)?;
    TensorFile::write(&folder.join(WEIGHTS), &weights.model()).map(drop)
}
