//! The media work that alignment needs: a recording's streams, its audio, its shot cuts, and a clip for each step.

use std::fs::File;
use std::io::{BufReader, BufWriter, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use anyhow::Context;
use hvo_core::console::Progress;
use hvo_core::procedure::Cue;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;

use super::clips::ClipWriter;
use super::pool::{self, Work};
use super::shots::shot_cuts;
use super::worker::Task;
use super::{MediaError, SamplingRule, ShortSide, Span, any_path, video, workers};

/// A task gets one more timeout for each of this many bytes of input.
const BYTES_PER_TIMEOUT: u64 = 8 << 20;
/// Writing a clip gets one more timeout for each of this many seconds.
const SECONDS_PER_TIMEOUT: f64 = 10.0;

#[derive(Serialize, Deserialize)]
pub struct Tracks {
    pub seconds: f64,
    pub has_video: bool,
    pub audio: Vec<AudioTrack>,
    pub subtitles: Vec<Subtitles>,
}

#[derive(Serialize, Deserialize)]
pub struct AudioTrack {
    /// This is its index among all of the file's streams.
    pub stream: usize,
    /// This is empty if the file states no language.
    pub language: String,
    /// Whether a player would start with it.
    pub is_default: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Subtitles {
    /// This is empty if the file states no language.
    pub language: String,
    /// The cues still have their markup.
    pub cues: Vec<Cue>,
}

/// The format of interleaved, native-endian, 16-bit PCM.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct AudioFormat {
    pub rate: u32,
    pub channels: u16,
}

impl AudioFormat {
    pub const FOR_CLIPS: Self = Self { rate: 48_000, channels: 2 };

    pub fn bytes_of(self, samples: u64) -> u64 {
        samples * 2 * u64::from(self.channels)
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct RecordingFile {
    #[serde(with = "any_path")]
    pub path: PathBuf,
    /// The timeout in seconds for each unit of [`Work::size`].
    pub timeout: u32,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct RecordingTask(RecordingFile, Operation);

#[derive(Clone, Serialize, Deserialize)]
enum Operation {
    Tracks,
    Audio { stream: usize, format: AudioFormat, file: RawPath },
    ShotCuts(Vec<Span>),
    Clip { span: Span, audio: Option<RawPath>, file: RawPath },
}

#[derive(Clone, Serialize, Deserialize)]
struct RawPath(#[serde(with = "any_path")] PathBuf);

impl RecordingFile {
    pub fn tracks(&self) -> Result<Tracks, MediaError> {
        self.ask(Operation::Tracks)
    }

    /// Decodes a track to a temporary file, so that it is never all in memory.
    pub fn audio(&self, track: &AudioTrack, format: AudioFormat) -> Result<NamedTempFile, MediaError> {
        let file = NamedTempFile::new().context("cannot create a temporary file")?;
        self.ask::<()>(Operation::Audio { stream: track.stream, format, file: RawPath(file.path().into()) })?;
        Ok(file)
    }

    /// The seconds at which new shots start, within these spans.
    pub fn shot_cuts(&self, spans: Vec<Span>) -> Result<Vec<f64>, MediaError> {
        self.ask(Operation::ShotCuts(spans))
    }

    /// Writes each span to its file as an MP4, at the video's own size and with its audio.
    pub fn write_clips(&self, clips: Vec<(Span, PathBuf)>) -> Result<(), MediaError> {
        let track = self.tracks()?.audio.into_iter().find(|track| track.is_default);
        let whole_audio = track.map(|track| self.audio(&track, AudioFormat::FOR_CLIPS)).transpose()?;
        let audio = whole_audio.as_ref().map(|file| RawPath(file.path().into()));
        let clip = |(span, file)| Operation::Clip { span, audio: audio.clone(), file: RawPath(file) };
        self.ask_all("cutting", clips.into_iter().map(clip)).map(drop)
    }

    fn ask<T: serde::de::DeserializeOwned>(&self, operation: Operation) -> Result<T, MediaError> {
        let answer = self.ask_all("reading", [operation].into_iter())?.pop().unwrap_or_default();
        Ok(serde_json::from_value(answer).context("a media worker's reply cannot be read")?)
    }

    fn ask_all(&self, doing: &str, all: impl Iterator<Item = Operation>) -> Result<Vec<serde_json::Value>, MediaError> {
        let tasks = all.map(|operation| RecordingTask(self.clone(), operation)).collect_vec();
        let label = format!("{doing} {}", self.path.file_name().unwrap_or_default().display());
        let progress = Progress::new(&label, tasks.iter().map(Work::size).sum());
        let finished = pool::run(tasks, workers(None), self.timeout, &progress)?;
        finished.into_iter().map(|(_, answer)| answer.map_err(MediaError::Unreadable)).collect()
    }
}

impl Work for RecordingTask {
    type Reply = serde_json::Value;

    fn task(&self) -> Task {
        Task::Recording(self.clone())
    }

    fn size(&self) -> usize {
        let for_reading = self.0.path.metadata().map_or(0, |file| file.len() / BYTES_PER_TIMEOUT) as usize;
        let for_decoding = match &self.1 {
            Operation::Tracks | Operation::Audio { .. } => 0,
            Operation::ShotCuts(spans) => spans.len(),
            Operation::Clip { span, .. } => {
                let (start, end) = span.seconds();
                ((end.unwrap_or(start) - start) / SECONDS_PER_TIMEOUT) as usize
            }
        };
        1 + for_reading + for_decoding
    }

    fn perform(&self) -> Result<serde_json::Value, MediaError> {
        let path = &self.0.path;
        Ok(match &self.1 {
            Operation::Tracks => serde_json::json!(video::tracks(path)?),
            Operation::Audio { stream, format, file } => write_audio(path, *stream, *format, &file.0)?.into(),
            Operation::ShotCuts(spans) => video::read(path, |video| shot_cuts(video, spans))?.into(),
            Operation::Clip { span, audio, file } => write_clip(path, *span, audio.as_ref(), &file.0)?.into(),
        })
    }
}

fn write_audio(path: &Path, stream: usize, format: AudioFormat, file: &Path) -> Result<(), MediaError> {
    let cannot = || format!("cannot write {}", file.display());
    let mut out = BufWriter::new(File::create(file).with_context(cannot)?);
    video::decode_audio(path, stream, format, &mut out)?;
    Ok(out.flush().with_context(cannot)?)
}

fn write_clip(path: &Path, span: Span, audio: Option<&RawPath>, file: &Path) -> Result<(), MediaError> {
    let from = |RawPath(whole): &RawPath, seconds: f64| -> anyhow::Result<Box<dyn Read>> {
        let audio_format = AudioFormat::FOR_CLIPS;
        let mut samples = BufReader::new(File::open(whole)?);
        samples.seek(SeekFrom::Start(audio_format.bytes_of((seconds * f64::from(audio_format.rate)) as u64)))?;
        Ok(Box::new(samples))
    };
    let mp4 = video::read(path, |video| {
        let timeline = video.timeline().clone();
        let choice = timeline.choose(span, 1, SamplingRule::Middles).map_err(MediaError::Unreadable)?;
        let mut cut = ClipWriter::new(
            &choice,
            ShortSide::Native,
            audio.map(|whole| from(whole, choice.start_seconds)).transpose()?,
        );
        video.decode(&choice.shown.clone().collect(), |index, frame| cut.offer(index, frame, &timeline))?;
        Ok(cut.finished)
    })?;
    Ok(std::fs::write(file, mp4).with_context(|| format!("cannot write {}", file.display()))?)
}
