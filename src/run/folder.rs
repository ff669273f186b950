//! A run's folder. model/ holds all that prediction needs; checkpoint/ goes when training ends.

use std::collections::BTreeSet;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use hvo_model::encoders::{CONFIG, PREPROCESSOR, TOKENIZER, TOKENIZER_CONFIG, VOCABULARY, weights_in};
use hvo_model::methods::Encoders;
use hvo_model::settings::MethodSettings;
use hvo_model::train::EpochReport;
use serde::{Deserialize, Serialize};

use super::Model;
use super::corpus::Tally;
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
    /// In pre-training, the paragraphs that were drawn.
    pub dataset: TrainedOn,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pretraining: Option<Pretraining>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub init: Option<Init>,
}

impl Definition {
    pub fn model(&self) -> Model {
        match self.method {
            MethodSettings::Vota(_) if self.pretraining.is_some() => Model::Pretrain,
            MethodSettings::Vota(_) => Model::Vota,
            MethodSettings::Pairwise(_) => Model::Pairwise,
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Pretraining {
    pub paragraphs: NonZeroUsize,
    pub corpus: Tally,
}

/// The run that this one started from.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Init {
    pub weights: Digest,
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
    pub origin: Option<Origin>,
    /// Hashes of the training split's groups, to notice when a later test set holds any of them.
    pub trained_groups: BTreeSet<String>,
    /// `None` until training ends.
    pub summary: Option<Summary>,
}

/// Where a run's material is.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Origin {
    /// A name or a path.
    Dataset(PathBuf),
    Corpus(PathBuf),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Summary {
    /// Those that were learned.
    pub weights: usize,
    /// Spent on updates.
    pub seconds: f64,
    /// The epoch whose weights were kept.
    pub best: EpochReport,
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

    pub fn locate_finished(workspace: &Workspace, wanted: &Path) -> Result<Self> {
        let run = Self::at(&locate(&workspace.runs, wanted, DEFINITION, "run", "start one with `hvo train`")?);
        ensure!(
            run.weights().exists(),
            "{} has not finished training; continue it with `hvo train`",
            run.path.display()
        );
        Ok(run)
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

    /// The run's own copies.
    pub fn encoders(&self, reads: Contents) -> Encoders<'_> {
        Encoders {
            text: reads.text.then_some(&self.text),
            vision: (reads.picture || reads.frames).then_some(&self.vision),
        }
    }

    /// Copies what the model's own weights will not hold: configurations, the tokenizer, and a frozen picture encoder.
    pub fn copy_encoders(&self, pretrained: Encoders, is_vision_frozen: bool) -> Result<()> {
        let within = |folder: Option<&Path>, names: &[&str]| -> Vec<PathBuf> {
            folder.iter().flat_map(|folder| names.iter().map(|name| folder.join(name))).collect()
        };
        let text = within(pretrained.text, &[CONFIG, TOKENIZER, VOCABULARY, TOKENIZER_CONFIG]);
        let mut vision = within(pretrained.vision, &[CONFIG, PREPROCESSOR]);
        vision.extend(pretrained.vision.filter(|_| is_vision_frozen).map(weights_in));
        for (files, to) in [(text, &self.text), (vision, &self.vision)] {
            for file in files.iter().filter(|file| file.exists()) {
                let copy = to.join(file.file_name().unwrap_or_default());
                write_atomically(&copy, &std::fs::read(file)?, Durability::Synced)?;
            }
        }
        Ok(())
    }
}
