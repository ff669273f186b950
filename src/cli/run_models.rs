//! The stages of `hvo run` that train and score.

use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, anyhow};
use clap::ValueEnum;
use hvo_model::device::DeviceChoice;
use hvo_model::settings::MethodSettings;
use indicatif::HumanBytes;

use super::context::{Context, WrongUsage};
use super::run::Runner;
use super::run_needs::Needs;
use super::score_tables::score_tables;
use crate::console::note;
use crate::dataset::stats::Stats;
use crate::dataset::{Dataset, Manifest};
use crate::files::create_folder;
use crate::pipeline::{Layers, RunSettings, Settings, Size};
use crate::procedure::Split;
use crate::run::{Assessor, Cost, Model, Origin, Request, RunFolder, Standing, download_bytes, hub, standing, train};
use crate::workspace::Workspace;

/// Where a run goes when its settings or data have changed. Training is too dear to be thrown away unasked.
const OUTDATED: &str = ".outdated";

/// A checkpoint, with the optimizer and the best epoch, and the next one as it is written.
const CHECKPOINT_SIZES: u64 = 6;

pub struct Planned {
    name: String,
    model: Model,
    origin: Origin,
    init: Option<PathBuf>,
    layers: Layers,
    settings: Settings,
    /// One that the pipeline does not name is left out where its dataset is empty.
    is_optional: bool,
}

/// The pipeline's runs, each after the one that it starts from. Files that they lack are noted.
pub fn plan(runner: &mut Runner) -> Result<Vec<Planned>> {
    let (runs, Context { workspace, settings, .. }) = (Planned::all_of(&runner.context)?, &runner.context);
    let names: Vec<&str> = runs.iter().map(|run| &*run.name).collect();
    super::run_tables::ensure_sound(workspace, settings, &names).map_err(WrongUsage)?;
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

    fn method(&self) -> MethodSettings {
        self.model.method(&self.settings)
    }

    fn missing_corpus(&self) -> Option<&Path> {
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

    /// What keeps it from being trained on its dataset as that stands.
    fn lack_of_data(&self, workspace: &Workspace) -> Option<String> {
        let Origin::Dataset(wanted) = &self.origin else { return None };
        let (stats, name) = (self.stats(workspace), wanted.display());
        match stats.filter(|stats| Size::of_training(stats).steps > 0).map(|stats| stats.contents) {
            None => Some(format!("the dataset {name} has nothing to train on; `hvo stats` says why")),
            Some(has) if self.model.needs_media() && !has.picture && !has.frames => {
                Some(format!("the dataset {name} has only {has}, and {} reads pictures or clips", self.model.name()))
            }
            Some(_) => None,
        }
    }

    /// Adds what training it would take. The result is the size of the finished run.
    fn add_cost(&self, workspace: &Workspace, needs: &mut Needs) -> u64 {
        let (method, built) = (self.method(), self.stats(workspace).map(|stats| Size::of_training(&stats)));
        let size = match built.filter(|size| size.steps > 0) {
            _ if self.model == Model::Pretrain => Size::of_paragraphs(self.settings.pretrain.paragraphs.get()),
            Some(size) => size,
            None => {
                needs.size_is_assumed = true;
                self.settings.needs.size
            }
        };
        for (encoder, modality) in
            hub::encoders_of(&method).filter(|&(name, modality)| !hub::is_at_hand(name, modality))
        {
            let bytes = download_bytes(encoder, modality);
            let source = format!("Hugging Face, about {}. Training downloads it", HumanBytes(bytes));
            needs.disk_bytes += bytes * u64::from(needs.download(format!("the encoder {encoder}"), source));
        }
        let cost = Cost::of(&method, size, self.settings.media.frames);
        needs.cpu_seconds = needs.cpu_seconds.saturating_add(cost.on_this_cpu().as_secs());
        needs.gpu_seconds = needs.gpu_seconds.saturating_add(cost.on_a_gpu().as_secs());
        needs.disk_bytes += cost.bytes;
        cost.bytes
    }
}

pub fn train_and_score(runner: &mut Runner, runs: &[Planned], device: DeviceChoice) -> Result<()> {
    let (workspace, is_built) = (&runner.context.workspace.clone(), !runner.is_due("build"));
    for lack in runs.iter().filter(|run| is_built && !run.is_optional).filter_map(|run| run.lack_of_data(workspace)) {
        runner.needs.lack(lack, &runner.context.settings.needs.procedures);
    }
    runner.stop_for_missing_inputs()?;
    let mut largest_run = 0;
    for planned @ Planned { name, model, origin, init, layers, settings, is_optional } in runs {
        let lacks_data = is_built && planned.lack_of_data(workspace).is_some();
        if *is_optional && lacks_data {
            continue;
        }
        let awaits = |init: &PathBuf| runner.is_due(&format!("train {}", init.display()));
        let is_unknown =
            !is_built || lacks_data || planned.missing_corpus().is_some() || init.as_ref().is_some_and(awaits);
        let (run, origin, init) = (RunFolder::at(&workspace.runs.join(name)), Some(origin.clone()), init.as_deref());
        let request =
            Request { folder: &run.path, model: *model, settings, chosen: layers.chosen(), origin, init, device };
        let standing = if is_unknown { Standing::Unfinished } else { standing(workspace, &request)? };
        runner.stage(format!("train {name}"), standing == Standing::Finished, |_| {
            if standing == Standing::Outdated {
                set_aside(workspace, name)?;
            }
            train(workspace, &request).map(drop)
        })?;

        // Pre-training on a corpus is scored only where the workspace has the usual dataset.
        let has_dataset =
            *model != Model::Pretrain || !is_built || Dataset::locate(workspace, model.default_dataset()).is_ok();
        if runner.is_dry_run && standing != Standing::Finished {
            largest_run = largest_run.max(planned.add_cost(workspace, &mut runner.needs));
            has_dataset.then(|| runner.stage(format!("eval {name}"), false, |_| Ok(()))).transpose()?;
        } else if let Some(assessor) = has_dataset
            .then(|| Assessor::new(workspace, &run, Split::Test))
            .transpose()?
            .filter(Assessor::has_procedures)
        {
            runner.stage(format!("eval {name}"), assessor.earlier().is_some(), |_| {
                let (scores, manifest) = (assessor.assess(device)?.scores, &assessor.dataset.manifest);
                let fingerprint = manifest.stats.fingerprint.short();
                note!("On the test split of {}, fingerprint {fingerprint}\n\n{}", manifest.name, score_tables(&scores));
                Ok(())
            })?;
        }
    }
    runner.needs.disk_bytes += CHECKPOINT_SIZES * largest_run;
    Ok(())
}

fn set_aside(workspace: &Workspace, name: &str) -> Result<()> {
    let (run, outdated) = (RunFolder::at(&workspace.runs.join(name)), workspace.runs.join(OUTDATED));
    let _lock = run.lock()?;
    create_folder(&outdated)?;
    let target =
        (1..).map(|number| outdated.join(format!("{name}-{number}"))).find(|path| !path.exists()).unwrap_or_default();
    note!("Its settings or data have changed. The earlier run is now {}.", target.display());
    std::fs::rename(&run.path, &target).with_context(|| format!("cannot move {}", run.path.display()))
}
