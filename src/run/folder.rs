//! A run's folder. model/ holds all that prediction needs; checkpoint/ goes when training ends.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use hvo_model::encoders::{CONFIG, PREPROCESSOR, TOKENIZER, TOKENIZER_CONFIG, VOCABULARY, weights_in};
use hvo_model::methods::Encoders;
use hvo_model::ordering::Alarm;
use hvo_model::train::EpochReport;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::Definition;
use crate::dataset::{Dataset, Manifest};
use crate::hub::Modality;
use crate::workspace::files::{Durability, Lock, read_versioned, write_atomically, write_json};
use crate::workspace::{Workspace, locate, names_in};

const FORMAT: u32 = 2;
const DEFINITION: &str = "model/model.json";
const ALARM: &str = "model/alarm.json";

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

    /// By name, finished or not.
    pub fn all_in(workspace: &Workspace) -> impl Iterator<Item = (String, Self)> {
        let named = |name: String| (name.clone(), Self::at(&workspace.runs.join(name)));
        names_in(&workspace.runs, DEFINITION).into_iter().map(named)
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

    pub fn lock(&self) -> Result<Lock> {
        Lock::take(&self.path.join(".lock"), &format!("the run {}", self.path.display()))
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
        self.read_if_there("run.json")
    }

    /// The threshold of `hvo check`, as it was set on validation for the kept weights.
    pub fn alarm(&self) -> Result<Alarm> {
        self.read_if_there(ALARM)
    }

    pub fn write_alarm(&self, content: Alarm) -> Result<()> {
        write_json(&self.path.join(ALARM), &Versioned { format: FORMAT, content })
    }

    fn read_if_there<T: Default + DeserializeOwned>(&self, name: &str) -> Result<T> {
        match self.path.join(name) {
            path if path.exists() => read_versioned::<Versioned<_>>(&path, FORMAT).map(|file| file.content),
            _ => Ok(T::default()),
        }
    }

    pub fn write_log(&self, content: &Log) -> Result<()> {
        write_json(&self.path.join("run.json"), &Versioned { format: FORMAT, content })
    }

    /// The one that it was trained on; after pre-training on a file, the model's default.
    pub fn own_dataset(&self, workspace: &Workspace) -> Result<Dataset> {
        let definition = self.definition()?;
        let wanted = match self.log()?.origin {
            Some(Origin::Dataset(wanted)) => wanted,
            _ if definition.pretraining.is_some() => definition.model().default_dataset().into(),
            _ => definition.dataset.name.into(),
        };
        // A run of another workspace has its dataset there, whatever this one keeps under the same name.
        let beside = self.path.join("../../datasets").join(&wanted);
        let is_own = |folder: &Path| {
            Manifest::read(folder).is_ok_and(|found| found.stats.fingerprint == definition.dataset.fingerprint)
        };
        let here = Dataset::locate(workspace, &wanted);
        if !here.as_deref().is_ok_and(is_own) && is_own(&beside) {
            return Dataset::open(&beside);
        }
        Dataset::open(&here?)
    }

    /// The run's own copies.
    pub fn encoders(&self, definition: &Definition) -> Encoders<'_> {
        Encoders {
            text: definition.encoder(Modality::Text).map(|_| &*self.text),
            vision: definition.encoder(Modality::Vision).map(|_| &*self.vision),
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
