//! A finished run at work: scoring a test set, and ordering a user's steps.

use std::collections::{BTreeSet, HashMap};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use hvo_model::compute::Device;
use hvo_model::methods::{Method, MethodSettings};
use hvo_model::ordering::{Alarm, Order, Outcome, Prediction, Shuffle, Suspect};
use hvo_model::train::{Cuts, Examples, Scoring, Survey};
use hvo_model::weights::{TensorFile, Weights};
use itertools::izip;

use crate::build::Scratch;
use crate::console::{Progress, count, note};
use crate::curate::DatasetSettings;
use crate::dataset::{BuildSettings, Dataset, IndexEntry};
use crate::media::MediaSettings;
use crate::procedure::{Procedure, Split};
use crate::run::{DatasetSplit, Definition, Prepared, Preparer, RunFolder};
use crate::settings::Terms;
use crate::workspace::Workspace;
use crate::workspace::digest::Digest;
use crate::workspace::files::{Durability, write_atomically};
use crate::workspace::stamps::state_of_files;

/// Raised whenever the same run would predict otherwise for the same dataset.
const PREDICTIONS_VERSION: u32 = 3;

/// Changes with anything that a run's predictions follow from. It keys whatever is cached of them.
pub fn identity_of(run: &RunFolder, method: &MethodSettings) -> Result<Digest> {
    let program = (env!("CARGO_PKG_VERSION"), PREDICTIONS_VERSION);
    Ok(Digest::of_json(&(program, Digest::of_file(&run.weights())?, method, state_of_files(method.files()))))
}

pub struct Evaluation {
    pub fingerprint: Digest,
    pub answers: Vec<Answer>,
    pub cuts: Cuts,
    /// Procedures of the input that the run cannot read.
    pub unscored: usize,
    /// The keys of the procedures that are left out, since the run has seen them in training.
    pub seen_left_out: BTreeSet<String>,
}

#[derive(Clone)]
pub struct Answer {
    pub id: String,
    /// Tells its procedure from the others, whichever run answers.
    pub key: String,
    pub group: String,
    pub is_seen: bool,
    pub outcome: Outcome,
}

impl Evaluation {
    pub fn outcomes(&self) -> Vec<Outcome> {
        self.answers.iter().map(|answer| answer.outcome.clone()).collect()
    }

    /// How many of those that are scored the run has seen in training.
    pub fn seen_in_training(&self) -> usize {
        self.answers.iter().filter(|answer| answer.is_seen).count()
    }
}

pub struct Predictor {
    run: RunFolder,
    definition: Definition,
    method: Box<dyn Method>,
    device: Device,
    terms: Terms,
    shuffles: NonZeroUsize,
}

impl Predictor {
    /// Its searches end with at least so many `orders`, where a procedure has as many.
    pub fn open(workspace: &Workspace, run: &Path, terms: Terms, orders: NonZeroUsize) -> Result<Self> {
        let run = RunFolder::locate_finished(workspace, run)?;
        run.verify()?;
        let mut definition = run.definition()?;
        definition.method.widen_beam(orders.get());
        let device = terms.device.open()?;
        let file = TensorFile::read(&run.weights())?;
        let pairs = definition.dataset.recipe.dataset.pairs;
        let method = definition.method.build(&Weights::new(device).saved(&file), run.encoders(&definition), pairs)?;
        Ok(Self { run, definition, method, device, terms, shuffles: NonZeroUsize::MIN })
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
        if !self.terms.any_language {
            examples.ensure_known_language()?;
        }
        let survey = examples.survey(&*self.method)?;
        examples.fill_feature_cache("procedures with features", || false)?;
        Ok(survey)
    }

    pub fn own_dataset(&self, workspace: &Workspace) -> Result<Dataset> {
        let dataset = self.run.own_dataset(workspace)?;
        if let Some(change) = self.definition.note_on(&dataset) {
            note!("{}: {change}", self.run.path.display());
        }
        Ok(dataset)
    }

    /// The run's own, unless the user has given a `threshold`.
    pub fn alarm(&self, threshold: Option<f64>) -> Result<Alarm> {
        ensure!(self.method.gives_odds(), "this run guesses, so it cannot check an order; use a trained model");
        let own = self.run.alarm()?;
        ensure!(
            own.is_calibrated() || threshold.is_some(),
            "this run had {}, and a threshold of alarms takes {}. Train it on a dataset with more of them, or give a \
             --threshold of your own",
            count(own.n, "validation procedure"),
            Alarm::FEWEST_ORDERS
        );
        Ok(Alarm { threshold: threshold.unwrap_or(own.threshold), ..own })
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
        self.evaluation(dataset, split, predictions, Cuts::default())
    }

    pub fn evaluate_and_remember(&self, dataset: &Dataset, split: Split, cache: &Path) -> Result<Evaluation> {
        let (predictions, cuts) = self.predict_split(dataset, split, cache)?;
        // Scoring works in a workspace that cannot be written.
        let file = self.remembered(dataset, split, cache)?;
        write_atomically(&file, &serde_json::to_vec(&predictions)?, Durability::Disposable).ok();
        self.evaluation(dataset, split, predictions, cuts)
    }

    /// Leaves out what the run has seen, unless that or the training split is asked for.
    fn evaluation(
        &self,
        dataset: &Dataset,
        split: Split,
        predictions: Vec<Prediction>,
        cuts: Cuts,
    ) -> Result<Evaluation> {
        let entries = DatasetSplit::new(dataset, split, self.definition.reads)?.entries;
        let seen = self.run.seen()?;
        let answer = |(entry, prediction, is_seen): (&IndexEntry, _, _)| {
            let Procedure { id, group, .. } = entry.record.clone();
            Answer { id, key: entry.key().into(), group, is_seen, outcome: entry.outcome(prediction) }
        };
        let are_seen = seen.among(dataset, &entries)?;
        let mut answers: Vec<Answer> = izip!(entries, predictions, are_seen).map(answer).collect();
        let keeps_all = self.terms.include_seen || split == Split::Train;
        let left_out = answers.extract_if(.., |answer| answer.is_seen && !keeps_all);
        let seen_left_out = left_out.map(|answer| answer.key).collect();
        ensure!(
            !answers.is_empty(),
            "{} {} every one of these procedures in training. To score them all the same, pass --set include_seen=true",
            self.run.path.display(),
            if seen.is_corpus_unknown { "kept no record of its corpus, and may have seen" } else { "has seen" },
        );
        Ok(Evaluation { fingerprint: dataset.manifest.stats.fingerprint, answers, cuts, unscored: 0, seen_left_out })
    }

    /// Under the shuffles of scoring.
    fn predict_split(&self, dataset: &Dataset, split: Split, cache: &Path) -> Result<(Vec<Prediction>, Cuts)> {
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
        let shuffle_of = |at: usize| procedures.entries[at].scoring_shuffle();
        Ok((self.scoring().predict(&survey, shuffle_of, |done| progress.advance(done))?, survey.cuts))
    }

    /// Scores procedures in true order. Each that cannot be used is reported.
    pub fn evaluate_procedures(&self, procedures: &[Procedure], workers: usize) -> Result<Evaluation> {
        let mut recipe = self.recipe_for_input();
        // A step that gives its place away would flatter the score.
        recipe.dataset.filters.drop_closing_steps = self.definition.dataset.recipe.dataset.filters.drop_closing_steps;
        let scratch = Scratch::build(procedures.iter().cloned(), recipe, workers)?;
        for entry in &scratch.rejected {
            note!("{} is not scored: {}", entry.id, entry.rejection.detail);
        }
        ensure!(
            !scratch.dataset.entries.is_empty(),
            "no procedure can be scored; this run reads {}",
            self.definition.reads
        );
        let (predictions, cuts) = self.predict_split(&scratch.dataset, Split::Test, scratch.folder.path())?;
        let mut evaluation = self.evaluation(&scratch.dataset, Split::Test, predictions, cuts)?;
        // Each run prepares the input in its own way, so only ids hold across runs.
        let ids: HashMap<&str, &String> =
            scratch.dataset.entries.iter().map(|entry| (entry.key(), &entry.record.id)).collect();
        evaluation.answers.iter_mut().for_each(|answer| answer.key = answer.id.clone());
        let seen_left_out = evaluation.seen_left_out.iter().map(|key| ids[key.as_str()].clone()).collect();
        Ok(Evaluation { unscored: scratch.rejected.len(), seen_left_out, ..evaluation })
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
