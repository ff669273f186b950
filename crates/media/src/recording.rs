//! What an alignment asks of a whole recording: its tracks, its sound, its shot cuts, and a file for each step.

use std::collections::{BTreeSet, HashMap};
use std::fs::File;
use std::io::{BufReader, BufWriter, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use anyhow::Context;
use hvo_core::console::Progress;
use hvo_core::procedure::Cue;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;

use super::appearance::Thumbnail;
use super::clips::Cut;
use super::pool::{self, Work};
use super::worker::Task;
use super::{Fault, Rule, Span, any_path, video, workers};

/// A file gets the time limit of one clip for each of so many bytes.
const BYTES_OF_A_CLIP: u64 = 8 << 20;
/// A step's file likewise.
const SECONDS_OF_A_CLIP: f64 = 10.0;
/// A shot cut changes the picture by at least so many levels of 255, and so many times as much as any frame beside it.
const CUT_CHANGE: f32 = 12.0;
const CUT_CONTRAST: f32 = 3.0;
/// The short side at which frames are compared.
const COMPARED_SIZE: u32 = 64;

#[derive(Serialize, Deserialize)]
pub struct Tracks {
    pub seconds: f64,
    pub has_picture: bool,
    pub subtitles: Vec<Subtitles>,
}

#[derive(Serialize, Deserialize)]
pub struct Subtitles {
    /// As the file states it, if it does.
    pub language: String,
    /// With their markup.
    pub cues: Vec<Cue>,
}

/// Of samples of 16 bits in the machine's byte order, with the channels in turn.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct SoundShape {
    pub rate: u32,
    pub channels: u16,
}

impl SoundShape {
    pub const FOR_CLIPS: Self = Self { rate: 48_000, channels: 2 };

    pub fn bytes_of(self, samples: u64) -> u64 {
        samples * 2 * u64::from(self.channels)
    }
}

/// A video or a sound file.
#[derive(Clone, Serialize, Deserialize)]
pub struct Recorded {
    #[serde(with = "any_path")]
    pub path: PathBuf,
    /// Seconds for each clip's worth of work.
    pub timeout: u32,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Question(Recorded, Asked);

#[derive(Clone, Serialize, Deserialize)]
enum Asked {
    Tracks,
    Sound(SoundShape, Place),
    ShotCuts(Vec<Span>),
    Clip { span: Span, sound: Option<Place>, file: Place },
}

#[derive(Clone, Serialize, Deserialize)]
struct Place(#[serde(with = "any_path")] PathBuf);

impl Recorded {
    pub fn tracks(&self) -> Result<Tracks, Fault> {
        self.ask(Asked::Tracks)
    }

    /// A temporary file, so that no recording is ever whole in memory. `None` if it has no sound.
    pub fn sound(&self, shape: SoundShape) -> Result<Option<NamedTempFile>, Fault> {
        let file = NamedTempFile::new().context("cannot create a temporary file")?;
        let has_sound: bool = self.ask(Asked::Sound(shape, Place(file.path().into())))?;
        Ok(has_sound.then_some(file))
    }

    /// The seconds at which new shots start, within these spans.
    pub fn shot_cuts(&self, spans: Vec<Span>) -> Result<Vec<f64>, Fault> {
        self.ask(Asked::ShotCuts(spans))
    }

    /// Writes each span to its file as an MP4, at the video's own size and with its sound.
    pub fn write_clips(&self, clips: Vec<(Span, PathBuf)>) -> Result<(), Fault> {
        let whole_sound = self.sound(SoundShape::FOR_CLIPS)?;
        let sound = whole_sound.as_ref().map(|file| Place(file.path().into()));
        let clip = |(span, file)| Asked::Clip { span, sound: sound.clone(), file: Place(file) };
        self.ask_all("cutting", clips.into_iter().map(clip)).map(drop)
    }

    fn ask<T: serde::de::DeserializeOwned>(&self, asked: Asked) -> Result<T, Fault> {
        let answer = self.ask_all("reading", [asked].into_iter())?.pop().unwrap_or_default();
        Ok(serde_json::from_value(answer).context("a media worker's reply cannot be read")?)
    }

    fn ask_all(&self, doing: &str, asked: impl Iterator<Item = Asked>) -> Result<Vec<serde_json::Value>, Fault> {
        let questions = asked.map(|asked| Question(self.clone(), asked)).collect_vec();
        let label = format!("{doing} {}", self.path.file_name().unwrap_or_default().display());
        let progress = Progress::new(&label, questions.iter().map(Work::size).sum());
        let finished = pool::run(questions, workers(None), self.timeout, &progress)?;
        finished.into_iter().map(|(_, answer)| answer.map_err(Fault::Unreadable)).collect()
    }
}

impl Work for Question {
    type Reply = serde_json::Value;

    fn task(&self) -> Task {
        Task::Recording(self.clone())
    }

    fn size(&self) -> usize {
        let for_reading = self.0.path.metadata().map_or(0, |file| file.len() / BYTES_OF_A_CLIP) as usize;
        let for_decoding = match &self.1 {
            Asked::Tracks | Asked::Sound(..) => 0,
            Asked::ShotCuts(spans) => spans.len(),
            Asked::Clip { span, .. } => {
                let (start, end) = span.seconds();
                ((end.unwrap_or(start) - start) / SECONDS_OF_A_CLIP) as usize
            }
        };
        1 + for_reading + for_decoding
    }

    fn perform(&self) -> Result<serde_json::Value, Fault> {
        let path = &self.0.path;
        Ok(match &self.1 {
            Asked::Tracks => serde_json::json!(video::tracks(path)?),
            Asked::Sound(shape, Place(file)) => write_sound(path, *shape, file)?.into(),
            Asked::ShotCuts(spans) => shot_cuts(path, spans)?.into(),
            Asked::Clip { span, sound, file } => write_clip(path, *span, sound.as_ref(), &file.0)?.into(),
        })
    }
}

fn write_sound(path: &Path, shape: SoundShape, file: &Path) -> Result<bool, Fault> {
    let cannot = || format!("cannot write {}", file.display());
    let mut out = BufWriter::new(File::create(file).with_context(cannot)?);
    let has_sound = video::decode_sound(path, shape, &mut out)?;
    out.flush().with_context(cannot)?;
    Ok(has_sound)
}

fn shot_cuts(path: &Path, spans: &[Span]) -> Result<Vec<f64>, Fault> {
    video::read(path, |video| {
        let timeline = video.timeline().clone();
        let shown = spans.iter().flat_map(|&span| timeline.choose(span, 1, Rule::Middles)).map(|choice| choice.shown);
        let shown = shown.collect_vec();
        let wanted: BTreeSet<usize> = shown.iter().cloned().flatten().collect();
        // For each frame, how far it is from the one before.
        let mut changes = HashMap::new();
        let mut earlier: Option<Thumbnail> = None;
        video.decode(&wanted, |index, frame| {
            let thumbnail = Thumbnail::of(&frame.render(Some(COMPARED_SIZE))?);
            changes.extend(earlier.as_ref().map(|earlier| (index, thumbnail.distance_to(earlier))));
            earlier = Some(thumbnail);
            Ok(())
        })?;
        let cuts = shown.into_iter().flat_map(|frames| {
            let changes = frames.clone().skip(1).map(|frame| changes[&frame]).collect_vec();
            cuts_among(&changes).map(|at| timeline.seconds_at(frames.start() + 1 + at)).collect_vec()
        });
        Ok(cuts.collect())
    })
}

/// A camera that moves changes many frames in a row, and a cut only one.
fn cuts_among(changes: &[f32]) -> impl Iterator<Item = usize> {
    (0..changes.len()).filter(|&at| {
        let beside = [at.wrapping_sub(1), at + 1].into_iter().filter_map(|other| changes.get(other));
        changes[at] >= beside.fold(CUT_CHANGE, |least, other| least.max(CUT_CONTRAST * other))
    })
}

fn write_clip(path: &Path, span: Span, sound: Option<&Place>, file: &Path) -> Result<(), Fault> {
    let from = |Place(whole): &Place, seconds: f64| -> anyhow::Result<Box<dyn Read>> {
        let shape = SoundShape::FOR_CLIPS;
        let mut samples = BufReader::new(File::open(whole)?);
        samples.seek(SeekFrom::Start(shape.bytes_of((seconds * f64::from(shape.rate)) as u64)))?;
        Ok(Box::new(samples))
    };
    let mp4 = video::read(path, |video| {
        let timeline = video.timeline().clone();
        let choice = timeline.choose(span, 1, Rule::Middles).map_err(Fault::Unreadable)?;
        let mut cut = Cut::new(&choice, None, sound.map(|whole| from(whole, choice.start_seconds)).transpose()?);
        video.decode(&choice.shown.clone().collect(), |index, frame| cut.offer(index, frame, &timeline))?;
        Ok(cut.finished)
    })?;
    Ok(std::fs::write(file, mp4).with_context(|| format!("cannot write {}", file.display()))?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cut_is_one_large_change_and_a_pan_is_none() {
        let cuts = |changes: &[f32]| cuts_among(changes).collect_vec();
        assert_eq!(cuts(&[1.0, 2.0, 40.0, 3.0, 0.0, 9.0, 0.0]), [2]);
        assert_eq!(cuts(&[20.0, 30.0, 40.0, 30.0]), [0; 0]);
    }
}
