//! One process's work on a run: from its start, or its checkpoint, to its end or a signal.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use hvo_core::console::{count, note};
use hvo_core::procedure::Split;
use hvo_core::settings::TrainSettings;
use hvo_core::workspace::Workspace;
use hvo_core::workspace::digest::Digest;
use hvo_core::workspace::files::{Durability, write_atomically};
use hvo_model::compute::{Device, ProcessGroup, device_name};
use hvo_model::methods::{Encoders, Method};
use hvo_model::train::{TrainOutcome, Training};
use hvo_model::weights::{TensorFile, Weights};
use serde::{Deserialize, Serialize};

use super::Pretrained;
use super::data::{Draw, TrainingData};
use super::definition::{Definition, Init};
use super::examples::{Preprocessed, Preprocessor};
use super::folder::{Log, Origin, RunFolder, Summary};
use super::procedures::Procedures;
use super::reporter::{Reporter, StopSignals};
use super::seen::Seen;
use crate::distributed;
use crate::graph::{DependencyModel, Labelled};
use crate::settings::Settings;

/// What another rank needs in order to join a run that has started.
#[derive(Serialize, Deserialize)]
pub struct WorkerTask {
    workspace: Workspace,
    run: std::path::PathBuf,
    origin: Origin,
}

/// Trains as a rank other than 0, which writes nothing to the run. The run's definition overrides `settings`.
pub fn follow(
    WorkerTask { workspace, run, origin }: WorkerTask,
    settings: &Settings,
    device: Device,
    group: &ProcessGroup,
) -> Result<()> {
    let run = &RunFolder::at(&run);
    let definition = &run.definition()?;
    let draw =
        definition.pretraining.as_ref().map(|stage| Draw { paragraphs: stage.paragraphs.get(), seed: definition.seed });
    let data = &TrainingData::open(&workspace, settings, &origin, draw, definition.dataset.fold)?;
    ensure!(
        data.trained_on.fingerprint == definition.dataset.fingerprint,
        "it sees another dataset than process 0 does"
    );
    let session = Session { workspace: &workspace, settings, run, definition, data, device };
    let pretrained = Pretrained::fetch(definition)?;
    let learner = session.learner(pretrained.encoders(), None)?;
    session.learn(&learner, group, StopSignals::catch_if(definition.method.entry.learns_by_gradients())?).map(drop)
}

/// A model with its initial weights, and its preprocessor.
struct Learner {
    weights: Weights,
    method: Box<dyn Method>,
    preprocessor: Preprocessor,
}

pub struct Session<'a> {
    pub workspace: &'a Workspace,
    pub settings: &'a Settings,
    pub run: &'a RunFolder,
    pub definition: &'a Definition,
    pub data: &'a TrainingData,
    pub device: Device,
}

impl Session<'_> {
    pub fn train(&self, pretrained: Encoders, init: Option<&RunFolder>) -> Result<Summary> {
        let Self { workspace, settings, run, definition, data, device } = *self;
        let was_started = run.is_started();
        // Everything that a wrong setting can break comes before the run's folder is made.
        let learner = self.learner(pretrained, init)?;
        let procedures = &*data.split(Split::Train)?;
        data.split(Split::Validation)?;
        if !(was_started || settings.any_language) {
            Preprocessed::new(procedures, &learner.preprocessor).ensure_known_language()?;
        }

        let _lock = run.lock()?;
        ensure!(
            run.is_started() == was_started && !run.weights().exists(),
            "another hvo has just written this run; try again"
        );
        let signals = StopSignals::catch_if(definition.method.entry.learns_by_gradients())?;
        if !was_started {
            self.start(pretrained, init, learner.method.learns().then_some(procedures))?;
        }
        run.checkpoints().create()?;
        let task = WorkerTask { workspace: workspace.clone(), run: run.path.clone(), origin: data.origin.clone() };
        let timeout = Duration::from_secs(settings.hang_seconds.get().into());
        let history =
            match distributed::run_on_all_ranks(task, device, timeout, |group| self.learn(&learner, group, signals))? {
                Some(TrainOutcome::Finished(history)) => history,
                Some(TrainOutcome::Stopped { steps }) => {
                    bail!("stopped after step {steps}, which is saved; run the same command to continue")
                }
                None => bail!("stopped; run the same command to continue"),
            };
        let epochs_of_patience = definition.method.train().patience;
        let (kept, last) = history.best().zip(history.epochs.last()).context("no epoch was finished")?;
        if history.has_stalled(epochs_of_patience) {
            note!("Validation has not improved for {}, which ends training.", count(epochs_of_patience, "epoch"));
        }
        let summary = Summary { weights: learner.weights.learned_count(), seconds: last.seconds, best: kept.clone() };
        run.write_log(&Log { summary: Some(summary.clone()), ..run.log()? })?;
        run.finish(kept.calibration_state)?;
        Ok(summary)
    }

    fn learner(&self, pretrained: Encoders, init: Option<&RunFolder>) -> Result<Learner> {
        let Self { workspace, run, definition, device, .. } = *self;
        let read_start = |Init { weights }: &Init| {
            let file = init.map_or(run.checkpoints().init, RunFolder::weights);
            ensure!(Digest::of_file(&file).ok() == Some(*weights), "{} is missing or damaged", file.display());
            TensorFile::read(&file)
        };
        let start = definition.init.as_ref().map(read_start).transpose()?;
        let weights = Weights::new(device);
        let pairs = definition.dataset.recipe.dataset.pairs;
        let method = definition.method.build(
            &weights.fresh(definition.seed).starting_from(start.as_ref()),
            pretrained,
            pairs,
        )?;
        let encoders = if run.is_started() { run.encoders(definition) } else { pretrained };
        Ok(Learner {
            weights,
            method,
            preprocessor: Preprocessor::new(definition, encoders, device, &workspace.cache)?,
        })
    }

    /// Every rank runs this. It returns `None` if training was stopped before the first update.
    fn learn(
        &self,
        Learner { weights, method, preprocessor }: &Learner,
        group: &ProcessGroup,
        signals: StopSignals,
    ) -> Result<Option<TrainOutcome>> {
        let splits = [self.data.split(Split::Train)?, self.data.split(Split::Validation)?];
        let [train, validation] = splits.each_ref().map(|split| Preprocessed::new(&**split, preprocessor));
        let checkpoints = self.run.checkpoints();
        let training = Training {
            name: self.definition.model().name(),
            method: &**method,
            weights,
            group,
            settings: self.definition.method.train(),
            seed: self.definition.seed,
            train: &train.length_index(&**method)?,
            validation: &validation.length_index_quietly(&**method)?,
            checkpoint: &checkpoints.state,
            checkpoint_interval: Duration::from_secs(self.settings.checkpoint_seconds),
            best: &checkpoints.best,
        };
        self.announce(&training);
        let TrainSettings { max_steps, batch, accumulate, .. } = training.settings;
        let per_update = batch.get().saturating_mul(accumulate.get());
        // A short trial visits only some of the images, so it computes their features on demand.
        if max_steps.is_none_or(|steps| steps.get().saturating_mul(per_update) >= train.procedures.count()) {
            train.fill_feature_cache("training procedures with features", group, || signals.is_raised())?;
        }
        validation.fill_feature_cache("validation procedures with features", group, || signals.is_raised())?;
        if group.any(signals.is_raised())? {
            return Ok(None);
        }
        training.run(&mut Reporter::new(group.rank_info().is_rank_zero().then_some(&self.run.path), signals)).map(Some)
    }

    /// `learned_from` is `None` for a method that learns nothing.
    fn start(
        &self,
        pretrained: Encoders,
        init: Option<&RunFolder>,
        learned_from: Option<&dyn Procedures>,
    ) -> Result<()> {
        self.run.write_log(&Log { origin: Some(self.data.origin.clone()), ..Log::default() })?;
        let mut seen = if learned_from.is_some() { self.data.seen()? } else { Seen::default() };
        if let Some(init) = init {
            seen.inherit(init.seen()?);
            write_atomically(&self.run.checkpoints().init, &std::fs::read(init.weights())?, Durability::Synced)?;
        }
        let labelled = learned_from.map(labelled_among).transpose()?.filter(|labelled| !labelled.is_empty());
        let learn = |labelled: Vec<Labelled>| {
            note!("Learning dependencies from the {} with `before`.", count(labelled.len(), "procedure"));
            DependencyModel::fit(&labelled, self.definition.seed)
        };
        self.run.start(self.definition, seen, labelled.map(learn), pretrained)
    }

    fn announce(&self, training: &Training) {
        if !training.method.learns() {
            let procedures = count(training.validation.examples.count(), "validation procedure");
            return note!(
                "This model learns nothing. Calibrating it on {procedures} of {}.",
                self.definition.dataset.name
            );
        }
        if let Some(corpus) = self.data.corpus() {
            note!("{}", corpus.tally);
        }
        let learned = match training.weights.learned_count() {
            0 => "no gradients".into(),
            weights => format!("{:.1} million weights", weights as f64 / 1e6),
        };
        note!(
            "Training on {} of {} ({}), from its {}: {learned} on {}{}.",
            count(training.train.examples.count(), "procedure"),
            self.definition.dataset.name,
            self.definition.dataset.fingerprint.short(),
            self.definition.reads,
            match training.group.rank_info().world_size {
                1 => device_name(self.device),
                processes if self.device == Device::Cpu => format!("the CPU, in {processes} processes"),
                processes => format!("{processes} GPUs"),
            },
            if training.compute().uses_bf16 { ", in bfloat16" } else { "" },
        );
        if training.validation.examples.count() == 0 {
            note!(
                "There is no validation split, so the last epoch's weights are kept, and `hvo check` gets no threshold."
            );
        }
    }
}

fn labelled_among(procedures: &dyn Procedures) -> Result<Vec<Labelled>> {
    let labels = (0..procedures.count()).filter_map(|at| Some((at, procedures.truth(at)?.before?)));
    labels.map(|(at, before)| Ok((procedures.texts(at)?, before))).collect()
}
