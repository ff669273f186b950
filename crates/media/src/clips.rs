//! Samples all the clips of one video in a single decoding pass.

use std::collections::{BTreeSet, HashMap};
use std::io::Read;
use std::path::Path;

use anyhow::Context;

use super::appearance::{Appearance, Thumbnail};
use super::cache::Resized;
use super::timeline::{FrameChoice, Timeline};
use super::video::{self, Frame, Mp4Writer, Video};
use super::{Images, MediaError, MediaSettings, ShortSide, Span, images};

/// Returns each span's frames, or the reason that the span does not fit the video.
pub fn sample(
    path: &Path,
    spans: &[Span],
    settings: &MediaSettings,
) -> Result<Vec<Result<Resized, String>>, MediaError> {
    video::read(path, |video| sample_spans(video, spans, settings))
}

fn sample_spans(
    video: &mut Video,
    spans: &[Span],
    settings: &MediaSettings,
) -> Result<Vec<Result<Resized, String>>, MediaError> {
    let timeline = video.timeline().clone();
    let choices: Vec<_> = spans.iter().map(|&span| timeline.choose(span, settings.frames, settings.rule)).collect();
    let sized = |choice: &FrameChoice| {
        let frames = choice.frames.iter().map(|&frame| (frame, settings.frame_size));
        frames.chain([(choice.middle, settings.picture_size)]).collect::<Vec<_>>()
    };
    // Each entry is a frame index and a short side. Short or overlapping clips share entries.
    let stills: BTreeSet<(usize, u32)> = choices.iter().flatten().flat_map(sized).collect();
    let mut cuts: Vec<ClipWriter> = choices
        .iter()
        .flatten()
        .filter(|_| settings.mp4)
        .map(|choice| ClipWriter::new(choice, ShortSide::AtMost(settings.picture_size), None))
        .collect();
    let wanted =
        stills.iter().map(|&(frame, _)| frame).chain(cuts.iter().flat_map(|cut| cut.choice.shown.clone())).collect();

    let mut made = HashMap::new();
    video.decode(&wanted, |index, frame| {
        for &(_, size) in stills.range((index, 0)..(index + 1, 0)) {
            let image = frame.render(ShortSide::AtMost(size))?;
            made.insert((index, size), (images::to_jpeg(&image, settings.quality)?, Thumbnail::of(&image)));
        }
        cuts.iter_mut().try_for_each(|cut| cut.offer(index, frame, &timeline))
    })?;

    let mut mp4s = cuts.into_iter().map(|cut| cut.finished).collect::<Vec<_>>().into_iter();
    let mut assemble = |choice: FrameChoice| {
        let (frames, thumbnails): (_, Vec<_>) = choice
            .frames
            .iter()
            .map(|&frame| &made[&(frame, settings.frame_size)])
            .map(|(jpeg, thumbnail)| (jpeg.clone(), thumbnail))
            .unzip();
        let image = made[&(choice.middle, settings.picture_size)].0.clone();
        Resized {
            seconds: choice.seconds,
            appearance: Appearance::of(&thumbnails),
            images: Images { image, frames, mp4: mp4s.next().unwrap_or_default() },
        }
    };
    Ok(choices.into_iter().map(|choice| choice.map(&mut assemble)).collect())
}

/// Encodes one span as an MP4. Its encoder is open only while the decoder is within the span.
pub struct ClipWriter<'a> {
    choice: &'a FrameChoice,
    short_side: ShortSide,
    /// The audio samples from the span's start. They move into the writer when it opens.
    audio: Option<Box<dyn Read>>,
    writer: Option<Mp4Writer>,
    pub finished: Vec<u8>,
}

impl<'a> ClipWriter<'a> {
    pub fn new(choice: &'a FrameChoice, short_side: ShortSide, audio: Option<Box<dyn Read>>) -> Self {
        Self { choice, short_side, audio, writer: None, finished: Vec::new() }
    }

    pub fn offer(&mut self, index: usize, frame: &mut Frame, timeline: &Timeline) -> Result<(), MediaError> {
        let FrameChoice { shown, start_seconds, seconds, .. } = self.choice;
        if !shown.contains(&index) {
            return Ok(());
        }
        let image = frame.render(self.short_side)?;
        let mut add = || {
            let mut writer = self.writer.take().map_or_else(|| Mp4Writer::new(&image, self.audio.take()), Ok)?;
            if index == *shown.end() {
                writer.push(&image, *seconds)?;
                self.finished = writer.finish()?;
            } else {
                writer.push(&image, timeline.seconds_at(index + 1) - start_seconds)?;
                self.writer = Some(writer);
            }
            anyhow::Ok(())
        };
        Ok(add().context("cannot write a clip as MP4")?)
    }
}
