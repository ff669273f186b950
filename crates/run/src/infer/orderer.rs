//! Orders a user's own steps, with a finished run or with a model that needs no training.

use std::cell::OnceCell;
use std::num::NonZeroUsize;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use hvo_core::console::{Progress, count, note};
use hvo_core::ordering::{Alarm, CalibrationState, Order, Prediction, Replies, Shuffle};
use hvo_core::procedure::{Procedure, Split};
use hvo_core::settings::DatasetKind;
use hvo_core::workspace::files::{paths_in, remove_folder};
use hvo_data::build::TempDataset;
use hvo_data::curate::DatasetSettings;
use hvo_data::dataset::{BuildSettings, IndexEntry};
use hvo_media::MediaSettings;
use hvo_model::compute::{Compute, Device, ProcessGroup, open_device};
use hvo_model::methods::{Method, MethodSettings};
use hvo_model::train::{Examples, Scoring, Truncations};
use hvo_model::weights::{Scope, TensorFile, Weights};
use tempfile::TempDir;

use crate::graph::DependencyModel;
use crate::run::{DatasetSplit, Definition, Preprocessed, Preprocessor, Pretrained, RunFolder};
use crate::settings::{InferenceOptions, Settings};

pub struct Orderer {
    pub definition: Definition,
    pub calibration_state: CalibrationState,
    pub(super) dependencies: Option<DependencyModel>,
    pub(super) options: InferenceOptions,
    pretrained: Pretrained,
    method: Box<dyn Method>,
    device: Device,
    has_run: bool,
    /// This is kept between calls, so that a stream loads its tokenizer and image encoder once.
    for_own_steps: OnceCell<(Preprocessor, TempDir)>,
}

impl Orderer {
    /// The beam is widened to return at least this many `orders`, if a procedure has as many.
    pub fn of_run(run: &RunFolder, options: InferenceOptions, orders: NonZeroUsize) -> Result<Self> {
        run.verify()?;
        let definition = run.definition()?;
        let pretrained = Pretrained::of_run(run, &definition)?;
        let weights = Weights::new(open_device(options.device)?);
        let file = TensorFile::read(&run.weights())?;
        let opened = Self::new(definition, pretrained, &weights.saved(&file), options, orders)?;
        Ok(Self {
            calibration_state: run.calibration_state()?,
            dependencies: run.dependencies()?,
            has_run: true,
            ..opened
        })
    }

    pub fn untrained(
        method: MethodSettings,
        settings: &Settings,
        options: InferenceOptions,
        orders: NonZeroUsize,
    ) -> Result<Self> {
        let definition = Definition::untrained(method, settings);
        let pretrained = Pretrained::fetch(&definition)?;
        Self::new(
            definition,
            pretrained,
            &Weights::new(open_device(options.device)?).fresh(settings.seed),
            options,
            orders,
        )
    }

    fn new(
        mut definition: Definition,
        pretrained: Pretrained,
        scope: &Scope,
        options: InferenceOptions,
        orders: NonZeroUsize,
    ) -> Result<Self> {
        definition.method.widen_beam(orders.get());
        let method = definition.method.build(scope, pretrained.encoders(), definition.dataset.recipe.dataset.pairs)?;
        let calibration_state = definition.method.calibration_state();
        Ok(Self {
            definition,
            calibration_state,
            dependencies: None,
            options,
            pretrained,
            method,
            device: scope.device(),
            has_run: false,
            for_own_steps: OnceCell::new(),
        })
    }

    pub(super) fn ensure_odds(&self, task: &str) -> Result<()> {
        ensure!(self.method.gives_odds(), "this run guesses, so it cannot {task}; use a trained model");
        Ok(())
    }

    /// Returns the model's own alarm, unless the user has given a `threshold`.
    pub fn alarm(&self, threshold: Option<f64>) -> Result<Alarm> {
        self.ensure_odds("check an order")?;
        let own = self.calibration_state.alarm;
        if let Some(threshold) = threshold {
            return Ok(Alarm { threshold, evidence: own.evidence, ..Alarm::default() });
        }
        ensure!(
            own.is_calibrated() || self.has_run,
            "this model has no threshold of alarms, and another model's would not hold for it. Set one on your data \
             with `hvo train {} --model …`, or give a --threshold of your own",
            self.definition.method.entry.name
        );
        ensure!(
            own.is_calibrated(),
            "this run had {}, and a threshold of alarms takes {}. Train it on a dataset with more of them, or give a \
             --threshold of your own",
            count(own.n, "validation procedure"),
            Alarm::FEWEST_ORDERS
        );
        // That recall was measured without the dependencies, which suppress some alarms.
        Ok(Alarm { moved: own.moved.filter(|_| self.dependencies.is_none()), ..own })
    }

    /// Shows each procedure's steps to the model under `shuffle_of`.
    pub(super) fn predict_shown(
        &self,
        procedures: &[Procedure],
        workers: usize,
        shuffle_of: impl Fn(&Procedure) -> Shuffle + Sync,
    ) -> Result<Vec<Prediction>> {
        let scratch = self.store(procedures, workers)?;
        let stored = DatasetSplit::new(&scratch.dataset, Split::Test, self.definition.required())?;
        let shuffle_of = |entry: &IndexEntry| shuffle_of(&procedures[number_in(&entry.record.id)]);
        let (preprocessor, cache) = self.for_own_steps()?;
        let (found, _) = self.predict_stored(&stored, preprocessor, "ordering", shuffle_of)?;
        // Otherwise a long stream would fill the disk with features.
        paths_in(cache.path()).try_for_each(|folder| remove_folder(&folder))?;
        let mut predictions = vec![Prediction::from(Order::as_shown(1)); procedures.len()];
        for (entry, prediction) in stored.entries.iter().zip(found) {
            predictions[number_in(&entry.record.id)] =
                Prediction { calibration: self.calibration_state.calibration, ..prediction };
        }
        for (procedure, prediction) in procedures.iter().zip(&predictions) {
            if let Some(Replies { n, .. }) = prediction.replies.filter(|replies| replies.are_all_bad()) {
                bail!("cannot order {}: of the model's {n} replies, none is an order of its steps", procedure.id);
            }
        }
        if let Some(Replies { n, bad: bad @ 1.. }) = Replies::total(&predictions) {
            note!("Left out {bad} of the model's {n} replies, which were no order of the steps.");
        }
        Ok(predictions)
    }

    pub(super) fn preprocessor(&self, cache: &Path) -> Result<Preprocessor> {
        Preprocessor::new(&self.definition, self.pretrained.encoders(), self.device, cache)
    }

    fn for_own_steps(&self) -> Result<&(Preprocessor, TempDir)> {
        if let Some(opened) = self.for_own_steps.get() {
            return Ok(opened);
        }
        let cache = tempfile::tempdir().context("cannot create a temporary folder")?;
        let preprocessor = self.preprocessor(cache.path())?;
        Ok(self.for_own_steps.get_or_init(|| (preprocessor, cache)))
    }

    /// Builds a temporary dataset of the procedures with several steps. Indices replace the ids, which may repeat.
    fn store(&self, procedures: &[Procedure], workers: usize) -> Result<TempDataset> {
        let numbered = procedures.iter().enumerate().filter(|(_, procedure)| procedure.steps.len() > 1);
        let numbered = numbered.map(|(number, procedure)| Procedure { id: number.to_string(), ..procedure.clone() });
        let scratch = TempDataset::build(numbered, self.recipe_for_input(), workers)?;
        if let Some(entry) = scratch.rejected.first() {
            let others = Some(scratch.rejected.len() - 1).filter(|&others| others > 0);
            let others = others.map(|others| format!(" (and {})", count(others, "other"))).unwrap_or_default();
            bail!(
                "cannot order {}{others}: {}. This model reads the {} of every step",
                procedures[number_in(&entry.id)].id,
                entry.rejection.detail,
                self.definition.required()
            );
        }
        if self.definition.reads.has_media() {
            ensure_no_medium_is_lost(procedures, &scratch)?;
        }
        Ok(scratch)
    }

    /// Reports any truncation, fills the feature cache, and then predicts.
    pub(super) fn predict_stored(
        &self,
        procedures: &DatasetSplit,
        preprocessor: &Preprocessor,
        activity: &str,
        shuffle_of: impl Fn(&IndexEntry) -> Shuffle + Sync,
    ) -> Result<(Vec<Prediction>, Truncations)> {
        let examples = Preprocessed::new(procedures, preprocessor);
        if !self.options.any_language {
            examples.ensure_known_language()?;
        }
        let index = examples.length_index(&*self.method)?;
        examples.fill_feature_cache("procedures with features", &ProcessGroup::single(), || false)?;
        let progress = Progress::new(activity, examples.count());
        let compute = Compute::for_features(self.device, self.definition.method.train().precision);
        let scoring = Scoring::new(&*self.method, compute);
        let predictions =
            scoring.predict(&index, |at| shuffle_of(procedures.entries[at]), |done| progress.advance(done))?;
        Ok((predictions, index.cuts))
    }

    /// Prepares steps as the training set's were, and filters out nothing that the model could read.
    pub(super) fn recipe_for_input(&self) -> BuildSettings {
        let trained = &self.definition.dataset.recipe;
        let contents = self.definition.required();
        let partial = self.definition.reads.without(contents);
        let mut dataset = DatasetSettings::requiring(contents);
        dataset.filters.strip_step_numbers = trained.dataset.filters.strip_step_numbers;
        if partial.frames {
            dataset.kind = DatasetKind::Sequences;
        }
        let media = MediaSettings { mp4: false, ..trained.media.clone() };
        BuildSettings { contents, partial, dataset, media, split: trained.split.clone() }
    }
}

fn number_in(id: &str) -> usize {
    id.parse().expect("`store` gives the ids")
}

/// A step may have no media. An unreadable local file is an error, and a skipped remote one gets a note.
fn ensure_no_medium_is_lost(procedures: &[Procedure], scratch: &TempDataset) -> Result<()> {
    let mut remote = 0;
    for link in scratch.dataset.links()? {
        let procedure = &procedures[number_in(&link.id)];
        for (position, step) in procedure.steps.iter().enumerate() {
            let is_read = link.media.iter().any(|medium| medium.step == position);
            let Some(url) = step.media().next().filter(|_| !is_read) else { continue };
            let is_spared = url.scheme() != "file" && step.has_text();
            ensure!(is_spared, "cannot order {}: step {} has {url}, which cannot be read", procedure.id, position + 1);
            remote += 1;
        }
    }
    if remote > 0 {
        note!("Remote media are not fetched, which leaves {} with text alone.", count(remote, "step"));
    }
    Ok(())
}
