//! Splits a pipeline into stages, finds those that are out of date, and runs them locally or on Slurm.

mod build_preview;
mod data;
mod dry_run;
mod local;
pub mod slurm;
mod stage;
mod stage_log;

use anyhow::Result;
use hvo_core::settings::DeviceChoice;
use hvo_core::workspace::Workspace;
use hvo_data::crawl::seeds_of;
use hvo_run::settings::{Layers, Settings};

use self::data::{Build, Crawl, Import, Report};
use self::stage::Stage;
pub use self::stage_log::StageLog;

cfg_select! {
    feature = "train" => {
        mod models;
    }
    _ => {
        /// Without libtorch, a pipeline ends with its datasets.
        mod models {
            use super::*;

            pub fn model_cache() -> Option<std::path::PathBuf> {
                None
            }

            pub fn align_fn(_: &Project, _: DeviceChoice) -> Result<hvo_data::import::AlignFn> {
                anyhow::bail!("sources.align is set, and this hvo was built without `train`")
            }

            pub fn choose_size(_: &mut Project, _: bool) -> Result<()> {
                Ok(())
            }

            pub fn stages(Project { settings, .. }: &Project, _: DeviceChoice) -> Result<Vec<Box<dyn Stage>>> {
                let has_models = !settings.runs.is_empty() || !settings.tables.is_empty();
                anyhow::ensure!(!has_models, "the pipeline has runs or tables, and this hvo was built without `train`");
                Ok(Vec::new())
            }
        }
    }
}

/// A workspace, with the settings that its stages work under.
pub struct Project {
    pub workspace: Workspace,
    pub layers: Layers,
    pub settings: Settings,
}

/// Every stage of a pipeline, each after those whose outputs it reads.
pub struct Workflow {
    project: Project,
    device: DeviceChoice,
    /// The stages that fill the store. They always run locally, since the store's locks do not hold across hosts.
    sources: Vec<Box<dyn Stage>>,
    /// The stages that train, score and make tables.
    models: Vec<Box<dyn Stage>>,
}

impl Workflow {
    /// Fails for a pipeline that is invalid whatever the data.
    pub fn plan(project: Project, device: DeviceChoice) -> Result<Self> {
        let mut sources: Vec<Box<dyn Stage>> = Vec::new();
        for path in &project.settings.sources.import {
            sources.push(Box::new(Import { path: path.clone(), device }));
        }
        sources.push(Box::new(Crawl { seeds: seeds_of(&project.settings.sources.crawl)? }));
        Ok(Self { models: models::stages(&project, device)?, sources, project, device })
    }

    /// Plans again with the size that suits the device, if the pipeline names none.
    pub fn sized(mut self, is_on_a_gpu: bool) -> Result<Self> {
        models::choose_size(&mut self.project, is_on_a_gpu)?;
        Ok(Self { models: models::stages(&self.project, self.device)?, ..self })
    }

    fn stages(&self) -> impl Iterator<Item = &dyn Stage> {
        let sources = self.sources.iter().map(Box::as_ref);
        sources.chain([&Build as &dyn Stage]).chain(self.models.iter().map(Box::as_ref))
    }
}
