//! A user's own steps, as `order`, `check` and `graph` take and show them.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use hvo_core::console::note;
use hvo_core::ordering::Abstention;
use hvo_core::procedure::{Procedure, Step, shortened};
use hvo_source::{NoList, ReadOptions};
use itertools::Itertools;

use crate::cli::import::ReadFlags;

/// Characters of a step's text that are shown.
const SHOWN_CHARS: usize = 100;

#[derive(clap::Args)]
pub struct StepInputs {
    /// A run's name or path, unless a method that needs no training is to judge. Then the steps: a text file with a step to a line,
    /// - for standard input, a folder of clips or images, such files one by one, or records
    #[arg(required = true, value_name = "INPUT")]
    pub paths: Vec<PathBuf>,
    /// The title of the procedure, instead of the input's own
    #[arg(long, value_name = "TEXT")]
    title: Option<String>,
    #[command(flatten)]
    reading: ReadFlags,
}

impl StepInputs {
    /// Reads steps whose given order does not matter, so the files of a folder need no numbers.
    pub fn read(&self) -> Result<Vec<Procedure>> {
        self.read_with(self.shuffled())
    }

    pub fn read_in_order(&self) -> Result<Vec<Procedure>> {
        self.read_with(self.reading.options())
    }

    /// Reads each procedure with the file that holds it, if one does. A document without a list is passed over.
    pub fn read_by_file(&self) -> Result<Vec<(Option<&Path>, Procedure)>> {
        if let Some(procedure) = hvo_source::steps_of_files(&self.paths)? {
            return Ok(vec![(None, self.titled(procedure)?)]);
        }
        let mut found = Vec::new();
        for path in &self.paths {
            match hvo_source::read_whole(path, &self.shuffled()) {
                Err(cause) if cause.is::<NoList>() => note!("{}: passed over, since it has no list", path.display()),
                read => {
                    for procedure in read? {
                        found.push((Some(path.as_path()), self.titled(procedure)?));
                    }
                }
            }
        }
        Ok(found)
    }

    pub fn read_record(&self, json: &str) -> Result<Procedure> {
        self.titled(hvo_source::read_record(json, &self.shuffled())?)
    }

    fn shuffled(&self) -> ReadOptions {
        ReadOptions { is_shuffled: true, ..self.reading.options() }
    }

    fn read_with(&self, options: ReadOptions) -> Result<Vec<Procedure>> {
        if let Some(procedure) = hvo_source::steps_of_files(&self.paths)? {
            return Ok(vec![self.titled(procedure)?]);
        }
        let each = self.paths.iter().map(|input| hvo_source::read_whole(input, &options));
        each.flatten_ok().map(|procedure| self.titled(procedure?)).collect()
    }

    fn titled(&self, procedure: Procedure) -> Result<Procedure> {
        let Some(title) = self.title.clone() else { return Ok(procedure) };
        let procedure = Procedure { title, ..procedure };
        procedure.validate_names().map(|()| procedure)
    }
}

/// Returns the start of a step's text, or else the name of its media file.
pub fn label(step: &Step) -> String {
    let name = step.media().next().and_then(|url| url.path_segments()?.next_back()).unwrap_or_default();
    let name = percent_encoding::percent_decode_str(name).decode_utf8_lossy();
    shortened(
        [&*step.headline, &step.text, &name].into_iter().find(|text| !text.is_empty()).unwrap_or_default(),
        SHOWN_CHARS,
    )
}

/// Says that a procedure's order cannot be told, and why.
pub fn cannot_tell(procedure: &Procedure, reason: Abstention) -> String {
    format!("{}: cannot tell the order, since {reason}", procedure.name())
}

/// Fails if there is a reason for every procedure, so that a script does not take that for an answer.
pub fn ensure_some_answer(procedures: &[Procedure], reasons: impl Iterator<Item = Option<Abstention>>) -> Result<()> {
    let Some(reasons) = reasons.collect::<Option<Vec<_>>>().filter(|reasons| !reasons.is_empty()) else {
        return Ok(());
    };
    bail!(
        "{}. Give the steps text, or name a run that was trained on such steps",
        cannot_tell(&procedures[0], reasons[0])
    )
}
