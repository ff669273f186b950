//! Pretrained encoders, read unconverted from folders in Hugging Face's layout.

mod bert;
mod llama;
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
use serde_json::{Map, Value};

pub(crate) use bert::{BartDecoder, WordEmbeddings};
pub(crate) use llama::Llama;
pub use region_file::RegionFile;
pub(crate) use resnet::ResNet;
pub(crate) use text::TextEncoder;
pub use tokenizer::{Casing, Tokenizer};
pub use vision::FrozenVision;
pub(crate) use vision::{Normalization, PAIRWISE_SIDE, as_images};

use crate::weights::TensorFile;

pub const CONFIG: &str = "config.json";
pub const WEIGHTS: &str = "model.safetensors";
const TOKENIZER: &str = "tokenizer.json";
const TOKENIZER_CONFIG: &str = "tokenizer_config.json";
/// Without a tokenizer.json: BERT's list of words, or RoBERTa's and BART's subwords with their merges.
const VOCABULARY: &str = "vocab.txt";
const BPE_VOCABULARY: &str = "vocab.json";
const MERGES: &str = "merges.txt";
/// Tokens that follow those of either vocabulary, such as the marks of a fine-tuned Whisper.
const ADDED_TOKENS: &str = "added_tokens.json";
const PREPROCESSOR: &str = "preprocessor_config.json";
/// transformers 5 saves the same within this.
const PROCESSOR: &str = "processor_config.json";

/// What an encoder's folder may have beside its weights.
pub const TEXT_FILES: [&str; 7] =
    [CONFIG, TOKENIZER, TOKENIZER_CONFIG, VOCABULARY, BPE_VOCABULARY, MERGES, ADDED_TOKENS];
pub const VISION_FILES: [&str; 3] = [CONFIG, PREPROCESSOR, PROCESSOR];

/// The files of which `folder` would need one.
pub fn lack_of_tokenizer(folder: &Path) -> Option<String> {
    match [TOKENIZER, VOCABULARY, BPE_VOCABULARY, MERGES].map(|name| folder.join(name).exists()) {
        [true, ..] | [_, true, ..] | [.., true, true] => None,
        [.., true, false] => Some(MERGES.into()),
        [.., false, true] => Some(BPE_VOCABULARY.into()),
        _ => Some(format!("{TOKENIZER}, {VOCABULARY}, or {BPE_VOCABULARY} with {MERGES}")),
    }
}

/// timm keeps it in config.json.
pub fn lack_of_preprocessing(folder: &Path) -> Option<String> {
    let is_timm = std::fs::read_to_string(folder.join(CONFIG)).is_ok_and(|config| config.contains("pretrained_cfg"));
    let has_it = is_timm || [PREPROCESSOR, PROCESSOR].iter().any(|name| folder.join(name).exists());
    (!has_it).then(|| format!("{PREPROCESSOR} or {PROCESSOR}"))
}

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
    let files = weight_files(folder)?;
    for file in files.iter().filter(|file| file.metadata().is_ok_and(|about| about.len() < 1_024)) {
        let is_a_pointer = std::fs::read(file)?.starts_with(b"version https://git-lfs");
        ensure!(!is_a_pointer, "{} is a Git LFS pointer, not the weights; `git lfs pull` fetches them", file.display());
    }
    TensorFile::read_pretrained(&files)
}

/// config.json, with the `model_type` that the first BERTs lack. The image half of CLIP or SigLIP, saved alone, gets
/// the shape of the whole.
pub(crate) fn read_config<T: DeserializeOwned>(folder: &Path) -> Result<T> {
    let mut config: Map<String, Value> = read_json(folder, CONFIG)?;
    let kind = config.get("model_type").and_then(Value::as_str).map(String::from);
    match kind.as_deref().map(|kind| kind.strip_suffix("_vision_model")) {
        None if config.contains_key("type_vocab_size") => drop(config.insert("model_type".into(), "bert".into())),
        Some(Some(whole)) => {
            config.insert("vision_config".into(), config.clone().into());
            config.insert("model_type".into(), whole.into());
        }
        _ => {}
    }
    serde_json::from_value(config.into()).with_context(|| format!("cannot use {}", folder.join(CONFIG).display()))
}

fn read_json<T: DeserializeOwned>(folder: &Path, name: &str) -> Result<T> {
    let path = folder.join(name);
    let read = || -> Result<T> { Ok(serde_json::from_slice(&std::fs::read(&path)?)?) };
    read().with_context(|| format!("cannot use {}", path.display()))
}

#[cfg(test)]
mod tests;
