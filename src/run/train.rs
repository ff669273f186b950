//! Which run is meant, what defines it, and whether it can be continued.

use std::collections::HashMap;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use hvo_model::compute::{Device, DeviceChoice};
use hvo_model::methods::{Encoders, VisualInput};
use hvo_model::settings::{MethodSettings, PretrainSettings};
use toml::{Table, Value};

use super::folder::{Definition, Init, Origin, Pretraining, RunFolder, Summary};
use super::hub::{self, Modality};
use super::material::{Draw, Material};
use super::session::Session;
use super::{Model, cost};
use crate::console::note;
use crate::dataset::Contents;
use crate::digest::Digest;
use crate::files::remove_folder;
use crate::pipeline::{Settings, leaves};
use crate::workspace::Workspace;

pub struct Request<'a> {
    pub folder: &'a Path,
    pub model: Model,
    /// For a new run. One that has started keeps its own.
    pub settings: &'a Settings,
    /// The settings that the user chose this time, as opposed to the defaults.
    pub chosen: Table,
    /// `None` is the run's own, or for a new run the model's default dataset.
    pub origin: Option<Origin>,
    /// The run whose weights a new one starts from.
    pub init: Option<&'a Path>,
    pub device: DeviceChoice,
}

/// How a run's folder stands to a request that states every setting.
#[derive(Clone, Copy, PartialEq)]
pub enum Standing {
    /// Not started, or to be continued.
    Unfinished,
    Finished,
    /// It has other settings, data or first weights.
    Outdated,
}

pub fn standing(workspace: &Workspace, request: &Request) -> Result<Standing> {
    let (run, settings) = (RunFolder::at(request.folder), request.settings);
    if !run.is_started() {
        return Ok(Standing::Unfinished);
    }
    let origin = request.origin.clone().unwrap_or_else(|| Origin::Dataset(request.model.default_dataset().into()));
    let draw = Draw { paragraphs: settings.pretrain.paragraphs.get(), seed: settings.seed };
    let material = Material::open(workspace, settings, &origin, (request.model == Model::Pretrain).then_some(draw))?;
    let init = request.init.map(|wanted| RunFolder::locate_finished(workspace, wanted)).transpose()?;
    let shaping = |definition: Definition| {
        Digest::of_json(&(definition.seed, definition.method, definition.dataset.fingerprint, definition.init))
    };
    Ok(match shaping(run.definition()?) == shaping(define(request, &material, init.as_ref())?) {
        true if run.weights().exists() => Standing::Finished,
        true => Standing::Unfinished,
        false => Standing::Outdated,
    })
}

pub fn train(workspace: &Workspace, request: &Request) -> Result<(Definition, Summary)> {
    let (run, settings) = (RunFolder::at(request.folder), request.settings);
    let remedy = format!("Name a new run with --run, or remove {}", run.path.display());
    let earlier = run.is_started().then(|| run.definition()).transpose()?;
    let init = request.init.map(|wanted| RunFolder::locate_finished(workspace, wanted)).transpose()?;
    if let Some(earlier) = &earlier {
        ensure_same_settings(earlier, request, init.as_ref()).map_err(|error| anyhow::anyhow!("{error}. {remedy}"))?;
    }

    let origin = request.origin.clone().or(run.log()?.origin);
    let origin = origin.unwrap_or_else(|| Origin::Dataset(request.model.default_dataset().into()));
    let (seed, paragraphs) = match &earlier {
        Some(earlier) => (earlier.seed, earlier.pretraining.as_ref().map(|stage| stage.paragraphs)),
        None => (settings.seed, (request.model == Model::Pretrain).then_some(settings.pretrain.paragraphs)),
    };
    let draw = paragraphs.map(|paragraphs| Draw { paragraphs: paragraphs.get(), seed });
    let material = Material::open(workspace, settings, &origin, draw)?;
    let definition = earlier.map_or_else(|| define(request, &material, init.as_ref()), Ok)?;
    let [before, now] = [&definition.dataset, &material.trained_on].map(|data| data.fingerprint.short());
    ensure!(before == now, "that run was trained on the dataset {before}, and this one is {now}. {remedy}");

    if run.weights().exists() {
        note!("{} is already trained. To train another, name it with --run.", run.path.display());
        remove_folder(&run.checkpoints())?;
        return Ok((definition, run.log()?.summary.context("the run's run.json is missing")?));
    }
    let device = request.device.open()?;
    if device == Device::Cpu {
        cost::warn_if_large(&definition, material.size());
    }
    let fetch = |modality| definition.encoder(modality).map(|name| hub::fetch(name, modality)).transpose();
    let (text, vision) = (fetch(Modality::Text)?, fetch(Modality::Vision)?);
    let pretrained = Encoders { text: text.as_deref(), vision: vision.as_deref() };
    let session = Session { workspace, settings, run: &run, definition: &definition, material: &material, device };
    let summary = session.train(pretrained, init.as_ref())?;
    Ok((definition, summary))
}

/// A model uses the modalities that its dataset has, unless a setting turns one off.
fn define(request: &Request, material: &Material, init: Option<&RunFolder>) -> Result<Definition> {
    let (dataset, method) = (material.trained_on.clone(), request.model.method(request.settings));
    let (name, has) = (&dataset.name, dataset.recipe.contents);
    ensure!(
        material.size().steps > 0,
        "the dataset {name} has nothing to train on. `hvo stats` says why; `hvo build --require image` or \
         `--require text` asks for less"
    );
    let frames = has.frames && matches!(method.visual_input(), Some(VisualInput::Frames(_)));
    let picture = has.picture && method.visual_input().is_some() && !frames;
    let reads = Contents { text: method.inputs().text && has.text, picture, frames };
    ensure!(reads != Contents::NOTHING, "the dataset {name} has only {has}, which the settings turn off");
    if request.model.needs_media() {
        let model = request.model.name();
        ensure!(method.inputs().vision, "{model} reads pictures or clips, which inputs.vision turns off");
        ensure!(picture || frames, "{model} reads pictures or clips, and the dataset {name} has only {has}");
    }
    let paragraphs = request.settings.pretrain.paragraphs;
    let pretraining = material.corpus().map(|corpus| Pretraining { paragraphs, corpus: corpus.tally.clone() });
    let mut definition = Definition { seed: request.settings.seed, method, reads, dataset, pretraining, init: None };
    definition.init = init.map(|run| starting_point(run, &definition)).transpose()?;
    Ok(definition)
}

fn starting_point(run: &RunFolder, new: &Definition) -> Result<Init> {
    let (earlier, name) = (run.definition()?, run.path.display());
    let is_vota = |definition: &Definition| matches!(definition.method, MethodSettings::Vota(_));
    let is_alike = earlier.model() == new.model() || (is_vota(&earlier) && is_vota(new));
    ensure!(is_alike, "--init: {name} is a run of {}, whose weights do not fit this model", earlier.model().name());
    let [theirs, ours] = [&earlier, new].map(|definition| &definition.method.inputs().text_encoder);
    ensure!(
        theirs == ours || !(earlier.reads.text && new.reads.text),
        "--init: {name} has the text encoder {theirs}, and this run has {ours}. Give both the same --pipeline"
    );
    let guarded = earlier.pretraining.map_or(vec![earlier.dataset.fingerprint], |stage| stage.corpus.guarded);
    if new.pretraining.is_none() && !guarded.contains(&new.dataset.fingerprint) {
        note!(
            "warning: {name} was trained without this dataset at hand, and may have seen its validation and test text."
        );
    }
    Ok(Init { weights: Digest::of_file(&run.weights())? })
}

/// Settings that are not mentioned stay the run's own. Any that is mentioned must agree with the run.
fn ensure_same_settings(earlier: &Definition, request: &Request, init: Option<&RunFolder>) -> Result<()> {
    ensure!(earlier.model() == request.model, "that run is of another model");
    if let Some(init) = init {
        let weights = Some(Digest::of_file(&init.weights())?);
        ensure!(earlier.init.as_ref().map(|init| init.weights) == weights, "that run did not start from those weights");
    }

    let mut own = Table::try_from(&earlier.method)?;
    if let Some(settings) = own.remove("baseline") {
        own.insert(earlier.model().name().into(), settings);
    }
    own.insert("seed".into(), Value::try_from(earlier.seed)?);
    if let Some(Pretraining { paragraphs, .. }) = earlier.pretraining {
        own.insert(
            "pretrain".into(),
            Value::try_from(PretrainSettings { paragraphs, train: earlier.method.train().clone() })?,
        );
    }
    let is_overridden =
        |key: &str| key.starts_with("vota.train.") || ["vota.inputs.text", "vota.inputs.vision"].contains(&key);
    let applies = |key: &str| {
        own.contains_key(key.split('.').next().unwrap_or(key)) && !(earlier.pretraining.is_some() && is_overridden(key))
    };
    let values: HashMap<_, _> = leaves(&own).into_iter().collect();
    let number = |value: &Value| value.as_float().or(value.as_integer().map(|whole| whole as f64));
    let difference = |(key, value): (String, Value)| match values.get(&key) {
        Some(old) if *old == value || (old.is_float() && number(old) == number(&value)) => None,
        Some(old) => Some(format!("{key} is {old}, not {value}")),
        None => Some(format!("{key} is unset, not {value}")),
    };
    let asked = leaves(&request.chosen).into_iter().filter(|(key, _)| applies(key));
    let differences: Vec<String> = asked.filter_map(difference).collect();
    ensure!(differences.is_empty(), "that run keeps its own settings, in which {}", differences.join("; "));
    Ok(())
}
