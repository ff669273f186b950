//! The runs that a pipeline asks for, and checks on their data.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use hvo_core::procedure::Split;
use hvo_data::dataset::Location;
use hvo_data::dataset::stats::Stats;
use hvo_model::methods::MethodSettings;
use hvo_run::run::{Model, Origin, RunFolder};
use hvo_run::settings::{Layers, RunSettings, Settings};

use crate::workflow::Project;
use crate::workflow::dry_run::DryRunPlan;
use crate::workflow::stage::Artifact;

pub struct PlannedRun {
    pub name: String,
    pub model: Model,
    pub origin: Origin,
    pub init: Option<String>,
    pub layers: Layers,
    pub settings: Settings,
    /// True for a default run, which is skipped if its dataset is empty.
    is_optional: bool,
}

/// Lists the pipeline's runs once for each seed, or the default runs if it names none.
fn runs_of(settings: &Settings) -> Result<BTreeMap<String, RunSettings>> {
    if settings.runs.is_empty() {
        let usual = |name: &str| (name.to_owned(), RunSettings { model: name.into(), ..RunSettings::default() });
        return Ok(Model::of_pipeline(settings)?.into_iter().map(Model::name).map(usual).collect());
    }
    let mut runs = settings.runs.clone();
    for seed in settings.extra_seeds() {
        for (name, run) in &settings.runs {
            let Some(name) = settings.run_name_for_seed(name, seed) else { continue };
            let init = run.init.as_ref().map(|init| settings.run_name_for_seed(init, seed).unwrap_or(init.clone()));
            let mut again = RunSettings { init, ..run.clone() };
            again.set.insert("seed".into(), toml::Value::try_from(seed)?);
            runs.insert(name, again);
        }
    }
    Ok(runs)
}

impl PlannedRun {
    /// Sorts the runs so that each comes after the run that initializes it.
    pub fn all_of(project: &Project) -> Result<Vec<Self>> {
        let mut waiting = runs_of(&project.settings)?;
        let mut planned = Vec::new();
        while !waiting.is_empty() {
            let is_ready = |run: &RunSettings| run.init.as_ref().is_none_or(|init| !waiting.contains_key(init));
            let ready = waiting.iter().find(|(_, run)| is_ready(run)).map(|(name, _)| name.clone());
            let next = ready.and_then(|name| waiting.remove_entry(&name));
            let (name, run) = next.context("the runs' `init` settings form a circle")?;
            planned.push(Self::new(project, &name, run).with_context(|| format!("in [run.{name}]"))?);
        }
        Ok(planned)
    }

    fn new(project: &Project, name: &str, run: RunSettings) -> Result<Self> {
        let model = Model::named(&run.model).with_context(|| format!("there is no model {:?}", run.model))?;
        let model = if run.corpus.is_some() { model.pretraining_stage()? } else { model };
        let mut layers = project.layers.clone();
        layers.add_dotted(run.set)?;
        let dataset = run.dataset.unwrap_or(PathBuf::from(model.default_dataset()));
        Ok(Self {
            name: name.to_owned(),
            model,
            origin: run.corpus.map_or(Origin::Dataset(dataset), Origin::Corpus),
            init: run.init,
            settings: layers.resolve()?,
            layers,
            is_optional: project.settings.runs.is_empty(),
        })
    }

    pub fn folder(&self, project: &Project) -> RunFolder {
        RunFolder::at(&project.workspace.runs.join(&self.name))
    }

    pub fn method(&self) -> &MethodSettings {
        self.model.method(&self.settings)
    }

    pub fn dataset(&self) -> Option<&Path> {
        if let Origin::Dataset(wanted) = &self.origin { Some(wanted) } else { None }
    }

    pub fn missing_corpus(&self) -> Option<&Path> {
        match &self.origin {
            Origin::Corpus(file) if !file.exists() => Some(file),
            _ => None,
        }
    }

    pub fn is_skipped(&self, project: &Project, plan: &DryRunPlan) -> bool {
        self.is_optional && self.data_problem(project, plan).is_some()
    }

    /// Returns the dataset's statistics, if it is built.
    fn stats(&self, project: &Project) -> Option<Stats> {
        Some(Location::find(&project.workspace, self.dataset()?).ok()?.manifest().ok()?.stats)
    }

    /// Says why the run cannot train on its dataset, if that is known yet.
    pub fn data_problem(&self, project: &Project, plan: &DryRunPlan) -> Option<String> {
        let name = self.dataset()?.display();
        if plan.is_due(&Artifact::Datasets) {
            return Some(format!("the dataset {name} {}", plan.previews.get(&name.to_string())?.why_empty()?));
        }
        let has_steps = |stats: &Stats| stats.splits.get(&Split::Train).is_some_and(|train| train.steps > 0);
        match self.stats(project).filter(has_steps).map(|stats| stats.contents) {
            None => Some(format!("the dataset {name} has nothing to train on; `hvo stats` says why")),
            Some(has) if self.model.entry.needs_media && !has.has_media() => {
                Some(format!("the dataset {name} has only {has}, and {} reads images or clips", self.model.name()))
            }
            Some(_) => None,
        }
    }
}
