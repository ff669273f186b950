use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, ensure};
use clap::ValueEnum;
use hvo_core::console::note;
use hvo_core::workspace::output::OutputFile;
use hvo_media::MediaError;
use hvo_run::speech::{SubtitleFormat, Transcriber, Transcript};
use hvo_source::{extension_of, name_of};
use itertools::Itertools;
use serde::Serialize;
use serde_json::json;

use crate::cli::context::{Context, DeviceFlag, UsageError};

/// Transcribe videos or audio files, with timestamps
#[derive(clap::Args)]
#[command(after_help = "Examples:
  hvo transcribe tea.mp4 --out tea.vtt
  hvo transcribe talks/*.mp3 --out transcripts --format srt --set speech.model=openai/whisper-small")]
pub struct Args {
    #[arg(required = true, value_name = "MEDIA")]
    media: Vec<PathBuf>,
    /// The language that is spoken, such as en or de [default: the one that is heard]
    #[arg(long, value_name = "CODE")]
    language: Option<String>,
    /// A file that ends in .vtt, .srt or .json, or a folder for a file of each recording
    #[arg(long, value_name = "FILE|DIR")]
    out: Option<PathBuf>,
    /// The format of what is printed, or of the files in a folder
    #[arg(long, default_value = "vtt")]
    format: TranscriptFormat,
    #[command(flatten)]
    device: DeviceFlag,
}

#[derive(Clone, Copy, ValueEnum)]
enum TranscriptFormat {
    Vtt,
    Srt,
    Json,
}

#[derive(Serialize)]
struct Transcribed {
    path: String,
    #[serde(flatten)]
    transcript: Transcript,
}

impl TranscriptFormat {
    fn of(self, one: &Transcribed) -> String {
        match self {
            Self::Vtt => SubtitleFormat::WebVtt.of(&one.transcript.speech),
            Self::Srt => SubtitleFormat::Srt.of(&one.transcript.speech),
            Self::Json => format!("{:#}\n", json!(one)),
        }
    }
}

impl Args {
    pub fn run(self, context: Context) -> Result<()> {
        for path in &self.media {
            ensure!(!path.is_dir(), "{} is a folder; name its files, as in {0}/*.mp4", path.display());
            ensure!(path.is_file(), "there is no file {}", path.display());
        }
        let targets = self.out.as_deref().map(|out| self.targets(out)).transpose().map_err(UsageError)?;
        let language = self.language.as_deref();
        let mut transcriber = Transcriber::new(&context.workspace, &context.settings, self.device.choice, language);
        let mut all = Vec::new();
        for (at, path) in self.media.iter().enumerate() {
            let transcript = match transcriber.transcribe(path, None) {
                Ok(transcript) => transcript,
                Err(MediaError::Unreadable(reason)) => {
                    note!("{}: {reason}", path.display());
                    continue;
                }
                Err(MediaError::Fatal(error)) => return Err(error),
            };
            if transcript.speech.is_empty() {
                note!("{}: nobody speaks in it", path.display());
            }
            let one = Transcribed { path: path.to_string_lossy().into_owned(), transcript };
            targets.iter().try_for_each(|(form, files)| files[at].write(form.of(&one).as_bytes()))?;
            all.push(one);
        }
        ensure!(!all.is_empty(), "nothing could be transcribed");
        context.out.result(&json!({"recordings": all}), || match (&self.out, &all[..]) {
            (Some(out), _) => {
                format!("Wrote {} to {}.", hvo_core::console::count(all.len(), "transcript"), out.display())
            }
            (None, [one]) => self.format.of(one),
            (None, _) => all.iter().map(|one| format!("{}\n\n{}", one.path, self.format.of(one))).join(""),
        })
    }

    /// Returns an output file for each recording.
    fn targets(&self, out: &Path) -> Result<(TranscriptFormat, Vec<OutputFile>)> {
        let is_a_folder =
            out.is_dir() || out.extension().is_none() || out.as_os_str().as_encoded_bytes().ends_with(b"/");
        let (form, paths) = if is_a_folder {
            let extension = self.format.to_possible_value().map(|form| form.get_name().to_owned()).unwrap_or_default();
            let paths = self.media.iter().map(|path| out.join(format!("{}.{extension}", name_of(path))));
            (self.format, paths.collect_vec())
        } else {
            ensure!(self.media.len() == 1, "several recordings need a folder for --out");
            let form = TranscriptFormat::from_str(&extension_of(out), true);
            (
                form.map_err(|_| anyhow!("--out takes a folder, or a file that ends in .vtt, .srt or .json"))?,
                vec![out.into()],
            )
        };
        let shared = paths.iter().duplicates().next();
        ensure!(shared.is_none(), "two recordings would both be written to {}", shared.unwrap_or(&paths[0]).display());
        let files = paths.iter().map(|path| OutputFile::new(path, self.media.iter().collect()));
        Ok((form, files.collect::<Result<_>>()?))
    }
}
