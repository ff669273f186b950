//! Evaluates a finished run on a test set.

use std::collections::{BTreeSet, HashMap};
use std::num::NonZeroUsize;
use std::path::Path;

use anyhow::{Result, ensure};
use hvo_core::console::note;
use hvo_core::ordering::{Outcome, Prediction};
use hvo_core::procedure::{Procedure, Split};
use hvo_core::workspace::Workspace;
use hvo_core::workspace::cache::CacheEntry;
use hvo_core::workspace::digest::Digest;
use hvo_core::workspace::stamps::state_of_files;
use hvo_data::build::TempDataset;
use hvo_data::dataset::{Dataset, IndexEntry};
use hvo_model::methods::MethodSettings;
use hvo_model::train::Truncations;
use itertools::izip;

use super::Orderer;
use crate::run::{DatasetSplit, Definition, Procedures, RunFolder};
use crate::settings::InferenceOptions;

/// Increase this whenever the same run would predict differently for the same dataset.
const PREDICTIONS_VERSION: u32 = 3;

/// Hashes everything that a run's predictions depend on, for use in cache keys.
pub fn identity_of(run: &RunFolder, method: &MethodSettings) -> Result<Digest> {
    let program = (env!("CARGO_PKG_VERSION"), PREDICTIONS_VERSION);
    Ok(Digest::of_json(&(program, Digest::blake3_of_file(&run.weights())?, method, state_of_files(method.files()))))
}

pub struct Evaluation {
    pub fingerprint: Digest,
    pub answers: Vec<ScoredProcedure>,
    pub cuts: Truncations,
    /// This counts the input's procedures that the run cannot read.
    pub unscored: usize,
    /// The keys of the procedures that are left out, since the run has seen them in training.
    pub seen_left_out: BTreeSet<String>,
}

#[derive(Clone)]
pub struct ScoredProcedure {
    pub id: String,
    /// The key identifies the procedure across runs.
    pub key: String,
    pub group: String,
    pub is_seen: bool,
    pub outcome: Outcome,
    /// This is the text of the shown steps, and is empty unless the run has learned dependencies.
    pub(super) texts: Vec<String>,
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
    pub orderer: Orderer,
}

impl Predictor {
    pub fn open(workspace: &Workspace, run: &Path, options: InferenceOptions) -> Result<Self> {
        let run = RunFolder::locate_finished(workspace, run)?;
        Ok(Self { orderer: Orderer::of_run(&run, options, NonZeroUsize::MIN)?, run })
    }

    pub fn definition(&self) -> &Definition {
        &self.orderer.definition
    }

    fn split<'a>(&self, dataset: &'a Dataset, split: Split) -> Result<DatasetSplit<'a>> {
        DatasetSplit::new(dataset, split, self.definition().required())
    }

    pub fn own_dataset(&self, workspace: &Workspace) -> Result<Dataset> {
        let dataset = self.run.own_dataset(workspace)?;
        if let Some(change) = self.definition().note_on(&dataset) {
            note!("{}: {change}", self.run.path.display());
        }
        Ok(dataset)
    }

    fn cache_entry(&self, dataset: &Dataset, split: Split, cache: &Path) -> Result<CacheEntry> {
        let run = identity_of(&self.run, &self.definition().method)?;
        let key = Digest::of_json(&(run, dataset.manifest.identity(), split));
        Ok(CacheEntry::flat(&cache.join("predictions"), key))
    }

    /// Uses the cached predictions for this split if there are any. Those lack the step embeddings.
    pub fn evaluate_cached(&self, dataset: &Dataset, split: Split, cache: &Path) -> Result<Evaluation> {
        let procedures = self.split(dataset, split)?;
        let earlier: Option<Vec<Prediction>> = self.cache_entry(dataset, split, cache)?.read_json();
        let steps = || procedures.entries.iter().map(|entry| entry.samples.len());
        let Some(predictions) = earlier.filter(|all| all.iter().map(|one| one.order.positions().len()).eq(steps()))
        else {
            return self.evaluate_and_cache(dataset, split, cache);
        };
        self.evaluation(dataset, split, predictions, Truncations::default())
    }

    pub fn evaluate_and_cache(&self, dataset: &Dataset, split: Split, cache: &Path) -> Result<Evaluation> {
        let (predictions, cuts) = self.predict_split(dataset, split, cache)?;
        // The error is ignored, so that scoring works in a read-only workspace.
        self.cache_entry(dataset, split, cache)?.write_json(&predictions).ok();
        self.evaluation(dataset, split, predictions, cuts)
    }

    /// Leaves out procedures that the run has seen, except with `include_seen` or on the training split.
    fn evaluation(
        &self,
        dataset: &Dataset,
        split: Split,
        predictions: Vec<Prediction>,
        cuts: Truncations,
    ) -> Result<Evaluation> {
        let procedures = self.split(dataset, split)?;
        let texts_of = |at: usize| match self.orderer.dependencies {
            Some(_) => Ok(procedures.entries[at].scoring_shuffle().apply(procedures.texts(at)?)),
            None => Ok(Vec::new()),
        };
        let texts: Vec<_> = (0..procedures.count()).map(texts_of).collect::<Result<_>>()?;
        let entries = procedures.entries;
        let seen = self.run.seen()?;
        let answer = |(entry, prediction, is_seen, texts): (&IndexEntry, _, _, _)| {
            let prediction = Prediction { calibration: self.orderer.calibration_state.calibration, ..prediction };
            let Procedure { id, group, .. } = entry.record.clone();
            ScoredProcedure { id, key: entry.key().into(), group, is_seen, outcome: entry.outcome(prediction), texts }
        };
        let are_seen = seen.among(dataset, &entries)?;
        let mut answers: Vec<ScoredProcedure> = izip!(entries, predictions, are_seen, texts).map(answer).collect();
        let keeps_all = self.orderer.options.include_seen || split == Split::Train;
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

    /// Predicts each procedure under its fixed scoring shuffle.
    fn predict_split(&self, dataset: &Dataset, split: Split, cache: &Path) -> Result<(Vec<Prediction>, Truncations)> {
        let procedures = self.split(dataset, split)?;
        let name = &dataset.manifest.name;
        ensure!(
            !procedures.entries.is_empty(),
            "the dataset {name} has no procedure in its {split} split; choose another with --on"
        );
        self.orderer
            .predict_stored(&procedures, &self.orderer.preprocessor(cache)?, "scoring", |entry| entry.scoring_shuffle())
    }

    /// Scores procedures in true order. Each that cannot be used is reported.
    pub fn evaluate_procedures(&self, procedures: &[Procedure], workers: usize) -> Result<Evaluation> {
        let mut recipe = self.orderer.recipe_for_input();
        // A closing step such as "Finished." reveals its position, and would inflate the score.
        recipe.dataset.filters.drop_closing_steps = self.definition().dataset.recipe.dataset.filters.drop_closing_steps;
        let scratch = TempDataset::for_scoring(procedures, recipe, workers)?;
        for entry in &scratch.rejected {
            note!("{} is not scored: {}", entry.id, entry.rejection.detail);
        }
        ensure!(
            !scratch.dataset.entries.is_empty(),
            "no procedure can be scored; this run reads {}",
            self.definition().reads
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
}
