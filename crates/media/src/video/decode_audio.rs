//! Decodes a recording's audio to PCM, aligned with the time that a player shows.

use std::io::{self, Read, Write};
use std::path::Path;

use anyhow::Context;
use ffmpeg_next::format::{Sample, sample};
use ffmpeg_next::software::resampling::Context as Resampler;
use ffmpeg_next::{ChannelLayout, Error, codec, decoder, frame};
use hvo_core::procedure::MAX_SECONDS;

use super::container::{next_packet, open_recording, resets_its_clock, video_stream_index};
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

/// `index` is that of an audio stream.
pub fn decode_audio(
    path: &Path,
    index: usize,
    audio_format: AudioFormat,
    out: &mut dyn Write,
) -> Result<(), MediaError> {
    let mut input = open_recording(path)?;
    let Some(stream) = input.stream(index) else { return unreadable(DAMAGED) };
    let video = video_stream_index(&input).and_then(|index| input.stream(index));
    let video = video.map(|video| (video.index(), f64::from(video.time_base())));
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
        resets_its_clock: resets_its_clock(&input),
        video_seconds: 0.0,
    };
    let mut last_video_time = None;
    let mut bad_packets = 0;
    while let Some(packet) = next_packet(&mut input)? {
        if let Some(((_, time_base), ticks)) = video.filter(|&(video, _)| video == packet.stream()).zip(packet.dts()) {
            let now = ticks as f64 * time_base;
            let passed = last_video_time.replace(now).map(|last| now - last);
            track.video_seconds += passed.filter(|passed| (0.0..CLOCK_JUMP).contains(passed)).unwrap_or(0.0);
        }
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
    if track.written == 0 && bad_packets > 0 { unreadable(DAMAGED) } else { Ok(()) }
}

struct Track<'a> {
    audio_format: AudioFormat,
    out: &'a mut dyn Write,
    resampler: Option<Resampler>,
    /// The number of samples written for each channel.
    written: u64,
    /// These two are in seconds. `origin` is the file's start time.
    time_base: f64,
    origin: f64,
    /// How long the video has run so far, without the jumps of its clock.
    video_seconds: f64,
    resets_its_clock: bool,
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

    /// The seconds of silence before a frame. A long gap is a dropout if the video ran through it, and else a jump of
    /// the clock.
    fn gap_before(&mut self, timestamp: i64) -> f64 {
        let gap = timestamp as f64 * self.time_base - self.origin - self.seconds();
        let longest_dropout = CLOCK_JUMP + (self.video_seconds - self.seconds()).max(0.0);
        if self.resets_its_clock && !(-1.0..longest_dropout).contains(&gap) {
            self.origin += gap;
            return 0.0;
        }
        if gap < GAP { 0.0 } else { gap }
    }

    fn add(&mut self, frame: &mut frame::Audio) -> Result<(), MediaError> {
        let gap = frame.timestamp().map_or(0.0, |stamp| self.gap_before(stamp));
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
            // Stereo stays stereo until `to_mono`, since the resampler would only add its channels.
            let channels = if frame.channels() == 2 { 2 } else { self.audio_format.channels.into() };
            let fresh =
                Resampler::get(format, layout, rate, S16, ChannelLayout::default(channels), self.audio_format.rate);
            self.resampler = Some(fresh.map_err(|error| ffmpeg_error("its sound cannot be converted", error))?);
        }
        // With a smaller output frame, the resampler would buffer the rest and grow without bound.
        let capacity = frame.samples() * self.audio_format.rate as usize / rate as usize + HELD_BACK;
        self.convert(capacity, |resampler, converted| resampler.run(frame, converted).map(drop))
    }

    fn flush(&mut self) -> Result<(), MediaError> {
        self.convert(HELD_BACK, |resampler, converted| resampler.flush(converted).map(drop))
    }

    fn convert(
        &mut self,
        capacity: usize,
        run: impl FnOnce(&mut Resampler, &mut frame::Audio) -> Result<(), Error>,
    ) -> Result<(), MediaError> {
        let Some(resampler) = &mut self.resampler else { return Ok(()) };
        let mut converted = frame::Audio::new(S16, capacity, resampler.output().channel_layout);
        run(resampler, &mut converted).map_err(|error| ffmpeg_error(DAMAGED, error))?;
        let samples = converted.samples();
        if converted.channels() == self.audio_format.channels {
            return self.write(converted.data(0), samples as u64);
        }
        self.write(&to_mono(converted.data(0), samples)[..], samples as u64)
    }

    fn write(&mut self, bytes: impl Read, samples: u64) -> Result<(), MediaError> {
        self.written += samples;
        io::copy(&mut bytes.take(self.audio_format.bytes_of(samples)), self.out)
            .context("cannot write the sound to a temporary file")?;
        Ok(())
    }
}

/// Averages the channels. If they would cancel, as with a microphone whose wires are swapped, one is inverted first.
fn to_mono(stereo: &[u8], samples: usize) -> Vec<u8> {
    let pairs = stereo.as_chunks::<2>().0.as_chunks::<2>().0.iter().take(samples);
    let pairs = pairs.map(|pair| pair.map(|sample| i64::from(i16::from_ne_bytes(sample))));
    let energy = |polarity: i64| pairs.clone().map(|[left, right]| (left + polarity * right).pow(2)).sum::<i64>();
    let polarity = if energy(-1) > 4 * energy(1) { -1 } else { 1 };
    pairs.flat_map(|[left, right]| (((left + polarity * right) / 2) as i16).to_ne_bytes()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Makes a file with the ffmpeg program, and returns the seconds in which that stream is loud.
    fn loud_seconds(options: &str, name: &str, stream: usize) -> Vec<usize> {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join(name);
        let hum = "-v error -f lavfi -i aevalsrc='0.5*sin(2000*t)*between(t,20.2,20.8)':sample_rate=16000:duration=22";
        let mut ffmpeg = std::process::Command::new("ffmpeg");
        assert!(ffmpeg.args(hum.split(' ').chain(options.split(' '))).arg(&file).status().unwrap().success());
        let mut pcm = Vec::new();
        decode_audio(&file, stream, AudioFormat { rate: 8_000, channels: 1 }, &mut pcm).unwrap();
        let is_loud = |second: &[[u8; 2]]| second.iter().any(|&sample| i16::from_ne_bytes(sample) > 8_000);
        let seconds = pcm.as_chunks().0.chunks(8_000).enumerate();
        seconds.filter(|(_, samples)| is_loud(samples)).map(|(second, _)| second).collect()
    }

    #[test]
    fn sound_keeps_its_level_out_of_phase_and_its_time_after_a_dropout() {
        assert_eq!(loud_seconds("-af pan=stereo|c0=c0|c1=-1*c0", "inverted.wav", 0), [20]);
        let dropout = "-f lavfi -i testsrc2=size=32x32:rate=5:duration=22 -af aselect='not(between(t,3,18))' -c:a aac";
        assert_eq!(loud_seconds(dropout, "dropout.ts", 1), [20]);
    }
}
