//! The stages that `hvo run` has visited, and the state of each. The command prints this as its result.

use std::collections::BTreeMap;
use std::fmt::{self, Display, Formatter};

use anyhow::Result;
use hvo_core::console::{note, table};
use hvo_source::read_text;
use serde::Serialize;

use super::Project;
use super::dry_run::DryRunPlan;
use super::slurm::ListedJob;
use super::stage::{Artifact, Stage};

/// What to do with a stage that is out of date.
#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    Run,
    /// List it as due, along with every stage that depends on it.
    List,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
enum State {
    UpToDate,
    Done,
    /// Only a dry run has this state.
    Due,
    /// The stage was submitted to Slurm.
    Queued,
}

#[derive(Serialize)]
struct StageEntry {
    stage: String,
    state: State,
}

#[derive(Default, Serialize)]
pub struct StageLog {
    stages: Vec<StageEntry>,
    /// Only a dry run has this.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) needs: Option<DryRunPlan>,
    /// The path of each table's JSON file, by the table's name.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    tables: BTreeMap<String, String>,
    #[serde(skip)]
    text_of_tables: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) jobs: Vec<ListedJob>,
}

impl StageLog {
    /// Runs or lists a stage, unless it is up to date.
    pub(super) fn visit(
        &mut self,
        stage: &dyn Stage,
        project: &mut Project,
        plan: &mut DryRunPlan,
        mode: Mode,
    ) -> Result<()> {
        if !stage.is_needed(project, plan)? {
            return Ok(());
        }
        let awaits_an_input = stage.inputs().iter().any(|input| plan.is_due(input));
        let state = if !awaits_an_input && stage.is_current(project, plan)? {
            State::UpToDate
        } else if mode == Mode::List {
            stage.add_to_plan(project, plan)?;
            plan.due.push(stage.output());
            State::Due
        } else {
            note!("\n== {}", stage.name());
            stage.run(project)?;
            State::Done
        };
        self.stages.push(StageEntry { stage: stage.name(), state });

        if mode == Mode::Run
            && let Artifact::Table(name) = stage.output()
            && let Some(file) = stage.text_file(project)
        {
            self.tables.insert(name, file.with_extension("json").to_string_lossy().into_owned());
            let place = file.display();
            self.text_of_tables +=
                &format!("\n{}It is in {place}, and beside it as .md, .tex, .csv and .json.\n", read_text(&file)?);
        }
        Ok(())
    }

    /// Appends the stages that a cluster will run.
    pub(super) fn append(&mut self, listed: Self, are_queued: bool) {
        for StageEntry { stage, state } in listed.stages {
            let state = if are_queued && state == State::Due { State::Queued } else { state };
            self.stages.push(StageEntry { stage, state });
        }
    }

    pub fn has_queued_jobs(&self) -> bool {
        self.stages.iter().any(|stage| stage.state == State::Queued)
    }
}

impl Display for StageLog {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        out.write_str(&table(2, self.stages.iter().map(|visited| [&*visited.stage, visited.state.words()])))?;
        if let Some(needs) = &self.needs {
            needs.fmt(out)?;
        }
        out.write_str(&self.text_of_tables)?;
        self.jobs.iter().try_for_each(|job| job.fmt(out))?;
        if self.has_queued_jobs() {
            writeln!(out, "\nWhen the jobs have ended, the same command prints the tables and writes the report.")?;
        }
        Ok(())
    }
}

impl State {
    fn words(self) -> &'static str {
        match self {
            Self::UpToDate => "up to date",
            Self::Done => "done",
            Self::Due => "due",
            Self::Queued => "queued",
        }
    }
}
