//! A finished run at work: scoring a test set, and ordering a user's steps.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use hvo_model::compute::Device;
use hvo_model::methods::{Method, MethodSettings};
use hvo_model::ordering::{Alarm, Order, Outcome, Prediction, Shuffle, Suspect};
use hvo_model::settings::DeviceChoice;
use hvo_model::train::{Cuts, Examples, Scoring, Survey};
use hvo_model::weights::{TensorFile, Weights};

use crate::build::Scratch;
use crate::console::{Progress, count, note};
use crate::curate::DatasetSettings;
use crate::dataset::{BuildSettings, Dataset};
use crate::media::MediaSettings;
use crate::procedure::{Procedure, Split};
use crate::run::{DatasetSplit, Definition, Prepared, Preparer, RunFolder};
use crate::workspace::Workspace;
use crate::workspace::digest::Digest;
use crate::workspace::files::{Durability, write_atomically};
use crate::workspace::stamps::state_of_files;

/// Raised whenever the same run would predict otherwise for the same dataset.
const PREDICTIONS_VERSION: u32 = 2;

/// Changes with anything that a run's predictions follow from. It keys whatever is cached of them.
pub fn identity_of(run: &RunFolder, method: &MethodSettings) -> Result<Digest> {
    let program = (env!("CARGO_PKG_VERSION"), PREDICTIONS_VERSION);
    Ok(Digest::of_json(&(program, Digest::of_file(&run.weights())?, method, state_of_files(method.files()))))
}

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
    shuffles: NonZeroUsize,
}

impl Predictor {
    /// Its searches end with at least so many `orders`, where a procedure has as many.
    pub fn open(workspace: &Workspace, run: &Path, device: DeviceChoice, orders: NonZeroUsize) -> Result<Self> {
        let run = RunFolder::locate_finished(workspace, run)?;
        let mut definition = run.definition()?;
        definition.method.widen_beam(orders.get());
        let device = device.open()?;
        let file = TensorFile::read(&run.weights())?;
        let pairs = definition.dataset.recipe.dataset.pairs;
        let method = definition.method.build(&Weights::new(device).saved(&file), run.encoders(&definition), pairs)?;
        Ok(Self { run, definition, method, device, shuffles: NonZeroUsize::MIN })
    }

    /// Shows each procedure to the model in so many ways.
    pub fn under_shuffles(self, shuffles: NonZeroUsize) -> Self {
        Self { shuffles, ..self }
    }

    pub fn definition(&self) -> &Definition {
        &self.definition
    }

    fn scoring(&self) -> Scoring<'_> {
        Scoring::new(&*self.method, self.device).under_shuffles(self.shuffles, self.definition.method.beam())
    }

    /// Says what the model will not see of `examples`, and computes their features.
    fn get_ready<'a>(&self, examples: &'a Prepared) -> Result<Survey<'a>> {
        examples.warn_of_an_unknown_language()?;
        let survey = examples.survey(&*self.method)?;
        examples.fill_feature_cache("encoding pictures", || false)?;
        Ok(survey)
    }

    pub fn own_dataset(&self, workspace: &Workspace) -> Result<Dataset> {
        let dataset = self.run.own_dataset(workspace)?;
        if let Some(warning) = self.definition.warning_about(&dataset) {
            note!("warning: {}: {warning}", self.run.path.display());
        }
        Ok(dataset)
    }

    pub fn alarm(&self) -> Result<Alarm> {
        ensure!(self.method.gives_odds(), "this run guesses, so it cannot check an order; use a trained model");
        let alarm = self.run.alarm()?;
        if !alarm.is_calibrated() {
            let procedures = count(alarm.n, "validation procedure");
            note!("warning: this run's threshold rests on {procedures}, so expect over 5% of false alarms.");
        }
        Ok(alarm)
    }

    fn preparer(&self, cache: &Path) -> Result<Preparer> {
        Preparer::new(&self.definition, self.run.encoders(&self.definition), self.device, cache)
    }

    /// Where its predictions for a split are kept.
    fn remembered(&self, dataset: &Dataset, split: Split, cache: &Path) -> Result<PathBuf> {
        let run = identity_of(&self.run, &self.definition.method)?;
        let key = Digest::of_json(&(run, self.shuffles, dataset.manifest.stats.fingerprint, split));
        Ok(cache.join("predictions").join(key.short()))
    }

    /// Like [`Self::evaluate_and_remember`], from its last predictions for this split if there are any. Those have no summaries.
    pub fn recall_or_evaluate(&self, dataset: &Dataset, split: Split, cache: &Path) -> Result<Evaluation> {
        let procedures = DatasetSplit::new(dataset, split, self.definition.reads)?;
        let earlier = std::fs::read(self.remembered(dataset, split, cache)?).ok();
        let earlier = earlier.and_then(|bytes| serde_json::from_slice::<Vec<Prediction>>(&bytes).ok());
        let steps = || procedures.entries.iter().map(|entry| entry.samples.len());
        let Some(predictions) = earlier.filter(|all| all.iter().map(|one| one.order.positions().len()).eq(steps()))
        else {
            return self.evaluate_and_remember(dataset, split, cache);
        };
        let outcomes = predictions.into_iter().zip(&procedures.entries);
        let outcomes = outcomes.map(|(prediction, entry)| Outcome { prediction, truth: entry.scoring_truth() });
        self.evaluation(dataset, &procedures, outcomes.collect(), Cuts::default())
    }

    pub fn evaluate_and_remember(&self, dataset: &Dataset, split: Split, cache: &Path) -> Result<Evaluation> {
        let evaluation = self.evaluate(dataset, split, cache)?;
        let predictions: Vec<&Prediction> = evaluation.outcomes.iter().map(|outcome| &outcome.prediction).collect();
        // Scoring works in a workspace that cannot be written.
        write_atomically(
            &self.remembered(dataset, split, cache)?,
            &serde_json::to_vec(&predictions)?,
            Durability::Disposable,
        )
        .ok();
        Ok(evaluation)
    }

    fn evaluation(
        &self,
        dataset: &Dataset,
        procedures: &DatasetSplit,
        outcomes: Vec<Outcome>,
        cuts: Cuts,
    ) -> Result<Evaluation> {
        let trained = self.run.log()?.trained_groups;
        let records = || procedures.entries.iter().map(|entry| &entry.record);
        Ok(Evaluation {
            fingerprint: dataset.manifest.stats.fingerprint,
            ids: records().map(|record| record.id.clone()).collect(),
            outcomes,
            cuts,
            unscored: 0,
            seen_in_training: records().filter(|record| trained.contains(&Digest::of(&record.group).short())).count(),
        })
    }

    fn evaluate(&self, dataset: &Dataset, split: Split, cache: &Path) -> Result<Evaluation> {
        let preparer = self.preparer(cache)?;
        let name = &dataset.manifest.name;
        let procedures = DatasetSplit::new(dataset, split, self.definition.reads)?;
        let examples = Prepared { procedures: &procedures, preparer: &preparer };
        ensure!(
            examples.count() > 0,
            "the dataset {name} has no procedure in its {split} split; choose another with --on"
        );
        let survey = self.get_ready(&examples)?;
        let progress = Progress::new("scoring", examples.count());
        let outcomes = self.scoring().evaluate(&survey, |done| progress.advance(done))?;
        self.evaluation(dataset, &procedures, outcomes, survey.cuts)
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

    /// Orders each procedure's steps as they are given.
    pub fn predict(&self, procedures: &[Procedure], workers: usize) -> Result<Vec<Prediction>> {
        self.predict_shown(procedures, workers, |procedure| Shuffle::none(procedure.steps.len()))
    }

    fn predict_shown(
        &self,
        procedures: &[Procedure],
        workers: usize,
        shuffle_of: impl Fn(&Procedure) -> Shuffle + Sync,
    ) -> Result<Vec<Prediction>> {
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
        let survey = self.get_ready(&examples)?;
        let numbers: Vec<usize> = (0..examples.count()).map(|at| examples.id(at).parse()).collect::<Result<_, _>>()?;
        let progress = Progress::new("ordering", examples.count());
        let shuffle_of = |at: usize| shuffle_of(&procedures[numbers[at]]);
        let found = self.scoring().predict(&survey, shuffle_of, |done| progress.advance(done))?;

        let mut predictions = vec![Prediction::from(Order::as_shown(1)); procedures.len()];
        for (&number, prediction) in numbers.iter().zip(found) {
            predictions[number] = prediction;
        }
        Ok(predictions)
    }

    /// The step of each procedure that looks most out of place. The model is shown them shuffled, as it was when the
    /// threshold was set.
    pub fn suspects(&self, procedures: &[Procedure], workers: usize) -> Result<Vec<Suspect>> {
        let shuffle = |procedure: &Procedure| Shuffle::for_scoring(&procedure.id, procedure.steps.len());
        let suspect = |(procedure, prediction): (&Procedure, Prediction)| match prediction.odds() {
            Some(odds) => Suspect::of(odds, shuffle(procedure).truth(&[]).order.positions()),
            None => Suspect { place: 0, evidence: 0.0 },
        };
        Ok(procedures.iter().zip(self.predict_shown(procedures, workers, shuffle)?).map(suspect).collect())
    }

    /// Prepares steps as the training set's were, and filters out nothing that the model could read.
    fn recipe_for_input(&self) -> BuildSettings {
        let trained = &self.definition.dataset.recipe;
        let reads = self.definition.reads;
        let mut dataset = DatasetSettings::requiring(reads);
        dataset.filters.strip_step_numbers = trained.dataset.filters.strip_step_numbers;
        BuildSettings {
            contents: reads,
            dataset,
            media: MediaSettings { mp4: false, ..trained.media.clone() },
            ..trained.clone()
        }
    }
}
