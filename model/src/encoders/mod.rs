//! Pretrained encoders, read unconverted from folders in Hugging Face's layout.

mod bert;
pub mod miniature;
mod region_file;
mod resnet;
mod text;
mod tokenizer;
mod vision;
mod vit;

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde::de::DeserializeOwned;

pub(crate) use bert::{BartDecoder, WordTable};
pub use region_file::RegionFile;
pub(crate) use resnet::ResNet;
pub(crate) use text::TextEncoder;
pub use tokenizer::Tokenizer;
pub use vision::FrozenVision;
pub(crate) use vision::{Normalization, PAIRWISE_SIDE, as_pictures};

use crate::weights::TensorFile;

pub const CONFIG: &str = "config.json";
pub const WEIGHTS: &str = "model.safetensors";
pub const TOKENIZER: &str = "tokenizer.json";
pub const VOCABULARY: &str = "vocab.txt";
pub const TOKENIZER_CONFIG: &str = "tokenizer_config.json";
pub const PREPROCESSOR: &str = "preprocessor_config.json";

/// What may hold an encoder's weights, or list the files that do. The first that a folder has is taken.
pub const WEIGHT_FORMS: [&str; 4] =
    [WEIGHTS, "model.safetensors.index.json", "pytorch_model.bin", "pytorch_model.bin.index.json"];

/// The one of [`WEIGHT_FORMS`] that `folder` has, and then the files that it lists.
pub fn weight_files(folder: &Path) -> Result<Vec<PathBuf>> {
    #[derive(Deserialize)]
    struct Index {
        weight_map: HashMap<String, String>,
    }
    let form = WEIGHT_FORMS.into_iter().find(|name| folder.join(name).exists()).unwrap_or(WEIGHTS);
    let mut files = vec![folder.join(form)];
    if form.ends_with(".json") {
        for part in BTreeSet::from_iter(read_json::<Index>(folder, form)?.weight_map.into_values()) {
            ensure!(Path::new(&part).file_name() == Some(part.as_ref()), "{form} names {part}, outside its folder");
            files.push(folder.join(part));
        }
    }
    Ok(files)
}

pub(crate) fn read_weights(folder: &Path) -> Result<TensorFile> {
    TensorFile::read_pretrained(&weight_files(folder)?)
}

fn read_json<T: DeserializeOwned>(folder: &Path, name: &str) -> Result<T> {
    let path = folder.join(name);
    let read = || -> Result<T> { Ok(serde_json::from_slice(&std::fs::read(&path)?)?) };
    read().with_context(|| format!("cannot use {}", path.display()))
}

#[cfg(test)]
mod tests;
