//! The stages of `hvo run` that make tables.

use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::ValueEnum;
use hvo_model::compute::DeviceChoice;

use super::Runner;
use super::planned::Planned;
use crate::compare::{Entrant, Format, Judge, Published, Table};
use crate::dataset::{Dataset, MANIFEST, Manifest};
use crate::files::{Durability, write_atomically, write_json};
use crate::pipeline::Settings;
use crate::run::RunFolder;
use crate::stamps::{Stamp, state_of_files};
use crate::workspace::{Workspace, names_in};

/// A slip in a table would otherwise show only after all the training.
pub fn ensure_sound(workspace: &Workspace, settings: &Settings, planned: &[Planned]) -> Result<()> {
    let model_of = |run: &PathBuf| match planned.iter().find(|planned| run.as_os_str() == &*planned.name) {
        Some(planned) => Some(planned.model),
        None => Some(RunFolder::locate_finished(workspace, run).and_then(|run| run.definition()).ok()?.model()),
    };
    for (name, table) in &settings.tables {
        let check = || {
            for row in &table.rows {
                for (number, run) in row.runs().enumerate() {
                    let unknown =
                        || format!("{} is neither a [run.NAME] of the pipeline nor a finished run", run.display());
                    row.ensure_fits(number, model_of(run).with_context(unknown)?.judges_pairs())?;
                }
            }
            let is_built_here = |dataset: &&PathBuf| settings.datasets.contains_key(&*dataset.to_string_lossy());
            table
                .dataset
                .as_ref()
                .filter(|dataset| !is_built_here(dataset))
                .map(|dataset| Dataset::locate(workspace, dataset))
                .transpose()?;
            Published::beside(table)
        };
        check().with_context(|| format!("in [table.{name}]"))?;
    }
    Ok(())
}

/// The files that a run's predictions follow from.
fn read_by(run: RunFolder) -> impl Iterator<Item = PathBuf> {
    let regions = run.definition().ok().and_then(|definition| definition.method.region_file().map(PathBuf::from));
    regions.into_iter().chain([run.weights()])
}

/// Writes each in every format. Returns the name and the text file of those that are now up to date.
pub fn make_tables(runner: &mut Runner, device: DeviceChoice) -> Result<Vec<(String, PathBuf)>> {
    let (workspace, settings) = (&runner.context.workspace.clone(), &runner.context.settings.clone());
    let mut made = Vec::new();
    for (name, table) in &settings.tables {
        let entrants: Vec<Entrant> = table.rows.iter().map(|row| Entrant::of_row(row, settings)).collect();
        let file = |extension: &str| workspace.tables().join(format!("{name}.{extension}"));
        let stamp = || {
            let runs =
                entrants.iter().flat_map(Entrant::runs).flat_map(|run| RunFolder::locate_finished(workspace, run));
            let own = Format::value_variants().iter().map(|format| format.extension()).chain(["json"]).map(file);
            let files: Vec<PathBuf> = runs.flat_map(read_by).chain(own).collect();
            let datasets = names_in(&workspace.datasets, MANIFEST).into_iter();
            let datasets: Vec<_> = datasets.map(|name| Manifest::read(&workspace.datasets.join(name)).ok()).collect();
            Stamp::new(
                workspace,
                &format!("table-{name}"),
                &(table, datasets, state_of_files(files.iter().map(PathBuf::as_path))),
            )
        };
        let is_current = !runner.is_due("build") && !runner.is_due("train") && stamp().is_current();
        runner.stage(format!("table {name}"), is_current, |_| {
            let found = Table::of(&Judge { workspace, device }, table, &entrants, &[])?;
            for &format in Format::value_variants() {
                write_atomically(
                    &file(format.extension()),
                    found.render(table, format)?.as_bytes(),
                    Durability::Synced,
                )?;
            }
            write_json(&file("json"), &found)?;
            stamp().put()
        })?;
        made.extend((!runner.is_dry_run).then(|| (name.clone(), file(Format::Text.extension()))));
    }
    Ok(made)
}
