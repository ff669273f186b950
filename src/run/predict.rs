//! A finished run at work: scoring a test set, and ordering a user's steps.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use hvo_model::device::{Device, DeviceChoice};
use hvo_model::methods::{Method, predict};
use hvo_model::ordering::Scores;
use hvo_model::train::{Examples, evaluate};
use hvo_model::weights::{TensorFile, Weights};

use super::examples::{Preparer, SplitExamples};
use super::folder::{Definition, RunFolder};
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
    pub scores: Scores,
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
        let run = RunFolder::locate(workspace, run)?;
        let definition = run.definition()?;
        ensure!(
            run.weights().exists(),
            "{} has not finished training; continue it with `hvo train`",
            run.path.display()
        );
        let (device, file) = (device.open()?, TensorFile::read(&run.weights())?);
        let pairs = definition.dataset.recipe.dataset.pairs;
        let method =
            definition.method.build(&Weights::new(device).saved(&file), run.encoders(definition.reads), pairs)?;
        Ok(Self { run, definition, method, device })
    }

    pub fn own_dataset(&self) -> Result<PathBuf> {
        self.run.own_dataset(&self.definition)
    }

    pub fn trained_on(&self) -> Digest {
        self.definition.dataset.fingerprint
    }

    fn preparer(&self, cache: &Path) -> Result<Preparer> {
        Preparer::new(&self.definition, self.run.encoders(self.definition.reads), self.device, cache)
    }

    pub fn evaluate(&self, dataset: &Dataset, split: Split, cache: &Path) -> Result<Evaluation> {
        let (preparer, name) = (self.preparer(cache)?, &dataset.manifest.name);
        let examples = SplitExamples::new(dataset, split, &preparer, self.method.max_steps())?;
        ensure!(
            examples.count() > 0,
            "the dataset {name} has no procedure in its {split} split; choose another with --on"
        );
        examples.warn_of_an_unknown_language()?;
        let trained: HashSet<String> = self.run.log()?.trained_groups.into_iter().collect();
        let seen = examples.entries.iter().filter(|entry| trained.contains(&Digest::of(&entry.record.group).short()));

        let progress = Progress::new("scoring", examples.count());
        let outcomes = evaluate(&*self.method, &examples, || progress.advance(1))?;
        let fingerprint = dataset.manifest.stats.fingerprint;
        Ok(Evaluation { fingerprint, scores: Scores::of(&outcomes), seen_in_training: seen.count() })
    }

    /// Scores procedures in true order. Also returns how many could not be used, each of which is reported.
    pub fn evaluate_procedures(&self, procedures: Vec<Procedure>, workers: usize) -> Result<(Evaluation, usize)> {
        let scratch = Scratch::build(procedures, self.recipe_for_input(), workers)?;
        for entry in &scratch.rejected {
            note!("{} is not scored: {}", entry.id, entry.rejection.detail);
        }
        ensure!(
            !scratch.dataset.entries.is_empty(),
            "no procedure can be scored; this run reads {}",
            self.definition.reads
        );
        Ok((self.evaluate(&scratch.dataset, Split::Test, scratch.folder.path())?, scratch.rejected.len()))
    }

    /// For each procedure, the positions of its steps in the predicted order.
    pub fn order(&self, procedures: &[Procedure], workers: usize) -> Result<Vec<Vec<usize>>> {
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
        let examples = SplitExamples::new(&scratch.dataset, Split::Test, &preparer, self.method.max_steps())?;
        examples.warn_of_an_unknown_language()?;
        let (mut orders, progress) = (vec![vec![0]; procedures.len()], Progress::new("ordering", examples.count()));
        for at in 0..examples.count() {
            orders[examples.id(at).parse::<usize>()?] =
                predict(&*self.method, &examples.load(at)?).order.positions().to_vec();
            progress.advance(1);
        }
        Ok(orders)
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
