//! Pretrained encoders, read unconverted from folders in Hugging Face's layout.

mod bert;
pub mod miniature;
mod region_file;
mod resnet;
mod text;
mod tokenizer;
mod vision;
mod vit;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::de::DeserializeOwned;

pub(crate) use bert::{BartDecoder, WordTable};
pub use region_file::RegionFile;
pub(crate) use resnet::ResNet;
pub(crate) use text::TextEncoder;
pub use tokenizer::Tokenizer;
pub use vision::FrozenVision;
pub(crate) use vision::{Normalization, PAIRWISE_SIDE, as_pictures};

pub const CONFIG: &str = "config.json";
pub const WEIGHTS: &str = "model.safetensors";
pub const TORCH_WEIGHTS: &str = "pytorch_model.bin";
pub const TOKENIZER: &str = "tokenizer.json";
pub const VOCABULARY: &str = "vocab.txt";
pub const TOKENIZER_CONFIG: &str = "tokenizer_config.json";
pub const PREPROCESSOR: &str = "preprocessor_config.json";

/// An encoder's file of weights. Safetensors wins where there are both.
pub fn weights_in(folder: &Path) -> PathBuf {
    let [usual, older] = [WEIGHTS, TORCH_WEIGHTS].map(|name| folder.join(name));
    if usual.exists() || !older.exists() { usual } else { older }
}

fn read_json<T: DeserializeOwned>(folder: &Path, name: &str) -> Result<T> {
    let path = folder.join(name);
    let read = || -> Result<T> { Ok(serde_json::from_slice(&std::fs::read(&path)?)?) };
    read().with_context(|| format!("cannot use {}", path.display()))
}

#[cfg(test)]
mod tests;
