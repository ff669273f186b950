//! The stages that train, score and make tables.

mod planned;
mod table;
mod train;

use std::rc::Rc;

use anyhow::{Context, Result};
use hvo_core::settings::DeviceChoice;
use hvo_data::import::AlignFn;
use hvo_run::align::Aligner;
pub use hvo_run::hub::cache as model_cache;
use hvo_run::run::default_size;
use hvo_run::speech::Transcriber;

use self::planned::PlannedRun;
use self::table::Tabulate;
use self::train::{Score, Train};
use super::{Project, Stage};

/// Gives all runs one size, so that tables compare like with like. Without a GPU, it takes the size of existing runs,
/// which may have been trained on one.
pub fn choose_size(project: &mut Project, is_on_a_gpu: bool) -> Result<()> {
    if project.layers.names_a_size() {
        return Ok(());
    }
    let planned = if is_on_a_gpu { Vec::new() } else { PlannedRun::all_of(project)? };
    let runs = planned.iter().map(|run| (run.folder(project), &run.layers));
    project.layers.default_size = default_size(runs, is_on_a_gpu)?;
    project.settings = project.layers.resolve()?;
    Ok(())
}

pub fn align_fn(Project { workspace, settings, .. }: &Project, device: DeviceChoice) -> Result<AlignFn> {
    let transcriber = Transcriber::new(workspace, settings, device, None);
    Ok(Aligner { transcriber, server: None, always_proposes: false }.for_import(settings.align.min_confidence))
}

pub fn stages(project: &Project, device: DeviceChoice) -> Result<Vec<Box<dyn Stage>>> {
    let runs: Vec<Rc<PlannedRun>> = PlannedRun::all_of(project)?.into_iter().map(Rc::new).collect();
    let mut stages: Vec<Box<dyn Stage>> = Vec::new();
    for run in &runs {
        stages.push(Box::new(Train::new(run.clone(), device)));
        stages.push(Box::new(Score { run: run.clone(), device }));
    }
    for name in project.settings.tables.keys() {
        let table = Tabulate::new(name, project, &runs, device).with_context(|| format!("in [table.{name}]"))?;
        stages.push(Box::new(table));
    }
    Ok(stages)
}
