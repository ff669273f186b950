//! The two stages of each run.

use std::cell::OnceCell;
use std::path::Path;
use std::rc::Rc;

use anyhow::{Context, Result};
use hvo_core::console::note;
use hvo_core::console::scores::score_tables;
use hvo_core::settings::{DeviceChoice, VisualInput};
use hvo_core::workspace::Workspace;
use hvo_core::workspace::files::create_folder;
use hvo_data::build::SampledShare;
use hvo_data::dataset::{Location, Manifest};
use hvo_model::compute::{Compute, open_device};
use hvo_run::features::FeatureCache;
use hvo_run::hub::{self, Modality};
use hvo_run::infer::Assessor;
use hvo_run::run::{RunFolder, RunStatus, TrainRequest, download_bytes, run_bytes, run_status, train};

use super::PlannedRun;
use crate::workflow::Project;
use crate::workflow::dry_run::{DryRunPlan, Missing};
use crate::workflow::stage::{Artifact, FeatureSpec, Stage};

/// A run moves here when its settings or data change, since training costs too much to delete without asking.
const OUTDATED: &str = ".outdated";

pub struct Train {
    run: Rc<PlannedRun>,
    device: DeviceChoice,
    /// This is cached, since computing it may take a pass over a corpus.
    run_status: OnceCell<RunStatus>,
}

impl Train {
    pub fn new(run: Rc<PlannedRun>, device: DeviceChoice) -> Self {
        Self { run, device, run_status: OnceCell::new() }
    }

    fn request<'a>(&'a self, folder: &'a RunFolder) -> TrainRequest<'a> {
        let PlannedRun { model, origin, init, layers, settings, .. } = &*self.run;
        TrainRequest {
            folder: &folder.path,
            model: *model,
            settings,
            chosen: layers.chosen(),
            origin: Some(origin.clone()),
            init: init.as_ref().map(Path::new),
            fold: None,
            device: self.device,
        }
    }

    fn run_status(&self, project: &Project) -> Result<RunStatus> {
        if let Some(&known) = self.run_status.get() {
            return Ok(known);
        }
        let found = run_status(&project.workspace, &self.request(&self.run.folder(project)))?;
        Ok(*self.run_status.get_or_init(|| found))
    }

    fn features(&self) -> Option<FeatureSpec> {
        let method = self.run.method();
        let input = match method.visual_input()? {
            VisualInput::Frames(readout) => VisualInput::Frames(readout),
            VisualInput::Image(readout) => VisualInput::Image(readout),
            VisualInput::Ends => VisualInput::Ends,
            VisualInput::Pixels(_) | VisualInput::Regions(_) | VisualInput::Jpegs => return None,
        };
        Some(FeatureSpec {
            dataset: self.run.dataset()?.to_string_lossy().into_owned(),
            encoder: method.inputs().vision_encoder.clone()?,
            input,
            precision: method.train().precision,
        })
    }
}

impl Stage for Train {
    fn name(&self) -> String {
        format!("train {}", self.run.name)
    }

    fn output(&self) -> Artifact {
        Artifact::Run(self.run.name.clone())
    }

    fn inputs(&self) -> Vec<Artifact> {
        let mut inputs = vec![Artifact::Datasets];
        inputs.extend(self.features().map(Artifact::Features));
        inputs.extend(self.run.init.clone().map(Artifact::Run));
        inputs
    }

    fn missing_files(&self, project: &Project) -> Vec<Missing> {
        let name = &self.run.name;
        let mut missing = Vec::new();
        if let Some(file) = self.run.missing_corpus() {
            let source = format!("{}. Name it with --set run.{name}.corpus=FILE", project.settings.needs.corpus);
            missing.push(Missing::new(format!("the corpus {} of [run.{name}] is not there", file.display()), &source));
        }
        for file in self.run.method().files().filter(|file| !file.exists()) {
            let input = format!("the file {} of [run.{name}] is not there", file.display());
            missing.push(Missing::new(input, "your own, named in the method's settings"));
        }
        missing
    }

    fn missing_data(&self, project: &Project, plan: &DryRunPlan) -> Option<Missing> {
        let lack = self.run.data_problem(project, plan).filter(|_| !self.run.is_skipped(project, plan))?;
        Some(Missing::new(lack, &project.settings.needs.procedures))
    }

    fn is_needed(&self, project: &Project, plan: &DryRunPlan) -> Result<bool> {
        Ok(!self.run.is_skipped(project, plan))
    }

    fn is_current(&self, project: &Project, plan: &DryRunPlan) -> Result<bool> {
        let has_its_data = self.run.data_problem(project, plan).is_none() && self.run.missing_corpus().is_none();
        Ok(has_its_data && self.run_status(project)? == RunStatus::Finished)
    }

    fn add_to_plan(&self, _: &Project, plan: &mut DryRunPlan) -> Result<()> {
        for (encoder, modality) in hub::encoders_of(self.run.method()) {
            if !hub::is_available_offline(encoder, modality) {
                plan.add_download(encoder, download_bytes(encoder, modality));
            }
        }
        plan.add_run(run_bytes(self.run.method()));
        Ok(())
    }

    fn run(&self, project: &mut Project) -> Result<()> {
        if self.run_status(project)? == RunStatus::Outdated {
            set_aside(&project.workspace, &self.run.name)?;
        }
        train(&project.workspace, &self.request(&self.run.folder(project))).map(drop)
    }

    fn download(&self) -> Result<()> {
        hub::encoders_of(self.run.method()).try_for_each(|(encoder, modality)| hub::fetch(encoder, modality).map(drop))
    }

    fn extract_features(&self, project: &Project, media: &SampledShare) -> Result<()> {
        let Some(wanted) = self.features() else { return Ok(()) };
        let readout = wanted.input.readout().context("this input has no features")?;
        let encoder = hub::fetch(&wanted.encoder, Modality::Vision)?;
        let compute = Compute::for_features(open_device(self.device)?, wanted.precision);
        let features = FeatureCache::open(&encoder, readout, compute, &project.workspace.cache)?;
        let steps = media.steps(&wanted.dataset, wanted.input.takes_frames());
        features.fill(steps.map(|jpegs| Ok(wanted.input.encoded(jpegs?).into())))
    }
}

fn set_aside(workspace: &Workspace, name: &str) -> Result<()> {
    let run = RunFolder::at(&workspace.runs.join(name));
    let outdated = workspace.runs.join(OUTDATED);
    let _lock = run.lock()?;
    create_folder(&outdated)?;
    let target =
        (1..).map(|number| outdated.join(format!("{name}-{number}"))).find(|path| !path.exists()).unwrap_or_default();
    note!("Its settings or data have changed. The earlier run is now {}.", target.display());
    std::fs::rename(&run.path, &target).with_context(|| format!("cannot move {}", run.path.display()))
}

pub struct Score {
    pub run: Rc<PlannedRun>,
    pub device: DeviceChoice,
}

impl Score {
    fn assessor<'a>(
        &self,
        Project { workspace, settings, .. }: &'a Project,
        run: &'a RunFolder,
    ) -> Result<Assessor<'a>> {
        Assessor::new(workspace, run, settings.score_on, settings.inference_options(self.device))
    }
}

impl Stage for Score {
    fn name(&self) -> String {
        format!("eval {}", self.run.name)
    }

    fn output(&self) -> Artifact {
        Artifact::Scores(self.run.name.clone())
    }

    fn inputs(&self) -> Vec<Artifact> {
        vec![Artifact::Run(self.run.name.clone())]
    }

    fn is_needed(&self, project: &Project, plan: &DryRunPlan) -> Result<bool> {
        let model = self.run.model;
        // Pre-training on a corpus is scored only where the workspace has the usual dataset.
        let has_dataset = !model.is_pretraining
            || plan.is_due(&Artifact::Datasets)
            || Location::find(&project.workspace, model.default_dataset()).is_ok();
        if !has_dataset || self.run.is_skipped(project, plan) {
            return Ok(false);
        }
        if plan.is_due(&Artifact::Run(self.run.name.clone())) {
            return Ok(true);
        }
        Ok(self.assessor(project, &self.run.folder(project))?.has_procedures())
    }

    fn is_current(&self, project: &Project, _: &DryRunPlan) -> Result<bool> {
        Ok(self.assessor(project, &self.run.folder(project))?.earlier().is_some())
    }

    fn run(&self, project: &mut Project) -> Result<()> {
        let folder = self.run.folder(project);
        let assessor = self.assessor(project, &folder)?;
        let found = assessor.assess()?;
        let Manifest { name, stats, .. } = &assessor.dataset.manifest;
        let split = project.settings.score_on;
        note!(
            "On the {split} split of {name}, fingerprint {}\n\n{}",
            stats.fingerprint.short(),
            score_tables(&found.scores)
        );
        found.notes().for_each(|line| note!("{line}"));
        Ok(())
    }
}
