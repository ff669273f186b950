//! The runs that a pipeline asks for, what they lack, and what they would cost.

use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, anyhow};
use clap::ValueEnum;
use hvo_model::compute::DeviceChoice;
use hvo_model::settings::MethodSettings;

use super::forecast::Forecast;
use super::{Executor, Runner};
use crate::cli::context::{Context, WrongUsage};
use crate::console::gigabytes;
use crate::dataset::stats::Stats;
use crate::dataset::{Dataset, Manifest};
use crate::pipeline::{Extent, Layers, RunSettings, Settings};
use crate::run::{Cost, Model, Origin, RunFolder, download_bytes, hub};
use crate::workspace::Workspace;

pub struct Planned {
    pub name: String,
    pub model: Model,
    pub origin: Origin,
    pub init: Option<PathBuf>,
    pub layers: Layers,
    pub settings: Settings,
    /// One that the pipeline does not name is left out where its dataset is empty.
    pub is_optional: bool,
}

/// All runs of a pipeline get one size, so that its tables compare like with like.
pub fn settle_size(context: &mut Context, device: DeviceChoice, executor: Executor) -> Result<()> {
    let is_on_a_gpu = match (executor, device) {
        // The machine that queues the jobs seldom has a GPU of its own.
        (Executor::Slurm, DeviceChoice::Auto) => context.settings.slurm.gpus > 0,
        _ => device.is_gpu(),
    };
    let folder_of = |run: Planned| RunFolder::at(&context.workspace.runs.join(run.name));
    let runs: Vec<RunFolder> = Planned::all_of(context)?.into_iter().map(folder_of).collect();
    context.settle_size(&runs, is_on_a_gpu)
}

/// The pipeline's runs, each after the one that it starts from. Files that they lack are noted.
pub fn plan(runner: &mut Runner) -> Result<Vec<Planned>> {
    let (runs, Context { workspace, settings, .. }) = (Planned::all_of(&runner.context)?, &runner.context);
    super::tables::ensure_sound(workspace, settings, &runs).map_err(WrongUsage)?;
    for run in &runs {
        if let Some(file) = run.missing_corpus() {
            let input = format!("the corpus {} of [run.{}] is not there", file.display(), run.name);
            runner
                .needs
                .lack(input, &format!("{}. Name it with --set run.{}.corpus=FILE", settings.needs.corpus, run.name));
        }
        if let Some(file) = run.method().region_file().filter(|file| !file.exists()) {
            runner.needs.lack(format!("the regions {} are not there", file.display()), "a detector of your own");
        }
    }
    Ok(runs)
}

impl Planned {
    fn all_of(context: &Context) -> Result<Vec<Self>> {
        let default = |model: &str| (model.to_owned(), RunSettings { model: model.into(), ..RunSettings::default() });
        let (settings, is_optional) = (&context.settings, context.settings.runs.is_empty());
        let mut waiting = if is_optional { ["vota", "pairwise"].map(default).into() } else { settings.runs.clone() };
        for seed in settings.further_seeds() {
            for (name, run) in &settings.runs {
                let init = run.init.as_ref().map(|init| settings.run_under_seed(init, seed).unwrap_or(init.clone()));
                let mut again = RunSettings { init, ..run.clone() };
                again.set.insert("seed".into(), toml::Value::try_from(seed)?);
                waiting.extend(settings.run_under_seed(name, seed).map(|name| (name, again)));
            }
        }
        let mut planned = Vec::new();
        while !waiting.is_empty() {
            let is_ready = |run: &RunSettings| run.init.as_ref().is_none_or(|init| !waiting.contains_key(init));
            let name = waiting.iter().find(|(_, run)| is_ready(run)).map(|(name, _)| name.clone());
            let next = name.and_then(|name| waiting.remove_entry(&name));
            let (name, run) = next.ok_or(WrongUsage(anyhow!("the runs' `init` settings form a circle")))?;
            let one = Self::new(context, &name, run, is_optional).with_context(|| format!("in [run.{name}]"));
            planned.push(one.map_err(WrongUsage)?);
        }
        Ok(planned)
    }

    fn new(context: &Context, name: &str, run: RunSettings, is_optional: bool) -> Result<Self> {
        let model = Model::from_str(&run.model, false).map_err(|_| anyhow!("there is no model {:?}", run.model))?;
        let mut layers = context.layers.clone();
        layers.add_dotted(run.set)?;
        let dataset = run.dataset.unwrap_or(model.default_dataset().into());
        let (origin, init) = (run.corpus.map_or(Origin::Dataset(dataset), Origin::Corpus), run.init.map(PathBuf::from));
        Ok(Self { name: name.to_owned(), model, origin, init, settings: layers.resolve()?, layers, is_optional })
    }

    pub fn method(&self) -> MethodSettings {
        self.model.method(&self.settings)
    }

    pub fn missing_corpus(&self) -> Option<&Path> {
        if let Origin::Corpus(file) = &self.origin { Some(&**file).filter(|file| !file.exists()) } else { None }
    }

    /// Of its dataset, if that is built.
    fn stats(&self, workspace: &Workspace) -> Option<Stats> {
        let Origin::Dataset(wanted) = &self.origin else { return None };
        Dataset::locate(workspace, wanted)
            .and_then(|folder| Manifest::read(&folder))
            .ok()
            .map(|manifest| manifest.stats)
    }

    fn forecast<'a>(&self, runner: &'a Runner) -> Option<&'a Forecast> {
        let Origin::Dataset(wanted) = &self.origin else { return None };
        runner.forecasts.get(wanted.to_str()?)
    }

    /// What keeps it from being trained on its dataset, as far as that can be told yet.
    pub fn lack_of_data(&self, runner: &Runner) -> Option<String> {
        let Origin::Dataset(wanted) = &self.origin else { return None };
        let (stats, name) = (self.stats(&runner.context.workspace), wanted.display());
        if runner.is_due("build") {
            return Some(format!("the dataset {name} {}", self.forecast(runner)?.why_empty()?));
        }
        match stats.filter(|stats| Extent::of_training(stats).steps > 0).map(|stats| stats.contents) {
            None => Some(format!("the dataset {name} has nothing to train on; `hvo stats` says why")),
            Some(has) if self.model.needs_media() && !has.picture && !has.frames => {
                Some(format!("the dataset {name} has only {has}, and {} reads pictures or clips", self.model.name()))
            }
            Some(_) => None,
        }
    }

    /// Adds what training it would take. The result is the size of the finished run.
    pub fn add_cost(&self, runner: &mut Runner) -> u64 {
        let built = || self.stats(&runner.context.workspace).map(|stats| Extent::of_training(&stats));
        let known = self.forecast(runner).map(|forecast| forecast.size).or_else(built);
        let (method, needs) = (self.method(), &mut runner.needs);
        let size = match known.filter(|size| size.steps > 0) {
            _ if self.model == Model::Pretrain => Extent::of_paragraphs(self.settings.pretrain.paragraphs.get()),
            Some(size) => size,
            None => {
                needs.assumed_procedures = Some(self.settings.needs.size.procedures);
                self.settings.needs.size
            }
        };
        for (encoder, modality) in
            hub::encoders_of(&method).filter(|&(name, modality)| !hub::is_at_hand(name, modality))
        {
            let bytes = download_bytes(encoder, modality);
            let source = format!("Hugging Face, about {}. Training downloads it", gigabytes(bytes));
            needs.disk_bytes += bytes * u64::from(needs.download(format!("the encoder {encoder}"), source));
        }
        let cost = Cost::of(&method, size, self.settings.media.frames);
        needs.cpu_seconds = needs.cpu_seconds.saturating_add(cost.on_this_cpu().as_secs());
        needs.gpu_seconds = needs.gpu_seconds.saturating_add(cost.on_a_gpu().as_secs());
        needs.disk_bytes += cost.bytes;
        cost.bytes
    }
}
