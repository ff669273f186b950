//! Demuxes a video file without decoding it, and checks that it is complete.

use std::fs::File;
use std::path::{Path, PathBuf};

use ffmpeg_next::codec::{self, Id};
use ffmpeg_next::format::context::{Input, StreamIo};
use ffmpeg_next::format::stream::Disposition;
use ffmpeg_next::{Dictionary, Error, Packet, decoder, media};
use hvo_core::procedure::Cue;

use super::convert::Display;
use super::{ffmpeg_error, framing, native};
use crate::images::MAX_PIXELS;
use crate::{MediaError, Metadata, unreadable};

/// Only real containers are allowed. A playlist or a `concat` list would make FFmpeg open other files.
const FORMATS: &str = "mov,matroska,avi,gif,mpegts,mpeg,flv,ogg,asf,h264,hevc,ivf";
const AUDIO_FORMATS: &str = "wav,w64,mp3,aac,ac3,eac3,flac,aiff,caf,amr,au,wv";
/// This is a day at 60 frames a second.
const MAX_PACKETS: usize = 5_184_000;
/// Packets up to this total stay in memory after the first pass. A larger video is read again.
const MAX_KEPT_BYTES: usize = 64 << 20;
/// Seconds by which the packets may fall short of the stated duration, which muxers round and pad.
const DURATION_TOLERANCE: f64 = 1.0;
/// Where two transport streams are joined, a packet this close before the second's first keyframe looks corrupt.
const PACKETS_AT_A_JOIN: usize = 3;

#[derive(Clone, Copy, Debug)]
pub struct PacketInfo {
    pub pts: Option<i64>,
    pub duration: i64,
    pub is_key: bool,
    /// This is false if an edit list discards the frame. It is still decoded as a reference, but never counted.
    pub is_shown: bool,
}

pub struct Container {
    path: PathBuf,
    input: Input,
    stream: usize,
    packets: Vec<PacketInfo>,
    kept: Option<Vec<Packet>>,
    /// Whether any packet looks damaged, in which case every packet is decoded.
    is_suspect: bool,
    ends: Ends,
}

/// The seconds at which the last packets end.
#[derive(Default)]
struct Ends {
    video: f64,
    audio: f64,
    any: f64,
}

fn open_input(path: &Path) -> Result<Input, MediaError> {
    open_as(path, FORMATS, "it is truncated, or not a video in a container that hvo reads")
}

pub fn open_recording(path: &Path) -> Result<Input, MediaError> {
    open_as(path, &format!("{FORMATS},{AUDIO_FORMATS}"), "it is truncated, or not a video or a sound that hvo reads")
}

fn open_as(path: &Path, formats: &str, message: &str) -> Result<Input, MediaError> {
    native::initialize();
    let file = File::open(path).map_err(|cause| MediaError::Unreadable(format!("the file cannot be read: {cause}")))?;
    let mut options = Dictionary::new();
    options.set("format_whitelist", formats);
    // FFmpeg gets an open file and no protocol, so it can reach nothing else.
    options.set("protocol_whitelist", "none");
    native::take_pixel_limit();
    let opened = StreamIo::from_read_seek(file).and_then(|io| native::open_input(io, options, MAX_PIXELS));
    opened.map_err(|error| ffmpeg_error(message, error))
}

pub fn metadata(path: &Path) -> Result<Metadata, MediaError> {
    let input = open_input(path)?;
    let origin = native::start_of(&input).unwrap_or(0.0).max(0.0);
    let chapters = input.chapters().map(|chapter| {
        let seconds =
            |ticks: i64| ((ticks as f64 * f64::from(chapter.time_base()) - origin).max(0.0) * 1e6).round() / 1e6;
        let text = native::tag(&chapter.metadata(), c"title");
        Cue { start: seconds(chapter.start()), end: seconds(chapter.end()), text }
    });
    Ok(Metadata { chapters: chapters.collect(), recorded: native::tag(&input.metadata(), c"creation_time") })
}

/// Returns `None` at the end. `Input::packets` would hide errors, and reusing a packet leaks memory.
pub fn next_packet(input: &mut Input) -> Result<Option<Packet>, MediaError> {
    let mut packet = Packet::empty();
    match packet.read(input) {
        Ok(()) => Ok(Some(packet)),
        Err(Error::Eof) => Ok(None),
        Err(error) => Err(ffmpeg_error("the video is truncated or damaged", error)),
    }
}

/// Returns the best video stream that is not cover art.
pub fn video_stream_index(input: &Input) -> Option<usize> {
    let is_video = |stream: &ffmpeg_next::Stream| {
        stream.parameters().medium() == media::Type::Video && !stream.disposition().contains(Disposition::ATTACHED_PIC)
    };
    let best = input.streams().best(media::Type::Video).filter(is_video).or_else(|| input.streams().find(is_video));
    best.map(|stream| stream.index())
}

/// Whether the packets, which end at `reached` seconds, stop short of a reliable duration in the header.
pub fn falls_short(input: &Input, reached: f64) -> bool {
    let is_exact = ["matroska", "mov", "flv", "asf"].iter().any(|format| input.format().name().starts_with(format));
    is_exact && input.duration() as f64 / 1e6 - reached > DURATION_TOLERANCE
}

/// Whether the format allows timestamp discontinuities, as in broadcasts and concatenated recordings.
pub fn resets_its_clock(input: &Input) -> bool {
    matches!(input.format().name(), "mpegts" | "mpeg" | "ogg")
}

impl Container {
    pub fn open(path: &Path) -> Result<Self, MediaError> {
        native::take_logged_errors();
        let input = open_input(path)?;
        let Some(stream) = video_stream_index(&input) else { return unreadable("it has no video stream") };
        let mut container = Self {
            path: path.to_owned(),
            input,
            stream,
            packets: Vec::new(),
            kept: Some(Vec::new()),
            is_suspect: false,
            ends: Ends::default(),
        };
        container.scan()?;
        Ok(container)
    }

    fn scan(&mut self) -> Result<(), MediaError> {
        let streams: Vec<(f64, media::Type)> =
            self.input.streams().map(|stream| (stream.time_base().into(), stream.parameters().medium())).collect();
        let has_nal_units = matches!(self.parameters().id(), Id::H264 | Id::HEVC);
        let mut bytes = 0;
        let mut incomplete = None;
        while let Some(packet) = next_packet(&mut self.input)? {
            let end = packet.pts().or(packet.dts()).map(|start| start.saturating_add(packet.duration()));
            if let (Some(end), Some(&(time_base, medium))) = (end, streams.get(packet.stream())) {
                let reach = |last: &mut f64| *last = last.max(end as f64 * time_base);
                reach(&mut self.ends.any);
                match medium {
                    _ if packet.stream() == self.stream => reach(&mut self.ends.video),
                    media::Type::Audio => reach(&mut self.ends.audio),
                    _ => {}
                }
            }
            // An empty packet repeats the frame before it, and would tell a decoder that the stream has ended.
            if packet.stream() != self.stream || packet.size() == 0 {
                continue;
            }
            let is_a_join = |at: &mut usize| {
                packet.is_key() && self.format() == "mpegts" && self.packets.len() - *at <= PACKETS_AT_A_JOIN
            };
            incomplete.take_if(is_a_join);
            incomplete = incomplete.or(packet.is_corrupt().then_some(self.packets.len()));
            if self.packets.len() == MAX_PACKETS {
                return unreadable(format!("the video is over the limit of {MAX_PACKETS} frames"));
            }
            let pts = packet.pts();
            let duration = packet.duration();
            let is_key = packet.is_key();
            self.packets.push(PacketInfo { pts, duration, is_key, is_shown: !native::is_discarded(&packet) });
            let data = packet.data().unwrap_or_default();
            self.is_suspect |=
                if has_nal_units { !framing::has_valid_nal_units(data) } else { framing::has_a_hole(data) };
            bytes += packet.size();
            self.kept = self.kept.take().filter(|_| bytes <= MAX_KEPT_BYTES);
            self.kept.iter_mut().zip([packet]).for_each(|(kept, packet)| kept.push(packet));
        }
        if incomplete.is_some() {
            return unreadable("the video is truncated or damaged: a packet is incomplete");
        }
        self.ensure_whole()
    }

    /// A truncated file often ends without an error, so each format needs its own check.
    fn ensure_whole(&self) -> Result<(), MediaError> {
        let reached = self.ends.any;
        let is_cut = match self.format() {
            // This demuxer reports truncation, and damage that it skips, only in its log.
            "matroska" => native::take_logged_errors() > 0 || falls_short(&self.input, reached),
            "mov" => self.packets.len() < native::indexed_packets(&self.video_stream()),
            // AVI's header counts ticks, and a frame may be followed by empty ones.
            "avi" => self.video_stream().frames() - self.ticks_in(reached) >= self.nominal_duration(),
            "flv" | "asf" => falls_short(&self.input, reached),
            "gif" => !self.ends_with(b';').map_err(anyhow::Error::from)?,
            _ => false,
        };
        if is_cut {
            unreadable("the video is truncated or damaged: it holds less than its header states")
        } else {
            Ok(())
        }
    }

    /// Whether `trailer` is the file's last byte before any padding.
    fn ends_with(&self, trailer: u8) -> std::io::Result<bool> {
        use std::io::{Read, Seek, SeekFrom};
        let mut file = File::open(&self.path)?;
        let mut tail = Vec::new();
        file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(256)))?;
        file.read_to_end(&mut tail)?;
        Ok(tail.iter().rfind(|byte| !matches!(byte, 0 | b'\n' | b'\r')) == Some(&trailer))
    }

    fn format(&self) -> &'static str {
        let format = self.input.format();
        FORMATS.split(',').find(|known| format.name().split(',').any(|name| name == *known)).unwrap_or_default()
    }

    fn video_stream(&self) -> ffmpeg_next::Stream<'_> {
        self.input.stream(self.stream).expect("the stream was found in this input")
    }

    pub fn packets(&self) -> &[PacketInfo] {
        &self.packets
    }

    pub fn parameters(&self) -> codec::Parameters {
        self.video_stream().parameters()
    }

    /// Seconds per tick, as a numerator and a denominator.
    pub fn time_base(&self) -> (i32, i32) {
        let time_base = self.video_stream().time_base();
        (time_base.numerator(), time_base.denominator())
    }

    pub fn ticks_in(&self, seconds: f64) -> i64 {
        (seconds / f64::from(self.video_stream().time_base())).round() as i64
    }

    /// Returns the ticks from the start of the file to its first frame, whose timestamp is `first`.
    pub fn ticks_before(&self, first: i64) -> i64 {
        let has_audio = self.input.streams().best(media::Type::Audio).is_some();
        let start = native::start_of(&self.input).filter(|_| has_audio);
        // The audio's priming samples have negative times, and are not played.
        start.map_or(0, |start| first.saturating_sub(self.ticks_in(start.max(0.0))))
    }

    pub fn ticks_after_video(&self) -> i64 {
        self.ticks_in(self.ends.audio - self.ends.video)
    }

    pub fn can_reset_its_clock(&self) -> bool {
        resets_its_clock(&self.input)
    }

    /// Picks the decoder. FFmpeg's native VP8 and VP9 decoders ignore WebM's alpha channel, so that needs libvpx.
    pub fn decoder(&self) -> Option<ffmpeg_next::Codec> {
        let id = self.parameters().id();
        let has_alpha = native::tag(&self.video_stream().metadata(), c"alpha_mode") == "1";
        let with_alpha = match id {
            Id::VP8 if has_alpha => decoder::find_by_name("libvpx"),
            Id::VP9 if has_alpha => decoder::find_by_name("libvpx-vp9"),
            _ => None,
        };
        with_alpha.or_else(|| decoder::find(id))
    }

    /// Ticks per frame at the stream's stated rate, for frames that state no duration.
    pub fn nominal_duration(&self) -> i64 {
        let stream = self.video_stream();
        let ticks = 1.0 / (f64::from(stream.rate()) * f64::from(stream.time_base()));
        if ticks.is_finite() { (ticks.round() as i64).max(1) } else { 1 }
    }

    pub fn display(&self) -> Display {
        let stream = self.video_stream();
        let matrix = stream.side_data().find(|data| data.kind() == codec::packet::side_data::Type::DisplayMatrix);
        Display::new(matrix.as_ref().map(|matrix| matrix.data()), native::pixel_aspect(&stream))
    }

    /// Returns each displayed frame's packet in order, or `None` unless every packet is known to be exactly one frame.
    pub fn packet_of_each_frame(&self) -> Option<Vec<usize>> {
        let first = self.packets.first()?;
        let is_one_to_one = matches!(self.format(), "mov" | "matroska")
            && matches!(self.parameters().id(), Id::H264 | Id::HEVC | Id::VP9 | Id::AV1)
            && first.is_key
            && !self.is_suspect
            // A frame shown before the first keyframe refers to a GOP that the file lacks.
            && self.packets.iter().all(|packet| packet.pts.is_some() && (!packet.is_shown || packet.pts >= first.pts));
        let mut frames: Vec<usize> = (0..self.packets.len()).filter(|&packet| self.packets[packet].is_shown).collect();
        frames.sort_by_key(|&packet| self.packets[packet].pts);
        let are_distinct = frames.is_sorted_by(|&a, &b| self.packets[a].pts < self.packets[b].pts);
        (is_one_to_one && are_distinct && !frames.is_empty()).then_some(frames)
    }

    /// Calls `each` with the first `count` packets of [`Self::packets`], and their numbers.
    pub fn replay(
        &self,
        count: usize,
        mut each: impl FnMut(usize, &Packet) -> Result<(), MediaError>,
    ) -> Result<(), MediaError> {
        if let Some(kept) = &self.kept {
            return kept.iter().take(count).enumerate().try_for_each(|(number, packet)| each(number, packet));
        }
        let mut input = open_input(&self.path)?;
        let mut number = 0;
        while number < count
            && let Some(packet) = next_packet(&mut input)?
        {
            if packet.stream() == self.stream && packet.size() > 0 {
                each(number, &packet)?;
                number += 1;
            }
        }
        Ok(())
    }
}
