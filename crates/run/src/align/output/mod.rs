//! Writes aligned steps as records, chapters, a web page or clips.

mod clips;
mod page;

use std::path::Path;

use anyhow::{Result, bail, ensure};
use hvo_core::procedure::{Cue, Procedure, Recording, Step, full_text};
use hvo_core::workspace::output::{InputFiles, OutputFile};
use hvo_source::{extension_of, portable_record};

pub use self::clips::Clips;
use super::Aligned;
use crate::speech::SubtitleFormat;

pub struct AlignmentFile {
    file: OutputFile,
    form: AlignmentFormat,
}

#[derive(PartialEq)]
enum AlignmentFormat {
    Records,
    Chapters,
    Page,
}

impl AlignmentFile {
    /// Fails before any work is done if the format cannot hold that many procedures, or if the file is an input.
    pub fn new(file: &Path, inputs: InputFiles, procedures: usize) -> Result<Self> {
        let form = match &*extension_of(file) {
            "jsonl" | "json" => AlignmentFormat::Records,
            "vtt" => AlignmentFormat::Chapters,
            "html" | "htm" => AlignmentFormat::Page,
            _ => bail!("--out takes a file that ends in .jsonl, .vtt or .html"),
        };
        ensure!(
            form != AlignmentFormat::Chapters || procedures == 1,
            "chapters are of one video; write .jsonl or .html"
        );
        Ok(Self { file: OutputFile::new(file, inputs)?, form })
    }

    pub fn write(&self, all: &[Aligned]) -> Result<()> {
        let folder = self.file.folder();
        let procedures = all.iter().map(|one| &one.procedure);
        let text = match self.form {
            AlignmentFormat::Records => {
                procedures.map(|procedure| line_of(procedure, folder)).collect::<Result<_>>()?
            }
            AlignmentFormat::Chapters => SubtitleFormat::Chapters.of(&Vec::from_iter(procedures.flat_map(chapters_of))),
            AlignmentFormat::Page => page::of(all, folder)?,
        };
        self.file.write(text.as_bytes())
    }
}

/// The speech is written only if there is no video to transcribe again.
fn line_of(procedure: &Procedure, folder: &Path) -> Result<String> {
    let mut procedure = procedure.clone().redacted();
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
