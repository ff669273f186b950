//! Tiny encoders with random weights, in the real layout, so that tests can train in seconds and offline.

use std::fs;
use std::path::Path;

use anyhow::Result;
use serde::de::DeserializeOwned;
use serde_json::json;
use tch::Device;

use super::bert::{BartDecoder, Config, Network};
use super::{CONFIG, PREPROCESSOR, ResNet, VOCABULARY, WEIGHTS, llama};
use crate::weights::{TensorFile, Weights};

/// Writes a BERT whose tokens are single letters and digits.
pub fn write_bert(folder: &Path, dropout: f64) -> Result<()> {
    let config = json!({
        "model_type": "bert", "max_position_embeddings": 256, "type_vocab_size": 2,
        "hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 64,
        "hidden_act": "gelu", "hidden_dropout_prob": dropout, "attention_probs_dropout_prob": dropout,
    });
    write_text_model(folder, config)
}

/// Writes both halves of a BART with the same tokens.
pub fn write_bart(folder: &Path, dropout: f64) -> Result<()> {
    write_deep_bart(folder, dropout, 1)
}

/// Writes a BART whose encoder has `layers` layers.
pub fn write_deep_bart(folder: &Path, dropout: f64, layers: usize) -> Result<()> {
    let config = json!({
        "model_type": "bart", "max_position_embeddings": 256, "d_model": 32, "activation_function": "gelu",
        "encoder_layers": layers, "encoder_attention_heads": 2, "encoder_ffn_dim": 64,
        "decoder_layers": 1, "decoder_attention_heads": 2, "decoder_ffn_dim": 64,
        "dropout": dropout, "attention_dropout": dropout, "activation_dropout": dropout,
    });
    write_text_model(folder, config)
}

/// Writes a Llama with the same tokens.
pub fn write_llama(folder: &Path) -> Result<()> {
    let config = json!({
        "model_type": "llama", "hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2,
        "num_attention_heads": 4, "num_key_value_heads": 2, "rms_norm_eps": 1e-5,
    });
    let weights = Weights::new(Device::Cpu);
    llama::Network::new(&weights.fresh(0), &write_config(folder, config, Vec::new())?)?;
    TensorFile::write(&folder.join(WEIGHTS), &weights.model()).map(drop)
}

/// With the list of tokens, which ends in the model's `own`.
pub(crate) fn write_config<Config: DeserializeOwned>(
    folder: &Path,
    mut config: serde_json::Value,
    own: Vec<String>,
) -> Result<Config> {
    let characters = ('a'..='z').chain('0'..='9').chain(".,'-".chars());
    let tokens = characters.flat_map(|c| [c.to_string(), format!("##{c}")]);
    let vocabulary: Vec<String> =
        ["[PAD]", "[UNK]", "[CLS]", "[SEP]"].map(String::from).into_iter().chain(tokens).chain(own).collect();
    config["vocab_size"] = vocabulary.len().into();
    fs::create_dir_all(folder)?;
    fs::write(folder.join(VOCABULARY), vocabulary.join("\n"))?;
    fs::write(folder.join(CONFIG), config.to_string())?;
    Ok(serde_json::from_value(config)?)
}

fn write_text_model(folder: &Path, config: serde_json::Value) -> Result<()> {
    let weights = Weights::new(Device::Cpu);
    let config = write_config(folder, config, Vec::new())?;
    Network::new(&weights.fresh(0), &config)?;
    if let Config::Bart(_) = config {
        BartDecoder::new(&weights.fresh(0), &config)?;
    }
    TensorFile::write(&folder.join(WEIGHTS), &weights.model()).map(drop)
}

/// Writes a ResNet whose four stages have 8, 8, 16 and 16 channels.
pub fn write_resnet(folder: &Path) -> Result<()> {
    let config = json!({
        "model_type": "resnet", "layer_type": "basic",
        "embedding_size": 4, "hidden_sizes": [8, 8, 16, 16], "depths": [1, 1, 1, 1],
    });
    fs::create_dir_all(folder)?;
    fs::write(folder.join(CONFIG), config.to_string())?;
    fs::write(folder.join(PREPROCESSOR), json!({"mean": [0.5, 0.5, 0.5], "std": [0.25, 0.25, 0.25]}).to_string())?;
    let weights = Weights::new(Device::Cpu);
    ResNet::from_config(&weights.fresh(0), folder, ResNet::ALL_STAGES)?;
    TensorFile::write(&folder.join(WEIGHTS), &weights.model()).map(drop)
}
