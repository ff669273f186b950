//! Aligned steps, written out.

mod clips;
mod page;

use std::path::Path;

use anyhow::{Result, bail, ensure};
use hvo_core::procedure::{Cue, Procedure, Recording, Step, full_text};
use hvo_core::workspace::output::{Inputs, OutputFile};
use hvo_source::{extension_of, portable_record};

pub use self::clips::Clips;
use super::Aligned;
use crate::speech::Subtitles;

pub struct Target {
    file: OutputFile,
    form: Form,
}

#[derive(PartialEq)]
enum Form {
    Records,
    Chapters,
    Page,
}

impl Target {
    /// Refuses, before any work is done, a form that cannot hold so many procedures, and a file that they came from.
    pub fn new(file: &Path, inputs: Inputs, procedures: usize) -> Result<Self> {
        let form = match &*extension_of(file) {
            "jsonl" | "json" => Form::Records,
            "vtt" => Form::Chapters,
            "html" | "htm" => Form::Page,
            _ => bail!("--out takes a file that ends in .jsonl, .vtt or .html"),
        };
        ensure!(form != Form::Chapters || procedures == 1, "chapters are of one video; write .jsonl or .html");
        Ok(Self { file: OutputFile::new(file, inputs)?, form })
    }

    pub fn write(&self, all: &[Aligned]) -> Result<()> {
        let folder = self.file.folder();
        let procedures = all.iter().map(|one| &one.procedure);
        let text = match self.form {
            Form::Records => procedures.map(|procedure| line_of(procedure, folder)).collect::<Result<_>>()?,
            Form::Chapters => Subtitles::Chapters.of(&Vec::from_iter(procedures.flat_map(chapters_of))),
            Form::Page => page::of(all, folder),
        };
        self.file.write(text.as_bytes())
    }
}

/// The speech stays only where there is no video to have it from again.
fn line_of(procedure: &Procedure, folder: &Path) -> Result<String> {
    let mut procedure = procedure.clone().for_showing();
    if let Recording { video: Some(_), speech, .. } = &mut procedure.recording {
        speech.clear();
    }
    Ok(format!("{}\n", portable_record(&procedure, folder)?))
}

fn chapters_of(procedure: &Procedure) -> impl Iterator<Item = Cue> {
    let chapter =
        |step: &Step| Some(Cue { start: step.start?, end: step.end?, text: full_text(&step.headline, &step.text) });
    procedure.steps.iter().filter_map(chapter)
}
