//! The stages that `hvo run` has come to, and what became of each. This is also the command's result.

use std::collections::BTreeMap;
use std::fmt::{self, Display, Formatter};

use anyhow::Result;
use hvo_core::console::{note, table};
use hvo_source::read_text;
use serde::Serialize;

use super::Project;
use super::outlook::Outlook;
use super::slurm::ListedJob;
use super::stage::{Product, Stage};

/// What is done about a stage that is out of date.
#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    Do,
    /// It is listed as due, and so is all that follows from it.
    List,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
enum State {
    UpToDate,
    Done,
    /// In a dry run.
    Due,
    /// On a cluster.
    Queued,
}

#[derive(Serialize)]
struct Visited {
    stage: String,
    state: State,
}

#[derive(Default, Serialize)]
pub struct Journal {
    stages: Vec<Visited>,
    /// After a dry run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) needs: Option<Outlook>,
    /// The JSON file of each.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    tables: BTreeMap<String, String>,
    #[serde(skip)]
    text_of_tables: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) jobs: Vec<ListedJob>,
}

impl Journal {
    /// Does or lists a stage, unless it is current.
    pub(super) fn visit(
        &mut self,
        stage: &dyn Stage,
        project: &mut Project,
        outlook: &mut Outlook,
        mode: Mode,
    ) -> Result<()> {
        if !stage.is_needed(project, outlook)? {
            return Ok(());
        }
        let awaits_an_input = stage.inputs().iter().any(|input| outlook.is_due(input));
        let state = if !awaits_an_input && stage.is_current(project, outlook)? {
            State::UpToDate
        } else if mode == Mode::List {
            stage.foresee(project, outlook)?;
            outlook.due.push(stage.output());
            State::Due
        } else {
            note!("\n== {}", stage.name());
            stage.run(project)?;
            State::Done
        };
        self.stages.push(Visited { stage: stage.name(), state });

        if mode == Mode::Do
            && let Product::Table(name) = stage.output()
            && let Some(file) = stage.text_file(project)
        {
            self.tables.insert(name, file.with_extension("json").to_string_lossy().into_owned());
            let place = file.display();
            self.text_of_tables +=
                &format!("\n{}It is in {place}, and beside it as .md, .tex, .csv and .json.\n", read_text(&file)?);
        }
        Ok(())
    }

    /// Takes in the stages that a cluster is to do.
    pub(super) fn append(&mut self, listed: Self, are_queued: bool) {
        for Visited { stage, state } in listed.stages {
            let state = if are_queued && state == State::Due { State::Queued } else { state };
            self.stages.push(Visited { stage, state });
        }
    }

    pub fn has_queued_jobs(&self) -> bool {
        self.stages.iter().any(|stage| stage.state == State::Queued)
    }
}

impl Display for Journal {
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
