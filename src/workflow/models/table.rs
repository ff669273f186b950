//! The stage that makes a table, in every format.

use std::path::PathBuf;
use std::rc::Rc;

use anyhow::{Context, Result};
use clap::ValueEnum;
use hvo_core::settings::DeviceChoice;
use hvo_core::workspace::files::write_json;
use hvo_core::workspace::output::{InputFiles, Output};
use hvo_core::workspace::stamps::{Stamp, state_of_files};
use hvo_data::dataset::Location;
use hvo_run::compare::{Evaluator, Format, Published, RowSpec, TABLE_VERSION, Table};
use hvo_run::run::RunFolder;
use hvo_run::settings::{TableSettings, ensure_combinable};

use super::PlannedRun;
use crate::workflow::Project;
use crate::workflow::dry_run::DryRunPlan;
use crate::workflow::stage::{Artifact, Stage};

pub struct Tabulate {
    name: String,
    settings: TableSettings,
    entrants: Vec<RowSpec>,
    /// These are all runs of the pipeline, since a row may name one by any path.
    inputs: Vec<Artifact>,
    device: DeviceChoice,
}

impl Tabulate {
    /// Refuses a mistake in the table now, since it would otherwise show only after all the training.
    pub fn new(name: &str, project: &Project, planned: &[Rc<PlannedRun>], device: DeviceChoice) -> Result<Self> {
        let Project { workspace, settings, .. } = project;
        let table = &settings.tables[name];
        let model_of = |run: &PathBuf| match planned.iter().find(|planned| run.as_os_str() == &*planned.name) {
            Some(planned) => Some(planned.model),
            None => Some(RunFolder::locate_finished(workspace, run).and_then(|run| run.definition()).ok()?.model()),
        };
        for row in &table.rows {
            for run in row.runs() {
                let unknown =
                    || format!("{} is neither a [run.NAME] of the pipeline nor a finished run", run.display());
                ensure_combinable(row.combine, model_of(run).with_context(unknown)?.entry)?;
            }
        }
        if let Some(dataset) = &table.dataset
            && !settings.datasets.contains_key(&*dataset.to_string_lossy())
        {
            Location::find(workspace, dataset)?;
        }
        Published::beside(table)?;
        let entrants = table.rows.iter().map(|row| RowSpec::of_row(row, settings)).collect();
        let inputs = planned.iter().map(|run| Artifact::Run(run.name.clone())).chain([Artifact::Datasets]).collect();
        Ok(Self { name: name.to_owned(), settings: table.clone().or_on(settings.score_on), entrants, inputs, device })
    }

    fn runs(&self) -> impl Iterator<Item = &PathBuf> {
        self.entrants.iter().flat_map(RowSpec::runs)
    }

    fn file(&self, project: &Project, extension: &str) -> PathBuf {
        project.workspace.tables().join(format!("{}.{extension}", self.name))
    }

    fn files(&self, project: &Project) -> impl Iterator<Item = PathBuf> {
        let extensions = Format::value_variants().iter().map(|format| format.extension()).chain(["json"]);
        extensions.map(|extension| self.file(project, extension))
    }

    /// The stamp changes with the files that the runs' predictions depend on, and with the table's own files.
    fn stamp(&self, project: &Project) -> Stamp {
        let mut files = Vec::new();
        for run in self.runs().flat_map(|run| RunFolder::locate_finished(&project.workspace, run)) {
            files.push(run.weights());
            if let Ok(definition) = run.definition() {
                files.extend(definition.method.files().map(PathBuf::from));
            }
        }
        files.extend(self.files(project));
        let state = (
            TABLE_VERSION,
            &self.settings,
            project.settings.include_seen,
            project.manifests(),
            state_of_files(files.iter().map(PathBuf::as_path)),
        );
        Stamp::new(&project.workspace, &format!("table-{}", self.name), &state)
    }
}

impl Stage for Tabulate {
    fn name(&self) -> String {
        format!("table {}", self.name)
    }

    fn output(&self) -> Artifact {
        Artifact::Table(self.name.clone())
    }

    fn inputs(&self) -> Vec<Artifact> {
        self.inputs.clone()
    }

    fn is_current(&self, project: &Project, _: &DryRunPlan) -> Result<bool> {
        Ok(self.stamp(project).is_current())
    }

    fn run(&self, project: &mut Project) -> Result<()> {
        let evaluator =
            Evaluator { workspace: &project.workspace, options: project.settings.inference_options(self.device) };
        let table = Table::of(&evaluator, &self.settings, &self.entrants, &[])?;
        let output = Output::new(&project.workspace.tables(), &self.name)?;
        let staged = |extension| output.staging().join(&self.name).with_added_extension(extension);
        for &format in Format::value_variants() {
            std::fs::write(staged(format.extension()), table.render(&self.settings, format)?)?;
        }
        write_json(&staged("json"), &table)?;
        output.publish(&InputFiles::default())?;
        self.stamp(project).put()
    }

    fn text_file(&self, project: &Project) -> Option<PathBuf> {
        Some(self.file(project, Format::Text.extension()))
    }
}
