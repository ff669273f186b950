//! Which run is meant, what defines it, and whether it can be continued.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use hvo_core::console::{count, note};
use hvo_core::procedure::{Contents, Split};
use hvo_core::settings::DeviceChoice;
use hvo_core::workspace::Workspace;
use hvo_core::workspace::digest::Digest;
use hvo_data::dataset::{Dataset, Fold, is_version_of};
use hvo_model::compute::{Device, open_device};
use hvo_model::methods::{Category, MethodSettings};
use toml::Table;

use super::data::{Draw, TrainingData};
use super::definition::{Definition, Init, Pretraining};
use super::folder::{Origin, RunFolder, Summary};
use super::session::Session;
use super::{Model, Pretrained, cost};
use crate::hub::Modality;
use crate::settings::Settings;

#[derive(Clone)]
pub struct TrainRequest<'a> {
    pub folder: &'a Path,
    pub model: Model,
    /// These apply to a new run. One that has started keeps its own.
    pub settings: &'a Settings,
    /// The settings that the user chose this time, as opposed to the defaults.
    pub chosen: Table,
    /// `None` means the run's own data, or for a new run the model's default dataset.
    pub origin: Option<Origin>,
    /// The run whose weights a new one starts from.
    pub init: Option<&'a Path>,
    /// `None` means the run's own fold, if it has one.
    pub fold: Option<Fold>,
    pub device: DeviceChoice,
}

/// How a run's folder compares with a request that states every setting.
#[derive(Clone, Copy, PartialEq)]
pub enum RunStatus {
    /// It has not started, or can be resumed.
    Unfinished,
    Finished,
    /// It has other settings, data or initial weights.
    Outdated,
}

pub fn run_status(workspace: &Workspace, request: &TrainRequest) -> Result<RunStatus> {
    let run = RunFolder::at(request.folder);
    let settings = request.settings;
    if !run.is_started() {
        return Ok(RunStatus::Unfinished);
    }
    let origin = request.origin.clone().unwrap_or_else(|| Origin::Dataset(request.model.default_dataset().into()));
    let draw = Draw { paragraphs: settings.pretrain.paragraphs.get(), seed: settings.seed };
    let data =
        TrainingData::open(workspace, settings, &origin, request.model.is_pretraining.then_some(draw), request.fold)?;
    let init = request.init.map(|wanted| RunFolder::locate_finished(workspace, wanted)).transpose()?;
    let shaping = |definition: Definition| {
        Digest::of_json(&(definition.seed, definition.method, definition.dataset.fingerprint, definition.init))
    };
    let earlier = run.definition()?;
    if data.has_other_titles_than(&earlier.dataset)?
        || shaping(earlier) != shaping(define(request, &data, init.as_ref())?)
    {
        return Ok(RunStatus::Outdated);
    }
    Ok(if run.weights().exists() { RunStatus::Finished } else { RunStatus::Unfinished })
}

pub fn train(workspace: &Workspace, request: &TrainRequest) -> Result<(Definition, Summary)> {
    let run = RunFolder::at(request.folder);
    let settings = request.settings;
    let remedy = format!("Name a new run with --run, or remove {}", run.path.display());
    let earlier = run.is_started().then(|| run.definition()).transpose()?;
    let init = request.init.map(|wanted| RunFolder::locate_finished(workspace, wanted)).transpose()?;
    if let Some(earlier) = &earlier {
        run.verify()?;
        ensure_same_settings(earlier, request, init.as_ref()).map_err(|error| anyhow::anyhow!("{error}. {remedy}"))?;
    } else {
        run.ensure_nothing_in_the_way()?;
    }

    let origin = match (request.origin.clone(), run.log()?.origin) {
        (Some(Origin::Dataset(asked)), Some(Origin::Dataset(own))) if is_version_of(&own, &asked) => {
            Some(Origin::Dataset(own))
        }
        (asked, own) => asked.or(own),
    };
    let origin = origin.unwrap_or_else(|| Origin::Dataset(request.model.default_dataset().into()));
    let (seed, paragraphs) = match &earlier {
        Some(earlier) => (earlier.seed, earlier.pretraining.as_ref().map(|stage| stage.paragraphs)),
        None => (settings.seed, request.model.is_pretraining.then_some(settings.pretrain.paragraphs)),
    };
    let draw = paragraphs.map(|paragraphs| Draw { paragraphs: paragraphs.get(), seed });
    let fold = request.fold.or(earlier.as_ref().and_then(|earlier| earlier.dataset.fold));
    let data = TrainingData::open(workspace, settings, &origin, draw, fold)?;
    let definition = earlier.map_or_else(|| define(request, &data, init.as_ref()), Ok)?;
    let [before, now] = [&definition.dataset, &data.trained_on].map(|data| data.fingerprint.short());
    ensure!(before == now, "that run was trained on the dataset {before}, and this one is {now}. {remedy}");
    ensure!(
        !data.has_other_titles_than(&definition.dataset)?,
        "that run reads titles, and the titles have changed. {remedy}"
    );

    if run.weights().exists() {
        note!("{} is already trained. To train another, name it with --run.", run.path.display());
        run.checkpoints().remove()?;
        return Ok((definition, run.log()?.summary.context("the run's run.json is missing")?));
    }
    if let Some(init) = init.as_ref().filter(|_| !run.is_started()) {
        init.verify()?;
        if let Some(dataset) = data.dataset().filter(|_| !settings.include_seen) {
            ensure_held_out_is_unseen(init, dataset)?;
        }
    }
    let device = open_device(request.device)?;
    if device == Device::Cpu {
        cost::warn_if_large(&definition);
    }
    let pretrained = Pretrained::fetch(&definition)?;
    let session = Session { workspace, settings, run: &run, definition: &definition, data: &data, device };
    let summary = session.train(pretrained.encoders(), init.as_ref())?;
    Ok((definition, summary))
}

/// A model uses the modalities that its dataset has, unless a setting turns one off.
fn define(request: &TrainRequest, data: &TrainingData, init: Option<&RunFolder>) -> Result<Definition> {
    let dataset = data.trained_on.clone();
    let method = request.model.method(request.settings).clone();
    let name = &dataset.name;
    let has = dataset.recipe.contents;
    let is_empty = data.dataset().is_some_and(|dataset| dataset.entries.is_empty());
    ensure!(
        data.has_training_steps() || (method.entry.category == Category::Untrained && !is_empty),
        "the dataset {name} has nothing to train on. `hvo stats` says why; `hvo build --require image` or \
         `--require text` asks for less"
    );
    if let Some(Fold { number, of }) = dataset.fold {
        ensure!(
            data.split(Split::Validation)?.count() > 0,
            "fold {} of {of} would have an empty validation split, since all that it does not test is one \
             group. Ask for more folds, or give each article a group of its own",
            number + 1
        );
    }
    let reads = read_by(&method, has, dataset.recipe.stored());
    if request.model.entry.needs_media {
        let model = request.model.name();
        ensure!(method.inputs().reads_media(), "{model} reads images or clips, which inputs.vision turns off");
        ensure!(reads.has_media(), "{model} reads images or clips, and the dataset {name} has only {has}");
    }
    ensure!(
        !reads.is_nothing() || method.entry.needs_nothing,
        "the dataset {name} has only {has}, which {} does not read with these settings",
        request.model.name()
    );
    let paragraphs = request.settings.pretrain.paragraphs;
    let pretraining = data.corpus().map(|corpus| Pretraining { paragraphs, corpus: corpus.tally.clone() });
    let mut definition = Definition { seed: request.settings.seed, method, reads, dataset, pretraining, init: None };
    definition.dataset.titles = definition.reads_title().then(|| data.titles()).transpose()?;
    definition.init = init.map(|run| starting_point(run, &definition)).transpose()?;
    Ok(definition)
}

/// Chooses the modalities to read. The dataset has `every` for all steps, and `any` for at least one.
fn read_by(method: &MethodSettings, every: Contents, any: Contents) -> Contents {
    let visual = method.visual_input();
    let takes_frames = visual.is_some_and(|input| input.takes_frames());
    let wanted = Contents { text: method.inputs().text, image: visual.is_some(), frames: takes_frames };
    let with_gaps = wanted.within(any);
    if method.entry.allows_missing_media && with_gaps.text && with_gaps.has_media() {
        return with_gaps;
    }
    let reads = wanted.within(every);
    Contents { image: reads.image && !reads.frames, ..reads }
}

fn starting_point(run: &RunFolder, new: &Definition) -> Result<Init> {
    let earlier = run.definition()?;
    let name = run.path.display();
    let is_alike = earlier.method.entry == new.method.entry;
    ensure!(is_alike, "--init: {name} is a run of {}, whose weights do not fit this model", earlier.model().name());
    if let (Some(theirs), Some(ours)) = (earlier.encoder(Modality::Text), new.encoder(Modality::Text)) {
        ensure!(
            theirs == ours,
            "--init: {name} has the text encoder {theirs}, and this run has {ours}. Give both the same --pipeline"
        );
    }
    Ok(Init { weights: Digest::of_file(&run.weights())? })
}

fn ensure_held_out_is_unseen(init: &RunFolder, dataset: &Dataset) -> Result<()> {
    if init.definition()?.dataset.fingerprint == dataset.manifest.stats.fingerprint {
        return Ok(());
    }
    let held_out: Vec<_> = dataset.entries.iter().filter(|entry| entry.record.split != Some(Split::Train)).collect();
    let seen = init.seen()?;
    let mut overlap = held_out.iter().zip(seen.among(dataset, &held_out)?).filter(|(_, is_seen)| *is_seen);
    let Some((first, _)) = overlap.next() else { return Ok(()) };
    bail!(
        "--init: {} {} {} of the validation and test splits of {}, such as {}. Train it again now that the dataset is \
         built, which leaves them out; or pass --set include_seen=true, and scores will leave them out",
        init.path.display(),
        if seen.is_corpus_unknown { "kept no record of its corpus, and may have seen" } else { "has seen" },
        count(1 + overlap.count(), "procedure"),
        dataset.manifest.name,
        first.record.id
    )
}

/// Settings that are not mentioned stay the run's own. Any that is mentioned must agree with the run.
fn ensure_same_settings(earlier: &Definition, request: &TrainRequest, init: Option<&RunFolder>) -> Result<()> {
    ensure!(earlier.model() == request.model, "that run is of another model");
    if let Some(init) = init {
        let weights = Some(Digest::of_file(&init.weights())?);
        ensure!(earlier.init.as_ref().map(|init| init.weights) == weights, "that run did not start from those weights");
    }
    let differences = earlier.differences_from(&request.chosen)?;
    ensure!(differences.is_empty(), "that run keeps its own settings, in which {}", differences.join("; "));
    Ok(())
}
