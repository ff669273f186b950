use std::path::PathBuf;

use anyhow::{Result, anyhow, bail, ensure};
use hvo_core::console::{clock, count, note, table};
use hvo_core::procedure::{Procedure, Step, full_text};
use hvo_core::settings::DeviceChoice;
use hvo_core::workspace::output::InputFiles;
use hvo_data::import::AlignFn;
use hvo_media::MediaError;
use hvo_model::methods::Server;
use hvo_run::align::{Aligned, Aligner, AlignmentFile, AlignmentScores, Clips};
use hvo_run::chat::{self, Chat};
use hvo_run::speech::Transcriber;
use hvo_source::{NarrationOptions, ReadOptions};
use itertools::{Either, Itertools};
use serde_json::{Value, json};

use super::own_steps::label;
use crate::cli::context::{Context, DeviceFlag, UsageError};
use crate::cli::import::ReadFlags;

/// Place written steps in a narrated video, or propose its steps
#[derive(clap::Args)]
#[command(after_help = "Examples:
  hvo align tea.mp4 --steps tea.txt --out tea.html
  hvo align tea.mp4 --steps recipe.html --clips clips
  hvo align tea.mp4 --model http://localhost:8080 --out tea.jsonl
  hvo align narrated.jsonl")]
pub struct Args {
    /// A video or an audio file, or records that each have a `video` or `speech`
    #[arg(required = true, value_name = "INPUT")]
    inputs: Vec<PathBuf>,
    /// The video's steps, in any file that `hvo import` reads. Without any, steps are proposed
    #[arg(long, value_name = "FILE")]
    steps: Option<PathBuf>,
    /// What is said in the video [default: its subtitles, beside it or within it, or else its speech]
    #[arg(long, value_name = "FILE")]
    subtitles: Option<PathBuf>,
    /// Propose steps even where there are some. If those have times, the proposals are scored against them
    #[arg(long)]
    propose: bool,
    /// A chat server that rewrites the proposed steps: its URL, with an optional #MODEL. If a reply is not one short
    /// line, the narration is kept
    #[arg(long, value_name = "URL")]
    model: Option<String>,
    /// Write records (.jsonl), chapters (.vtt), or a player page (.html) that links to the video by a relative path
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Write an MP4 for each step, with the video's size and audio
    #[arg(long, value_name = "DIR")]
    clips: Option<PathBuf>,
    #[command(flatten)]
    device: DeviceFlag,
    #[command(flatten)]
    reading: ReadFlags,
}

fn aligner(context: &Context, device: DeviceChoice, language: Option<&str>, model: Option<&str>) -> Result<Aligner> {
    let server = |url: &str| -> Result<Box<dyn Server>> {
        ensure!(chat::is_server_url(url), UsageError(anyhow!("--model takes the URL of a chat server here")));
        Ok(Box::new(Chat::open(&chat::allow(url)?)?))
    };
    Ok(Aligner {
        transcriber: Transcriber::new(&context.workspace, &context.settings, device, language),
        server: model.map(server).transpose()?,
        always_proposes: false,
    })
}

/// Builds the aligner that `import --align` uses.
pub fn align_fn(
    context: &Context,
    device: DeviceChoice,
    language: Option<&str>,
    model: Option<&str>,
) -> Result<AlignFn> {
    Ok(aligner(context, device, language, model)?.for_import(context.settings.align.min_confidence))
}

impl Args {
    pub fn run(self, context: Context) -> Result<()> {
        let options = self.reading.options();
        let procedures = self.read(&options)?;
        let videos = procedures.iter().filter_map(|one| one.whole_video()?.to_file_path().ok());
        let files = self.inputs.iter().chain(&self.steps).chain(&self.subtitles).cloned().chain(videos).collect_vec();
        let target =
            self.out.as_deref().map(|file| AlignmentFile::new(file, InputFiles::from_iter(&files), procedures.len()));
        let target = target.transpose().map_err(UsageError)?;
        let clips = self.clips.as_deref().map(Clips::new).transpose()?;

        let aligner = aligner(&context, self.device.choice, options.language.as_deref(), self.model.as_deref())?;
        let all = align_each(Aligner { always_proposes: self.propose, ..aligner }, procedures)?;
        let scores = AlignmentScores::of(&all);
        let mut result = json!({"procedures": all.iter().map(as_json).collect_vec()});
        scores.iter().for_each(|scores| result["scores"] = json!(scores));
        let text = all.iter().map(describe).chain(scores.map(|scores| scores.to_string())).join("\n");

        // A weak alignment is shown and scored, but never written.
        let (mut weak, all): (Vec<String>, Vec<Aligned>) =
            all.into_iter().partition_map(|one| match one.weakness(context.settings.align.min_confidence) {
                Some(weakness) => Either::Left(format!("{}: {weakness}", one.procedure.name())),
                None => Either::Right(one),
            });
        let failure = weak.pop_if(|_| all.is_empty());
        weak.iter().for_each(|weakness| note!("{weakness}"));
        if let Some(weakness) = failure {
            context.out.result(&result, || text)?;
            bail!(weakness);
        }
        target.into_iter().try_for_each(|target| target.write(&all))?;
        if let Some((clips, folder)) = clips.zip(self.clips) {
            note!(
                "Wrote {} to {}.",
                count(clips.write(&all, &InputFiles::from_iter(&files))?, "clip"),
                folder.display()
            );
        }
        context.out.result(&result, || text)
    }

    fn read(&self, options: &ReadOptions) -> Result<Vec<Procedure>> {
        // If the steps have their own file, `--format` applies to that file.
        let format = options.format.filter(|_| self.steps.is_none());
        let takes_subtitles = self.subtitles.is_none();
        let narrated = Some(NarrationOptions { takes_subtitles, ..NarrationOptions::FOR_ALIGN });
        let of_inputs = ReadOptions { narrated, format, ..options.clone() };
        let read = |input: &PathBuf| {
            ensure!(!input.is_dir(), "{} is a folder: name its videos, or use `hvo import --align`", input.display());
            hvo_source::read_whole(input, &of_inputs)
        };
        let mut procedures: Vec<Procedure> = self.inputs.iter().map(read).flatten_ok().collect::<Result<_>>()?;
        if self.steps.is_none() && self.subtitles.is_none() {
            return Ok(procedures);
        }
        let [procedure] = &mut procedures[..] else {
            return Err(
                UsageError(anyhow!("--steps and --subtitles are for one video, and the input has several")).into()
            );
        };
        if let Some(file) = &self.steps {
            let video = procedure.whole_video().and_then(|url| url.to_file_path().ok()).filter(|path| path.is_file());
            *procedure = procedure.clone().with_steps_of(hvo_source::steps_for(video.as_deref(), file, options)?);
        }
        if let Some(file) = &self.subtitles {
            procedure.recording.speech = hvo_source::speech_in(file)?;
            ensure!(!procedure.recording.speech.is_empty(), "nothing is said in {}", file.display());
        }
        Ok(procedures)
    }
}

/// A procedure that cannot be aligned is reported and skipped, unless it is the only one.
fn align_each(mut aligner: Aligner, procedures: Vec<Procedure>) -> Result<Vec<Aligned>> {
    let has_several = procedures.len() > 1;
    let progress = has_several.then(|| hvo_core::console::Progress::new("aligning", procedures.len()));
    let mut all = Vec::new();
    for procedure in procedures {
        let name = procedure.name();
        match aligner.align(procedure) {
            Ok(aligned) => all.push(aligned),
            Err(MediaError::Unreadable(reason)) if has_several => note!("{name}: {reason}"),
            Err(MediaError::Unreadable(reason)) => return Err(anyhow!("{name}: {reason}")),
            Err(MediaError::Fatal(error)) => return Err(error),
        }
        progress.iter().for_each(|progress| progress.advance(1));
    }
    ensure!(!all.is_empty(), "nothing could be aligned");
    Ok(all)
}

fn as_json(Aligned { procedure, is_proposed, .. }: &Aligned) -> Value {
    let step = |Step { headline, text, start, end, confidence, .. }: &Step| json!({"text": full_text(headline, text), "start": start, "end": end, "confidence": confidence});
    json!({"id": procedure.id, "proposed": is_proposed, "steps": procedure.steps.iter().map(step).collect_vec()})
}

fn describe(Aligned { procedure, .. }: &Aligned) -> String {
    let row = |(number, step): (usize, &Step)| match step.start.zip(step.end).zip(step.confidence) {
        Some(((start, end), sure)) => [
            format!("{number}."),
            format!("{} to {}", clock(start), clock(end)),
            format!("{:.0}%", 100.0 * sure),
            label(step),
        ],
        None => [format!("{number}."), "not found".into(), String::new(), label(step)],
    };
    format!("{}\n{}", procedure.name(), table(4, (1..).zip(&procedure.steps).map(row)))
}
