//! Decodes a recording's audio to PCM, aligned with the time that a player shows.

use std::io::{self, Read, Write};
use std::path::Path;

use anyhow::Context;
use ffmpeg_next::format::{Sample, sample};
use ffmpeg_next::software::resampling::Context as Resampler;
use ffmpeg_next::{ChannelLayout, Error, codec, decoder, frame, media};
use hvo_core::procedure::MAX_SECONDS;

use super::container::{next_packet, open_recording, resets_its_clock};
use super::{CLOCK_JUMP, ffmpeg_error, native};
use crate::{AudioFormat, MediaError, unreadable};

const DAMAGED: &str = "its sound is damaged";
const S16: Sample = Sample::I16(sample::Type::Packed);
/// If a timestamp is more than these seconds ahead of the samples, the gap is filled with silence.
const GAP: f64 = 0.1;
/// Many files have a bad packet at one end, which players skip. The file is rejected at this many.
const BAD_PACKETS: usize = 25;
/// The most samples that the resampler may buffer.
const HELD_BACK: usize = 4_096;

/// Writes nothing, and returns false, if the recording has no audio.
pub fn decode_audio(path: &Path, audio_format: AudioFormat, out: &mut dyn Write) -> Result<bool, MediaError> {
    let mut input = open_recording(path)?;
    let Some(stream) = input.streams().best(media::Type::Audio) else { return Ok(false) };
    let index = stream.index();
    let open = || {
        let mut decoder = codec::Context::from_parameters(stream.parameters())?.decoder();
        decoder.set_packet_time_base(stream.time_base());
        decoder.audio()
    };
    let mut decoder = open().map_err(|error| ffmpeg_error("its sound cannot be decoded", error))?;
    let mut track = Track {
        audio_format,
        out,
        resampler: None,
        written: 0,
        time_base: stream.time_base().into(),
        origin: native::start_of(&input).unwrap_or(0.0).max(0.0),
        longest_gap: if resets_its_clock(&input) { CLOCK_JUMP } else { f64::INFINITY },
    };
    let mut bad_packets = 0;
    while let Some(packet) = next_packet(&mut input)? {
        if packet.stream() == index && packet.size() > 0 {
            bad_packets += usize::from(decoder.send_packet(&packet).is_err());
            bad_packets += usize::from(track.take_frames(&mut decoder)?.is_err());
        }
        if bad_packets >= BAD_PACKETS {
            return unreadable(DAMAGED);
        }
    }
    decoder.send_eof().map_err(|error| ffmpeg_error(DAMAGED, error))?;
    track.take_frames(&mut decoder)?.ok();
    track.flush()?;
    if track.written == 0 && bad_packets > 0 { unreadable(DAMAGED) } else { Ok(true) }
}

struct Track<'a> {
    audio_format: AudioFormat,
    out: &'a mut dyn Write,
    resampler: Option<Resampler>,
    /// The number of samples written for each channel.
    written: u64,
    /// These three are in seconds. `origin` is the file's start time.
    time_base: f64,
    origin: f64,
    longest_gap: f64,
}

impl Track<'_> {
    /// The inner error means a bad packet, which the caller may tolerate.
    fn take_frames(&mut self, decoder: &mut decoder::Audio) -> Result<Result<(), Error>, MediaError> {
        let mut frame = frame::Audio::empty();
        loop {
            match decoder.receive_frame(&mut frame) {
                Ok(()) => self.add(&mut frame)?,
                Err(Error::Eof | Error::Other { errno: ffmpeg_next::error::EAGAIN }) => return Ok(Ok(())),
                Err(error) => return Ok(Err(error)),
            }
        }
    }

    fn seconds(&self) -> f64 {
        self.written as f64 / f64::from(self.audio_format.rate)
    }

    fn add(&mut self, frame: &mut frame::Audio) -> Result<(), MediaError> {
        let due = frame.timestamp().map_or(0.0, |stamp| stamp as f64 * self.time_base - self.origin);
        let gap = Some(due - self.seconds()).filter(|gap| (GAP..self.longest_gap).contains(gap)).unwrap_or(0.0);
        if self.seconds() + gap > MAX_SECONDS {
            return unreadable(format!("it is over the limit of {MAX_SECONDS} seconds"));
        }
        self.write(io::repeat(0), (gap * f64::from(self.audio_format.rate)) as u64)?;

        // WAV states the number of channels, but not their layout.
        if frame.channel_layout().is_empty() {
            frame.set_channel_layout(ChannelLayout::default(frame.channels().into()));
        }
        let (format, layout, rate) = (frame.format(), frame.channel_layout(), frame.rate());
        let fits = |resampler: &Resampler| {
            let known = resampler.input();
            (known.format, known.channel_layout, known.rate) == (format, layout, rate)
        };
        if !self.resampler.as_ref().is_some_and(fits) {
            self.flush()?;
            let fresh = Resampler::get(format, layout, rate, S16, self.layout(), self.audio_format.rate);
            self.resampler = Some(fresh.map_err(|error| ffmpeg_error("its sound cannot be converted", error))?);
        }
        // With a smaller output frame, the resampler would buffer the rest and grow without bound.
        let capacity = frame.samples() * self.audio_format.rate as usize / rate as usize + HELD_BACK;
        self.convert(capacity, |resampler, converted| resampler.run(frame, converted).map(drop))
    }

    fn flush(&mut self) -> Result<(), MediaError> {
        self.convert(HELD_BACK, |resampler, converted| resampler.flush(converted).map(drop))
    }

    fn layout(&self) -> ChannelLayout {
        ChannelLayout::default(self.audio_format.channels.into())
    }

    fn convert(
        &mut self,
        capacity: usize,
        run: impl FnOnce(&mut Resampler, &mut frame::Audio) -> Result<(), Error>,
    ) -> Result<(), MediaError> {
        let mut converted = frame::Audio::new(S16, capacity, self.layout());
        let Some(resampler) = &mut self.resampler else { return Ok(()) };
        run(resampler, &mut converted).map_err(|error| ffmpeg_error(DAMAGED, error))?;
        self.write(converted.data(0), converted.samples() as u64)
    }

    fn write(&mut self, bytes: impl Read, samples: u64) -> Result<(), MediaError> {
        self.written += samples;
        io::copy(&mut bytes.take(self.audio_format.bytes_of(samples)), self.out)
            .context("cannot write the sound to a temporary file")?;
        Ok(())
    }
}
