//! A run's folder. model/ holds all that prediction needs; checkpoint/ goes when training ends.

use std::path::{Path, PathBuf};

use anyhow::Result;
use hvo_model::encoders::{CONFIG, PREPROCESSOR, TOKENIZER, TOKENIZER_CONFIG, VOCABULARY, WEIGHTS};
use hvo_model::methods::Encoders;
use hvo_model::settings::MethodSettings;
use hvo_model::train::EpochReport;
use serde::{Deserialize, Serialize};

use crate::dataset::{Contents, Recipe};
use crate::digest::Digest;
use crate::files::{Durability, read_versioned, write_atomically, write_json};
use crate::workspace::{Workspace, locate};

const FORMAT: u32 = 1;
const DEFINITION: &str = "model/model.json";

/// Every resolved setting of a model, and what it was trained on.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Definition {
    pub seed: u64,
    pub method: MethodSettings,
    /// What it reads of each step: text or not, and at most one of picture and frames.
    pub reads: Contents,
    pub dataset: TrainedOn,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TrainedOn {
    pub name: String,
    pub fingerprint: Digest,
    pub recipe: Recipe,
}

/// What belongs to this copy of the run, and not to its model.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Log {
    /// Where the dataset was, if that was outside the workspace.
    pub dataset_path: Option<String>,
    /// Hashes of the training split's groups, to notice when a later test set holds any of them.
    pub trained_groups: Vec<String>,
    /// The epoch whose weights were kept. `None` until training ends.
    pub best: Option<EpochReport>,
}

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    format: u32,
    #[serde(flatten)]
    content: T,
}

pub struct RunFolder {
    pub path: PathBuf,
    text: PathBuf,
    vision: PathBuf,
}

impl RunFolder {
    pub fn at(path: &Path) -> Self {
        Self { path: path.to_owned(), text: path.join("model/text"), vision: path.join("model/vision") }
    }

    pub fn locate(workspace: &Workspace, wanted: &Path) -> Result<Self> {
        locate(&workspace.runs, wanted, DEFINITION, "run", "start one with `hvo train`").map(|path| Self::at(&path))
    }

    pub fn is_started(&self) -> bool {
        self.path.join(DEFINITION).exists()
    }

    /// The weights take their place last, so they mark a finished run.
    pub fn weights(&self) -> PathBuf {
        self.path.join("model/weights.safetensors")
    }

    pub fn checkpoints(&self) -> PathBuf {
        self.path.join("checkpoint")
    }

    pub fn metrics(&self) -> PathBuf {
        self.path.join("metrics.jsonl")
    }

    pub fn definition(&self) -> Result<Definition> {
        read_versioned::<Versioned<_>>(&self.path.join(DEFINITION), FORMAT).map(|file| file.content)
    }

    pub fn write_definition(&self, content: &Definition) -> Result<()> {
        write_json(&self.path.join(DEFINITION), &Versioned { format: FORMAT, content })
    }

    /// Empty for a model/ folder that was copied by itself.
    pub fn log(&self) -> Result<Log> {
        let path = self.path.join("run.json");
        if path.exists() {
            read_versioned::<Versioned<_>>(&path, FORMAT).map(|file| file.content)
        } else {
            Ok(Log::default())
        }
    }

    pub fn write_log(&self, content: &Log) -> Result<()> {
        write_json(&self.path.join("run.json"), &Versioned { format: FORMAT, content })
    }

    /// The name or path of the dataset that it was trained on.
    pub fn own_dataset(&self, definition: &Definition) -> Result<PathBuf> {
        Ok(self.log()?.dataset_path.unwrap_or_else(|| definition.dataset.name.clone()).into())
    }

    /// The run's own copies.
    pub fn encoders(&self, reads: Contents) -> Encoders<'_> {
        Encoders {
            text: reads.text.then_some(&self.text),
            vision: (reads.picture || reads.frames).then_some(&self.vision),
        }
    }

    /// Copies what the model's own weights will not hold: configurations, the tokenizer, and a frozen picture encoder.
    pub fn copy_encoders(&self, pretrained: Encoders, is_vision_frozen: bool) -> Result<()> {
        let text_files =
            [CONFIG, TOKENIZER, VOCABULARY, TOKENIZER_CONFIG].map(|name| (pretrained.text, &self.text, name));
        let vision_names = [CONFIG, PREPROCESSOR].into_iter().chain(is_vision_frozen.then_some(WEIGHTS));
        for (from, to, name) in
            text_files.into_iter().chain(vision_names.map(|name| (pretrained.vision, &self.vision, name)))
        {
            if let Some(file) = from.map(|folder| folder.join(name)).filter(|file| file.exists()) {
                write_atomically(&to.join(name), &std::fs::read(file)?, Durability::Synced)?;
            }
        }
        Ok(())
    }
}
