//! The stages of `hvo run` that train and score.

use std::path::PathBuf;

use anyhow::{Context, Result};
use hvo_model::compute::{Compute, DeviceChoice, Precision};
use hvo_model::encoders::Readout;
use hvo_model::methods::VisualInput;

use super::planned::{Planned, plan};
use super::tables::make_tables;
use super::{DueRun, Runner, State};
use crate::build::Sampled;
use crate::cli::score_tables::score_tables;
use crate::cluster::SlurmSettings;
use crate::console::note;
use crate::dataset::Dataset;
use crate::files::create_folder;
use crate::procedure::Split;
use crate::run::hub::{self, Modality};
use crate::run::{Assessor, Features, Model, Origin, Request, RunFolder, Standing, standing, train};
use crate::workspace::Workspace;

/// Where a run goes when its settings or data have changed. Training is too dear to be thrown away unasked.
const OUTDATED: &str = ".outdated";

/// A checkpoint, with the optimizer and the best epoch, and the next one as it is written.
const CHECKPOINT_SIZES: u64 = 6;

pub struct Models {
    runs: Vec<Planned>,
    device: DeviceChoice,
}

/// What a run takes from the cache of features.
#[derive(PartialEq)]
struct FeatureUse {
    dataset: String,
    encoder: String,
    readout: Readout,
    reads_frames: bool,
    precision: Precision,
}

impl FeatureUse {
    fn of(run: &Planned) -> Option<Self> {
        let (Origin::Dataset(dataset), method) = (&run.origin, run.method()) else { return None };
        let input @ (VisualInput::Frames(readout) | VisualInput::Picture(readout)) = method.visual_input()? else {
            return None;
        };
        let (dataset, encoder) = (dataset.to_string_lossy().into_owned(), method.inputs().vision_encoder.clone());
        let reads_frames = matches!(input, VisualInput::Frames(_));
        Some(Self { dataset, encoder, readout, reads_frames, precision: method.train().precision })
    }
}

impl Models {
    pub fn plan(runner: &mut Runner, device: DeviceChoice) -> Result<Self> {
        Ok(Self { runs: plan(runner)?, device })
    }

    /// All that follows the build, but for the report. Returns each table's name and text file.
    pub fn work(&self, runner: &mut Runner) -> Result<Vec<(String, PathBuf)>> {
        train_and_score(runner, &self.runs, self.device)?;
        self.tabulate(runner)
    }

    pub fn tabulate(&self, runner: &mut Runner) -> Result<Vec<(String, PathBuf)>> {
        make_tables(runner, self.device)
    }

    pub fn train_one(&self, runner: &mut Runner, name: &str) -> Result<()> {
        let run = self.runs.iter().find(|run| run.name == name).with_context(|| format!("there is no [run.{name}]"))?;
        train_and_score(runner, std::slice::from_ref(run), self.device)
    }

    fn with_due<'a>(&'a self, runner: &'a Runner, stage: &'a str) -> impl Iterator<Item = &'a Planned> {
        let is_due = move |name: String| runner.stages.iter().any(|own| own.state == State::Due && own.stage == name);
        self.runs.iter().filter(move |run| is_due(format!("{stage} {}", run.name)))
    }

    /// Those whose training or scoring a dry run has passed over.
    pub fn due(&self, runner: &Runner) -> Vec<DueRun> {
        let has = |stage, name: &str| self.with_due(runner, stage).any(|run| run.name == name);
        let due = |run: &Planned| DueRun {
            name: run.name.clone(),
            init: run.init.as_ref().map(|init| init.to_string_lossy().into_owned()),
            reads_features: has("train", &run.name) && FeatureUse::of(run).is_some(),
        };
        self.runs.iter().filter(|run| has("train", &run.name) || has("eval", &run.name)).map(due).collect()
    }

    /// A job without a GPU of its own may still land on a machine that has one.
    pub fn device_on(&self, slurm: &SlurmSettings) -> Option<String> {
        Some(
            if slurm.gpus == 0 && self.device == DeviceChoice::Auto { DeviceChoice::Cpu } else { self.device }
                .to_string(),
        )
    }

    /// Downloads the encoders of the runs that are due.
    pub fn prefetch(&self, runner: &Runner) -> Result<()> {
        for method in self.with_due(runner, "train").map(Planned::method) {
            hub::encoders_of(&method).try_for_each(|(encoder, modality)| hub::fetch(encoder, modality).map(drop))?;
        }
        Ok(())
    }

    /// Fills the cache with what these runs will read of these media.
    pub fn extract_features(&self, runner: &Runner, media: &Sampled, runs: &[&str]) -> Result<()> {
        let mut done = Vec::new();
        for wanted in self.runs.iter().filter(|run| runs.contains(&&*run.name)).filter_map(FeatureUse::of) {
            if !done.contains(&wanted) {
                let encoder = hub::fetch(&wanted.encoder, Modality::Vision)?;
                let compute = Compute::for_features(self.device.open()?, wanted.precision);
                let features = Features::open(&encoder, wanted.readout, compute, &runner.context.workspace.cache)?;
                features.fill(media.steps(&wanted.dataset, wanted.reads_frames))?;
                done.push(wanted);
            }
        }
        Ok(())
    }
}

fn train_and_score(runner: &mut Runner, runs: &[Planned], device: DeviceChoice) -> Result<()> {
    let (workspace, is_built) = (&runner.context.workspace.clone(), !runner.is_due("build"));
    let lacks: Vec<String> =
        runs.iter().filter(|run| !run.is_optional).filter_map(|run| run.lack_of_data(runner)).collect();
    for lack in lacks {
        runner.needs.lack(lack, &runner.context.settings.needs.procedures);
    }
    runner.stop_for_missing_inputs()?;
    let mut largest_run = 0;
    for planned @ Planned { name, model, origin, init, layers, settings, is_optional } in runs {
        let lacks_data = planned.lack_of_data(runner).is_some();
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
            largest_run = largest_run.max(planned.add_cost(runner));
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
