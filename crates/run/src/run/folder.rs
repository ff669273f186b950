//! A run's folder. model/ holds all that prediction needs; checkpoint/ goes when training ends.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use hvo_core::ordering::CalibrationState;
use hvo_core::settings::VisualInput;
use hvo_core::workspace::files::{
    Durability, Lock, create_folder, read_versioned, remove_files, write_atomically, write_json,
};
use hvo_core::workspace::{Workspace, locate, names_in};
use hvo_data::dataset::{Dataset, Location};
use hvo_model::encoders::{TEXT_FILES, VISION_FILES, weight_files};
use hvo_model::methods::Encoders;
use hvo_model::train::EpochReport;
use hvo_model::train::checkpoint::{files_of, verify_checksum};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::checksums::Checksums;
use super::definition::TrainedOn;
use super::format_1::{Conventions, TrainedGroups};
use super::seen::Seen;
use super::{Definition, logs, tensorboard};
use crate::graph::DependencyModel;
use crate::hub::Modality;

const FORMAT: u32 = 2;
const MODEL: &str = "model";
const CHECKPOINTS: &str = "checkpoint";
const LOG: &str = "run.json";
const DEFINITION: &str = "model.json";
/// This is the definition's path from the run's folder. It marks a run that has started.
const MARKER: &str = "model/model.json";
const ALARM: &str = "alarm.json";
const DEPENDENCIES: &str = "dependencies.json";
const SEEN: &str = "seen.bin";

/// The content of run.json, which prediction does not need.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Log {
    pub origin: Option<Origin>,
    #[serde(flatten)]
    pub format_1: TrainedGroups,
    /// This is `None` until training ends.
    pub summary: Option<Summary>,
}

/// Where a run's training data are.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Origin {
    /// A dataset is given by a name, a path or a URL.
    Dataset(PathBuf),
    Corpus(PathBuf),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Summary {
    /// This counts the trainable parameters.
    pub weights: usize,
    /// This is the time spent on updates.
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
    /// This is the path that the user gave: a run's folder, or a model/ by itself.
    pub path: PathBuf,
    model: PathBuf,
    text: PathBuf,
    vision: PathBuf,
}

/// The files of checkpoint/.
pub struct Checkpoints {
    folder: PathBuf,
    /// The weights of `--init`.
    pub init: PathBuf,
    pub state: PathBuf,
    /// The best epoch's weights.
    pub best: PathBuf,
}

impl Checkpoints {
    pub fn create(&self) -> Result<()> {
        create_folder(&self.folder)
    }

    pub fn remove(&self) -> Result<()> {
        remove_files([&self.init, &self.state, &self.best].into_iter().flat_map(|file| files_of(file)), &self.folder)
    }
}

impl RunFolder {
    pub fn at(path: &Path) -> Self {
        Self::with_model(path, path.join(MODEL))
    }

    fn with_model(path: &Path, model: PathBuf) -> Self {
        Self { path: path.to_owned(), text: model.join("text"), vision: model.join("vision"), model }
    }

    /// Yields every run with its name, finished or not.
    pub fn all_in(workspace: &Workspace) -> impl Iterator<Item = (String, Self)> {
        let named = |name: String| (name.clone(), Self::at(&workspace.runs.join(name)));
        names_in(&workspace.runs, MARKER).into_iter().map(named)
    }

    pub fn locate_finished(workspace: &Workspace, wanted: &Path) -> Result<Self> {
        let locate = |marker| locate(&workspace.runs, wanted, marker, "run", "start one with `hvo train`");
        let run = match (locate(MARKER), locate(DEFINITION)) {
            (Err(_), Ok(model)) => Self::with_model(&model, model.clone()),
            (folder, _) => Self::at(&folder?),
        };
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
        self.model.join(DEFINITION).exists()
    }

    /// Refuses to start over a user's files. A run writes its log first, which identifies the remains of a killed
    /// start.
    pub fn ensure_nothing_in_the_way(&self) -> Result<()> {
        let is_own = self.path.join(LOG).exists() && self.log().is_ok_and(|log| log.origin.is_some());
        let names = [MODEL, CHECKPOINTS, LOG, logs::METRICS, tensorboard::FILE];
        match names.map(|name| self.path.join(name)).into_iter().find(|path| path.exists() && !is_own) {
            Some(path) => bail!("{} exists, and is not of a run of hvo's; name another --run", path.display()),
            None => Ok(()),
        }
    }

    /// The weights are moved here last, so they mark a finished run.
    pub fn weights(&self) -> PathBuf {
        self.model.join("weights.safetensors")
    }

    pub fn checkpoints(&self) -> Checkpoints {
        let folder = self.path.join(CHECKPOINTS);
        let [init, state, best] = ["init", "state", "best"].map(|name| folder.join(format!("{name}.safetensors")));
        Checkpoints { folder, init, state, best }
    }

    pub fn definition(&self) -> Result<Definition> {
        read_versioned::<Versioned<_>>(&self.model.join(DEFINITION), FORMAT).map(|file| file.content)
    }

    fn conventions(&self) -> Result<Conventions> {
        Ok(Conventions::of(read_versioned::<Versioned<Definition>>(&self.model.join(DEFINITION), FORMAT)?.format))
    }

    /// Checks every file of model/ that should exist by now.
    pub fn verify(&self) -> Result<()> {
        if !self.conventions()?.requires_checksums && !Checksums::exist_in(&self.model) {
            return Ok(());
        }
        let is_finished = self.weights().exists();
        let last = [self.weights(), self.model.join(ALARM)];
        Checksums::read(&self.model)?.verify(&self.model, |file| is_finished || !last.iter().any(|late| late == file))
    }

    /// Copies the encoders and writes the definition, which comes last because it marks a run as started.
    pub fn start(
        &self,
        content: &Definition,
        seen: Seen,
        dependencies: Option<DependencyModel>,
        pretrained: Encoders,
    ) -> Result<()> {
        let is_frozen = !matches!(content.method.visual_input(), Some(VisualInput::Pixels(_)));
        let mut files = self.copy_encoders(pretrained, is_frozen)?;
        write_atomically(files.push_mut(self.model.join(SEEN)), &seen.into_bytes()?, Durability::Synced)?;
        if let Some(content) = dependencies {
            let json = serde_json::to_vec(&Versioned { format: FORMAT, content })?;
            write_atomically(files.push_mut(self.model.join(DEPENDENCIES)), &json, Durability::Synced)?;
        }
        let definition = self.model.join(DEFINITION);
        let partial = definition.with_extension("partial");
        write_json(&partial, &Versioned { format: FORMAT, content })?;
        let in_place = files.into_iter().map(|file| [file.clone(), file]);
        Checksums::start(&self.model, in_place.chain([[definition.clone(), partial.clone()]]))?;
        fs::rename(partial, &definition).with_context(|| format!("cannot write {}", definition.display()))
    }

    /// Makes the best epoch's weights the model's.
    pub fn finish(&self, content: CalibrationState) -> Result<()> {
        let checkpoints = self.checkpoints();
        verify_checksum(&checkpoints.best)?;
        let alarm = self.model.join(ALARM);
        write_json(&alarm, &Versioned { format: FORMAT, content })?;
        Checksums::add(&self.model, [[alarm.clone(), alarm], [self.weights(), checkpoints.best.clone()]])?;
        fs::rename(&checkpoints.best, self.weights())
            .context("cannot move the best weights into the model's folder")?;
        checkpoints.remove()
    }

    /// The log is empty for a model/ folder that was copied by itself.
    pub fn log(&self) -> Result<Log> {
        read_if_there(&self.root().join(LOG))
    }

    /// The run's folder, even where its model/ was named.
    fn root(&self) -> PathBuf {
        let is_named_itself = self.path == self.model;
        let model = self.model.canonicalize().ok().filter(|model| is_named_itself && model.ends_with(MODEL));
        model.map_or(self.path.clone(), |model| model.with_file_name(""))
    }

    pub fn write_log(&self, content: &Log) -> Result<()> {
        write_json(&self.path.join(LOG), &Versioned { format: FORMAT, content })
    }

    /// This was fitted on the validation split, for the weights that were kept.
    pub fn calibration_state(&self) -> Result<CalibrationState> {
        read_if_there(&self.model.join(ALARM))
    }

    /// Returns `None` unless the run was trained on records with `before`.
    pub fn dependencies(&self) -> Result<Option<DependencyModel>> {
        let file = self.model.join(DEPENDENCIES);
        file.exists().then(|| read_versioned::<Versioned<_>>(&file, FORMAT).map(|file| file.content)).transpose()
    }

    pub fn seen(&self) -> Result<Seen> {
        let file = self.model.join(SEEN);
        if !file.exists() {
            return Ok(self.log()?.format_1.into_seen(self.definition()?));
        }
        Seen::from_bytes(&fs::read(&file)?).with_context(|| format!("{} is damaged", file.display()))
    }

    /// Opens the dataset that it was trained on. After pre-training on a file, that is the model's default dataset.
    pub fn own_dataset(&self, workspace: &Workspace) -> Result<Dataset> {
        let definition = self.definition()?;
        let wanted = match self.log()?.origin {
            Some(Origin::Dataset(wanted)) => wanted,
            _ if definition.pretraining.is_some() => definition.model().default_dataset().into(),
            _ => definition.dataset.name.into(),
        };
        // A run of another workspace has its dataset there, whatever this one keeps under the same name.
        let beside = Location::Folder(self.root().join("../../datasets").join(&wanted));
        let TrainedOn { fingerprint, fold, .. } = definition.dataset;
        let as_trained_on = |whole| fold.map_or(whole, |fold| fold.fingerprint(whole));
        let is_own = |place: &Location| {
            place.manifest().is_ok_and(|found| as_trained_on(found.stats.fingerprint) == fingerprint)
        };
        let here = Location::find(workspace, &wanted);
        let place = if is_own(&beside) && !here.as_ref().is_ok_and(is_own) { beside } else { here? };
        Dataset::at(place)?.in_fold(fold)
    }

    /// Returns the paths of the run's own copies of its encoders.
    pub fn encoders(&self, definition: &Definition) -> Encoders<'_> {
        Encoders {
            casing: self.conventions().map(|stored| stored.casing).unwrap_or_default(),
            text: definition.encoder(Modality::Text).map(|_| &*self.text),
            vision: definition.encoder(Modality::Vision).map(|_| &*self.vision),
            server: None,
        }
    }

    /// Copies what the model's own weights will not hold: configurations, the tokenizer, and a frozen image encoder.
    fn copy_encoders(&self, pretrained: Encoders, is_vision_frozen: bool) -> Result<Vec<PathBuf>> {
        let within = |folder: Option<&Path>, names: &[&str]| -> Vec<PathBuf> {
            folder.iter().flat_map(|folder| names.iter().map(|name| folder.join(name))).collect()
        };
        let text = within(pretrained.text, &TEXT_FILES);
        let mut vision = within(pretrained.vision, &VISION_FILES);
        if let Some(folder) = pretrained.vision.filter(|_| is_vision_frozen) {
            vision.extend(weight_files(folder)?);
        }
        let mut copies = Vec::new();
        for (files, to) in [(text, &self.text), (vision, &self.vision)] {
            for file in files.iter().filter(|file| file.exists()) {
                let copy = copies.push_mut(to.join(file.file_name().unwrap_or_default()));
                write_atomically(copy, &fs::read(file)?, Durability::Synced)?;
            }
        }
        Ok(copies)
    }
}

fn read_if_there<T: Default + DeserializeOwned>(path: &Path) -> Result<T> {
    if path.exists() { read_versioned::<Versioned<_>>(path, FORMAT).map(|file| file.content) } else { Ok(T::default()) }
}
