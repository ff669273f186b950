//! Reads a recording's duration, audio tracks and embedded subtitles, without decoding.

use std::path::Path;

use ffmpeg_next::codec::Id;
use ffmpeg_next::format::stream::Disposition;
use ffmpeg_next::media;
use hvo_core::procedure::{Cue, MAX_SECONDS};

use super::container::{falls_short, next_packet, open_recording, video_stream_index};
use super::native;
use crate::{AudioTrack, MediaError, Subtitles, Tracks, unreadable};

const MAX_SUBTITLE_BYTES: usize = 64 << 20;

/// Returns a packet's text, or `None` for bitmap subtitles.
fn text_in(packet: &[u8], codec: Id) -> Option<&[u8]> {
    match codec {
        Id::SUBRIP | Id::SRT | Id::WEBVTT | Id::TEXT => Some(packet),
        // The text follows a 16-bit length, and styles follow the text.
        Id::MOV_TEXT => {
            packet.split_first_chunk().and_then(|(&length, rest)| rest.get(..u16::from_be_bytes(length).into()))
        }
        Id::ASS | Id::SSA => packet.splitn(9, |&byte| byte == b',').nth(8),
        _ => None,
    }
}

pub fn tracks(path: &Path) -> Result<Tracks, MediaError> {
    let mut input = open_recording(path)?;
    let origin = native::start_of(&input).unwrap_or(0.0).max(0.0);
    let has_video = video_stream_index(&input).is_some();
    let default = input.streams().best(media::Type::Audio).map(|stream| stream.index());
    let audio_track = |stream: ffmpeg_next::Stream| AudioTrack {
        stream: stream.index(),
        language: native::tag(&stream.metadata(), c"language"),
        is_default: default == Some(stream.index()),
    };
    let audio = input.streams().filter(|stream| stream.parameters().medium() == media::Type::Audio);
    let audio = audio.map(audio_track).collect();
    let mut subtitles: Vec<Subtitles> = input
        .streams()
        .map(|stream| Subtitles { language: native::tag(&stream.metadata(), c"language"), cues: Vec::new() })
        .collect();
    let mut seconds = 0f64;
    // Unlike `seconds`, this includes the subtitles, which may outlast the other streams.
    let mut reached = 0f64;
    let mut bytes = 0;
    while let Some(packet) = next_packet(&mut input)? {
        let (Some(stream), Some(ticks)) = (input.stream(packet.stream()), packet.pts().or(packet.dts())) else {
            continue;
        };
        let seconds_at = |ticks: i64| (ticks as f64 * f64::from(stream.time_base()) - origin).max(0.0);
        let end = seconds_at(ticks.saturating_add(packet.duration()));
        reached = reached.max(origin + end);
        match (stream.parameters().medium(), subtitles.get_mut(packet.stream())) {
            (media::Type::Audio | media::Type::Video, _) => seconds = seconds.max(end),
            // Forced subtitles cover only foreign speech and signs, so they are skipped.
            (media::Type::Subtitle, Some(track)) if !stream.disposition().contains(Disposition::FORCED) => {
                let Some(text) = text_in(packet.data().unwrap_or_default(), stream.parameters().id()) else { continue };
                let text = String::from_utf8_lossy(text).replace("\\N", "\n");
                bytes += text.len() + size_of::<Cue>();
                track.cues.push(Cue { start: seconds_at(ticks), end, text });
            }
            _ => {}
        }
        if seconds > MAX_SECONDS || bytes > MAX_SUBTITLE_BYTES {
            let megabytes = MAX_SUBTITLE_BYTES >> 20;
            return unreadable(format!(
                "it is over the limit of {MAX_SECONDS} seconds, or {megabytes} MB of subtitles"
            ));
        }
    }
    if falls_short(&input, reached) {
        return unreadable("it is truncated or damaged: it holds less than its header states");
    }
    subtitles.retain(|track| !track.cues.is_empty());
    Ok(Tracks { seconds, has_video, audio, subtitles })
}
