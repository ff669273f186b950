//! The stages that train, score and make tables.

mod planned;
mod table;
mod train;

use std::rc::Rc;

use anyhow::{Context, Result};
use hvo_model::settings::DeviceChoice;

use self::planned::Planned;
use self::table::Tabulate;
use self::train::{Score, Train};
use super::{Project, Stage};
use crate::run::{RunFolder, size_for};

/// All runs of a pipeline get one size, so that its tables compare like with like.
pub fn settle_size(project: &mut Project, is_on_a_gpu: bool) -> Result<()> {
    let runs: Vec<RunFolder> = Planned::all_of(project)?.iter().map(|run| run.folder(project)).collect();
    project.layers.default_size = size_for(&project.layers, &runs, is_on_a_gpu)?;
    project.settings = project.layers.resolve()?;
    Ok(())
}

pub fn stages(project: &Project, device: DeviceChoice) -> Result<Vec<Box<dyn Stage>>> {
    let runs: Vec<Rc<Planned>> = Planned::all_of(project)?.into_iter().map(Rc::new).collect();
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
