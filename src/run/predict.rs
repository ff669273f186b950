//! A finished run at work: scoring a test set, and ordering a user's steps.

use std::path::Path;

use anyhow::{Result, bail, ensure};
use hvo_model::device::{Device, DeviceChoice};
use hvo_model::methods::{Method, predict};
use hvo_model::ordering::{Outcome, Prediction};
use hvo_model::train::{Cuts, Examples, evaluate};
use hvo_model::weights::{TensorFile, Weights};

use super::Model;
use super::examples::{Prepared, Preparer};
use super::folder::{Definition, Origin, RunFolder};
use super::procedures::DatasetSplit;
use crate::build::Scratch;
use crate::console::{Progress, count, note};
use crate::curate::{DatasetKind, DatasetSettings, Requirement};
use crate::dataset::{Contents, Dataset, Recipe};
use crate::digest::Digest;
use crate::media::MediaSettings;
use crate::procedure::{Procedure, Split};
use crate::workspace::Workspace;

pub struct Evaluation {
    pub fingerprint: Digest,
    pub ids: Vec<String>,
    pub outcomes: Vec<Outcome>,
    pub cuts: Cuts,
    /// Procedures of the input that the run cannot read.
    pub unscored: usize,
    /// Procedures of the test set whose group the run was trained on.
    pub seen_in_training: usize,
}

pub struct Predictor {
    run: RunFolder,
    definition: Definition,
    method: Box<dyn Method>,
    device: Device,
}

impl Predictor {
    pub fn open(workspace: &Workspace, run: &Path, device: DeviceChoice) -> Result<Self> {
        let run = RunFolder::locate_finished(workspace, run)?;
        let definition = run.definition()?;
        let (device, file) = (device.open()?, TensorFile::read(&run.weights())?);
        let pairs = definition.dataset.recipe.dataset.pairs;
        let method =
            definition.method.build(&Weights::new(device).saved(&file), run.encoders(definition.reads), pairs)?;
        Ok(Self { run, definition, method, device })
    }

    /// The one that it was trained on; after pre-training on a file, the model's default.
    pub fn own_dataset(&self, workspace: &Workspace) -> Result<Dataset> {
        let (trained_on, model) = (&self.definition.dataset, self.definition.model());
        let wanted = match self.run.log()?.origin {
            Some(Origin::Dataset(wanted)) => wanted,
            _ if model == Model::Pretrain => model.default_dataset().into(),
            _ => trained_on.name.clone().into(),
        };
        let dataset = Dataset::open(&Dataset::locate(workspace, &wanted)?)?;
        let (name, fingerprint) = (wanted.display(), dataset.manifest.stats.fingerprint);
        match &self.definition.pretraining {
            Some(stage) if !stage.corpus.guarded.contains(&fingerprint) => {
                note!("warning: {name} was built after this run's pre-training, which may have seen its text.");
            }
            None if fingerprint != trained_on.fingerprint => {
                note!(
                    "warning: {name} has been rebuilt since this run was trained on {}.",
                    trained_on.fingerprint.short()
                );
            }
            _ => {}
        }
        Ok(dataset)
    }

    pub fn judges_pairs(&self) -> bool {
        self.definition.model() == Model::Pairwise
    }

    fn preparer(&self, cache: &Path) -> Result<Preparer> {
        Preparer::new(&self.definition, self.run.encoders(self.definition.reads), self.device, cache)
    }

    pub fn evaluate(&self, dataset: &Dataset, split: Split, cache: &Path) -> Result<Evaluation> {
        let (preparer, name) = (self.preparer(cache)?, &dataset.manifest.name);
        let procedures = DatasetSplit::new(dataset, split, self.definition.reads)?;
        let examples = Prepared { procedures: &procedures, preparer: &preparer };
        ensure!(
            examples.count() > 0,
            "the dataset {name} has no procedure in its {split} split; choose another with --on"
        );
        examples.warn_of_an_unknown_language()?;
        let (trained, cuts) = (self.run.log()?.trained_groups, examples.survey(&*self.method)?.cuts);
        let seen = procedures.entries.iter().filter(|entry| trained.contains(&Digest::of(&entry.record.group).short()));

        let progress = Progress::new("scoring", examples.count());
        Ok(Evaluation {
            fingerprint: dataset.manifest.stats.fingerprint,
            ids: (0..examples.count()).map(|procedure| examples.id(procedure)).collect(),
            outcomes: evaluate(&*self.method, &examples, || progress.advance(1))?,
            cuts,
            unscored: 0,
            seen_in_training: seen.count(),
        })
    }

    /// Scores procedures in true order. Each that cannot be used is reported.
    pub fn evaluate_procedures(&self, procedures: &[Procedure], workers: usize) -> Result<Evaluation> {
        let scratch = Scratch::build(procedures.iter().cloned(), self.recipe_for_input(), workers)?;
        for entry in &scratch.rejected {
            note!("{} is not scored: {}", entry.id, entry.rejection.detail);
        }
        ensure!(
            !scratch.dataset.entries.is_empty(),
            "no procedure can be scored; this run reads {}",
            self.definition.reads
        );
        let evaluation = self.evaluate(&scratch.dataset, Split::Test, scratch.folder.path())?;
        Ok(Evaluation { unscored: scratch.rejected.len(), ..evaluation })
    }

    /// Orders each procedure's steps as they are given. `None` for a procedure of one step.
    pub fn predict(&self, procedures: &[Procedure], workers: usize) -> Result<Vec<Option<Prediction>>> {
        // Numbers stand in for ids, which may repeat between files.
        let numbered = procedures.iter().enumerate().filter(|(_, procedure)| procedure.steps.len() > 1);
        let numbered = numbered.map(|(number, procedure)| Procedure { id: number.to_string(), ..procedure.clone() });
        let scratch = Scratch::build(numbered, self.recipe_for_input(), workers)?;
        if let Some(entry) = scratch.rejected.first() {
            let others = Some(scratch.rejected.len() - 1).filter(|&others| others > 0);
            let others = others.map(|others| format!(" (and {})", count(others, "other"))).unwrap_or_default();
            let id = &procedures[entry.id.parse::<usize>()?].id;
            bail!(
                "cannot order {id}{others}: {}. This run reads the {} of every step",
                entry.rejection.detail,
                self.definition.reads
            );
        }

        let preparer = self.preparer(scratch.folder.path())?;
        let stored = DatasetSplit::new(&scratch.dataset, Split::Test, self.definition.reads)?;
        let examples = Prepared { procedures: &stored, preparer: &preparer };
        examples.warn_of_an_unknown_language()?;
        examples.survey(&*self.method)?;
        let (mut predictions, progress) = (vec![None; procedures.len()], Progress::new("ordering", examples.count()));
        for at in 0..examples.count() {
            predictions[examples.id(at).parse::<usize>()?] = Some(predict(&*self.method, &examples.load(at)?));
            progress.advance(1);
        }
        Ok(predictions)
    }

    /// Prepares steps as the training set's were, and filters out nothing that the model could read.
    fn recipe_for_input(&self) -> Recipe {
        let (trained, reads) = (&self.definition.dataset.recipe, self.definition.reads);
        let require = match reads {
            Contents { frames: true, .. } => Requirement::Video,
            Contents { picture: true, .. } => Requirement::Image,
            _ => Requirement::Text,
        };
        // A pairs dataset is the kind that samples no clip that it does not need.
        let mut dataset = DatasetSettings { require, kind: DatasetKind::Pairs, ..DatasetSettings::default() };
        dataset.filters.require_text = reads.text;
        dataset.filters.strip_step_numbers = trained.dataset.filters.strip_step_numbers;
        Recipe {
            contents: reads,
            dataset,
            media: MediaSettings { mp4: false, ..trained.media.clone() },
            ..trained.clone()
        }
    }
}
