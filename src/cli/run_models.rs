//! The stages of `hvo run` that train and score.

use std::path::PathBuf;

use anyhow::{Context as _, Result, anyhow};
use clap::ValueEnum;
use hvo_model::device::DeviceChoice;

use super::context::{Context, WrongUsage};
use super::run::Runner;
use super::score_tables::score_tables;
use crate::console::note;
use crate::dataset::{Dataset, Manifest};
use crate::files::create_folder;
use crate::pipeline::{Layers, RunSettings, Settings};
use crate::procedure::Split;
use crate::run::{Assessor, Model, Origin, Request, RunFolder, Standing, standing, train};
use crate::workspace::Workspace;

/// Where a run goes when its settings or data have changed. Training is too dear to be thrown away unasked.
const OUTDATED: &str = ".outdated";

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

impl Planned {
    /// Each after the run that it starts from.
    pub fn all_of(context: &Context) -> Result<Vec<Self>> {
        let default = |model: &str| (model.to_owned(), RunSettings { model: model.into(), ..RunSettings::default() });
        let is_optional = context.settings.runs.is_empty();
        let mut waiting =
            if is_optional { ["vota", "pairwise"].map(default).into() } else { context.settings.runs.clone() };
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

    fn has_data(&self, workspace: &Workspace) -> bool {
        let Origin::Dataset(wanted) = &self.origin else { return true };
        let manifest = Dataset::locate(workspace, wanted).and_then(|folder| Manifest::read(&folder));
        manifest.is_ok_and(|manifest| manifest.stats.splits.get(&Split::Train).is_some_and(|train| train.steps > 0))
    }
}

pub fn train_and_score(runner: &mut Runner, runs: &[Planned], device: DeviceChoice) -> Result<()> {
    let workspace = &runner.context.workspace.clone();
    for planned @ Planned { name, model, origin, init, layers, settings, is_optional } in runs {
        let awaits = |init: &PathBuf| runner.is_due(&format!("train {}", init.display()));
        let is_unknown = runner.is_due("build") || init.as_ref().is_some_and(awaits);
        if *is_optional && !is_unknown && !planned.has_data(workspace) {
            continue;
        }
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

        if runner.is_dry_run && standing != Standing::Finished {
            runner.stage(format!("eval {name}"), false, |_| Ok(()))?;
        } else if let Some(assessor) =
            Some(Assessor::new(workspace, &run, Split::Test)?).filter(Assessor::has_procedures)
        {
            runner.stage(format!("eval {name}"), assessor.earlier().is_some(), |_| {
                let (scores, manifest) = (assessor.assess(device)?.scores, &assessor.dataset.manifest);
                let fingerprint = manifest.stats.fingerprint.short();
                note!("On the test split of {}, fingerprint {fingerprint}\n\n{}", manifest.name, score_tables(&scores));
                Ok(())
            })?;
        }
    }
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
