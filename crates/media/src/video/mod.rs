//! Decodes exact frames of a video, with as little decoding as the file allows.
//!
//! It never seeks, and never trusts a header's frame count. The packets are first read without decoding. If each packet
//! is known to be one frame, their timestamps are the timeline, and only the packets that the wanted frames depend on
//! are decoded (*sparse* decoding). Any other file, or one on which sparse decoding fails, is decoded in *full*.

mod colour;
mod container;
mod convert;
mod decode;
mod decode_audio;
mod encode;
mod encode_audio;
mod framing;
mod native;
mod plan;
mod tracks;

use std::collections::BTreeSet;
use std::path::Path;

use ffmpeg_next as ffmpeg;
use hvo_core::procedure::MAX_SECONDS;

use self::container::Container;
pub use self::container::metadata;
use self::convert::Converter;
pub use self::convert::Frame;
use self::decode::Decoder;
pub use self::decode_audio::decode_audio;
pub use self::encode::Mp4Writer;
use self::plan::Action;
pub use self::tracks::tracks;
use super::images::MAX_PIXELS;
use super::timeline::Timeline;
use super::{MediaError, unreadable};

/// As in the ffmpeg program, timestamps that go back, or jump ahead by more than these seconds, are a discontinuity.
const CLOCK_JUMP: f64 = 10.0;

pub struct Video<'a> {
    container: &'a Container,
    timeline: Timeline,
    /// The packet of each displayed frame, if decoding is sparse.
    packet_of_frame: Option<Vec<usize>>,
}

pub fn decoders() -> Option<crate::Decoders> {
    use ffmpeg::codec::Id;
    native::initialize();
    let [_, major, minor, _] = ffmpeg::codec::version().to_be_bytes();
    let missing =
        [Id::H264, Id::HEVC, Id::VP9, Id::AV1, Id::GIF].into_iter().filter(|&id| ffmpeg::decoder::find(id).is_none());
    let missing = missing.map(|id| id.name().into()).collect();
    Some(crate::Decoders { version: format!("libavcodec {major}.{minor}"), missing })
}

/// Calls `work` with the video. If sparse decoding fails, it calls `work` again with full decoding.
pub fn read<T>(path: &Path, mut work: impl FnMut(&mut Video) -> Result<T, MediaError>) -> Result<T, MediaError> {
    let container = Container::open(path)?;
    if let Some(frames) = container.packet_of_each_frame() {
        let packets = container.packets();
        let starts = frames.iter().filter_map(|&packet| packets[packet].pts);
        let last = frames[frames.len() - 1];
        let timeline = checked_timeline(starts.collect(), packets[last].duration, &container)?;
        match work(&mut Video { container: &container, timeline, packet_of_frame: Some(frames) }) {
            Err(MediaError::Unreadable(_)) => {}
            result => return result,
        }
    }
    work(&mut Video { container: &container, timeline: decoded_timeline(&container)?, packet_of_frame: None })
}

fn checked_timeline(starts: Vec<i64>, last_duration: i64, container: &Container) -> Result<Timeline, MediaError> {
    let before = starts.first().map_or(0, |&first| container.ticks_before(first));
    let timeline = Timeline::new(starts, last_duration, container.time_base());
    match timeline.and_then(|timeline| timeline.within_file(before, container.ticks_after_video())) {
        None => unreadable("the video has no frames that can be shown"),
        Some(timeline) if timeline.duration() > MAX_SECONDS => {
            unreadable(format!("the video is over the limit of {MAX_SECONDS} seconds"))
        }
        Some(timeline) => Ok(timeline),
    }
}

/// Builds the timeline by decoding every frame. A frame without a usable timestamp starts when the previous one ends.
fn decoded_timeline(container: &Container) -> Result<Timeline, MediaError> {
    let mut starts = Vec::<i64>::new();
    let mut duration = 0;
    // This offset is added to timestamps to undo the discontinuities so far.
    let mut shift = 0i64;
    Decoder::open(container)?.run(&vec![Action::Decode; container.packets().len()], |frame| {
        let following = starts.last().map(|last| last.saturating_add(duration));
        if let (Some(stamp), Some(following)) = (frame.timestamp(), following) {
            let gap = stamp.saturating_add(shift).saturating_sub(following);
            let has_jumped = gap <= -duration || gap > container.ticks_in(CLOCK_JUMP);
            if has_jumped && container.can_reset_its_clock() {
                shift = shift.saturating_sub(gap);
            }
        }
        let shifted = frame.timestamp().map(|stamp| stamp.saturating_add(shift));
        let stamped = shifted.filter(|stamp| starts.last().is_none_or(|last| stamp > last));
        starts.push(stamped.or(following).unwrap_or(0));
        duration = Some(frame.packet().duration).filter(|&own| own > 0).unwrap_or(container.nominal_duration());
        Ok(())
    })?;
    checked_timeline(starts, duration, container)
}

impl Video<'_> {
    pub fn timeline(&self) -> &Timeline {
        &self.timeline
    }

    /// Calls `each` once for every wanted frame, in order. No other frame is kept.
    pub fn decode(
        &mut self,
        wanted: &BTreeSet<usize>,
        mut each: impl FnMut(usize, &mut Frame) -> Result<(), MediaError>,
    ) -> Result<(), MediaError> {
        let packets = self.container.packets();
        let actions = match &self.packet_of_frame {
            // Frame 0 is always decoded, because it may carry the rotation of the whole video.
            Some(packet_of) => plan::sparse(packets, wanted.iter().chain([&0]).map(|&frame| packet_of[frame])),
            None => vec![Action::Decode; packets.len()],
        };
        let mut converter = Converter::new(self.container.display());
        let mut remaining = wanted.iter().peekable();
        let mut decoded = 0;
        Decoder::open(self.container)?.run(&actions, |frame| {
            let is_next = |&&index: &&usize| match self.packet_of_frame {
                Some(_) => frame.pts() == Some(self.timeline.starts()[index]),
                None => decoded == index,
            };
            converter.observe(frame);
            let found = remaining.next_if(is_next);
            decoded += 1;
            found.map_or(Ok(()), |&index| each(index, &mut converter.frame(frame)))
        })?;
        remaining
            .next()
            .map_or(Ok(()), |index| unreadable(format!("the video is damaged: frame {index} does not decode")))
    }
}

/// Converts an FFmpeg error. Running out of memory is fatal, and anything else is the file's fault.
fn ffmpeg_error(what: &str, error: ffmpeg::Error) -> MediaError {
    match error {
        ffmpeg::Error::Other { errno: ffmpeg::error::ENOMEM } => {
            MediaError::Fatal(anyhow::anyhow!("FFmpeg ran out of memory"))
        }
        _ if native::take_pixel_limit() => {
            MediaError::Unreadable(format!("its frames are over the limit of {} megapixels", MAX_PIXELS >> 20))
        }
        error => MediaError::Unreadable(format!("{what}: {error}")),
    }
}
