//! A pipeline as stages, what is due of them, and the two executors that do it: here, or on Slurm.

mod data;
mod forecast;
mod journal;
mod local;
mod outlook;
pub mod slurm;
mod stage;

use anyhow::Result;
use hvo_core::settings::DeviceChoice;
use hvo_core::workspace::Workspace;
use hvo_data::crawl::seeds_of;
use hvo_run::settings::{Layers, Settings};

use self::data::{Build, Crawl, Import, Report};
pub use self::journal::Journal;
use self::stage::Stage;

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

            pub fn settle_size(_: &mut Project, _: bool) -> Result<()> {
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
    /// Those that fill the store. They are always done here, since the store's locks do not hold across hosts.
    sources: Vec<Box<dyn Stage>>,
    /// Training, scoring and tables.
    models: Vec<Box<dyn Stage>>,
}

impl Workflow {
    /// Fails for a pipeline that could never be done.
    pub fn plan(project: Project, device: DeviceChoice) -> Result<Self> {
        let mut sources: Vec<Box<dyn Stage>> = Vec::new();
        for path in &project.settings.sources.import {
            sources.push(Box::new(Import { path: path.clone() }));
        }
        sources.push(Box::new(Crawl { seeds: seeds_of(&project.settings.sources.crawl)? }));
        Ok(Self { models: models::stages(&project, device)?, sources, project, device })
    }

    /// Plans again at the size that suits, if the pipeline names none.
    pub fn sized(mut self, is_on_a_gpu: bool) -> Result<Self> {
        models::settle_size(&mut self.project, is_on_a_gpu)?;
        Ok(Self { models: models::stages(&self.project, self.device)?, ..self })
    }

    fn stages(&self) -> impl Iterator<Item = &dyn Stage> {
        let sources = self.sources.iter().map(Box::as_ref);
        sources.chain([&Build as &dyn Stage]).chain(self.models.iter().map(Box::as_ref))
    }
}
