//! Encodes the AAC stream of an MP4.

use std::io::Read;

use anyhow::{Context, Result};
use ffmpeg_next::format::context::Output;
use ffmpeg_next::format::{Sample, sample};
use ffmpeg_next::{ChannelLayout, Error, Packet, codec, encoder, frame};

use crate::AudioFormat;

const FORMAT: AudioFormat = AudioFormat::FOR_CLIPS;
const TIME_BASE: (i32, i32) = (1, FORMAT.rate as i32);
const FLTP: Sample = Sample::F32(sample::Type::Planar);
const BIT_RATE: usize = 160_000;

pub struct AudioEncoder {
    /// PCM in [`AudioFormat::FOR_CLIPS`], from the clip's start.
    source: Box<dyn Read>,
    encoder: encoder::audio::Encoder,
    stream: usize,
    /// The number of samples encoded for each channel.
    encoded: u64,
}

impl AudioEncoder {
    pub fn add_to(output: &mut Output, source: Box<dyn Read>) -> Result<Self> {
        let codec = encoder::find_by_name("aac").context("this FFmpeg cannot encode sound")?;
        let mut setup = codec::Context::new_with_codec(codec).encoder().audio()?;
        setup.set_rate(TIME_BASE.1);
        setup.set_channel_layout(ChannelLayout::STEREO);
        setup.set_format(FLTP);
        setup.set_bit_rate(BIT_RATE);
        setup.set_time_base(TIME_BASE);
        setup.set_flags(codec::Flags::GLOBAL_HEADER | codec::Flags::BITEXACT);
        let encoder = setup.open()?;
        let mut stream = output.add_stream(codec)?;
        stream.set_parameters(&encoder);
        stream.set_time_base(TIME_BASE);
        Ok(Self { source, encoder, stream: stream.index(), encoded: 0 })
    }

    /// Encodes the audio up to `seconds`, and pads with silence if the source ends early.
    pub fn write_until(&mut self, seconds: f64, output: &mut Output) -> Result<()> {
        let samples = self.encoder.frame_size() as usize;
        while self.encoded + samples as u64 / 2 < (seconds * f64::from(FORMAT.rate)) as u64 {
            let mut bytes = Vec::new();
            self.source.by_ref().take(FORMAT.bytes_of(samples as u64)).read_to_end(&mut bytes)?;
            let mut frame = frame::Audio::new(FLTP, samples, ChannelLayout::STEREO);
            for channel in 0..2 {
                let mut own = bytes.as_chunks().0.iter().skip(channel).step_by(2);
                let next = || own.next().map_or(0.0, |&sample| f32::from(i16::from_ne_bytes(sample)) / 32_768.0);
                frame.plane_mut::<f32>(channel).fill_with(next);
            }
            frame.set_rate(FORMAT.rate);
            frame.set_pts(Some(self.encoded as i64));
            self.encoded += samples as u64;
            self.encoder.send_frame(&frame)?;
            self.write_packets(output)?;
        }
        Ok(())
    }

    pub fn finish(mut self, output: &mut Output) -> Result<()> {
        self.encoder.send_eof()?;
        self.write_packets(output)
    }

    fn write_packets(&mut self, output: &mut Output) -> Result<()> {
        while let Some(mut packet) = next_encoded(&mut self.encoder)? {
            packet.set_stream(self.stream);
            packet.rescale_ts(TIME_BASE, output.stream(self.stream).context("the MP4 has no sound")?.time_base());
            packet.write_interleaved(output)?;
        }
        Ok(())
    }
}

/// `None` if the encoder has no packet ready.
pub fn next_encoded(encoder: &mut encoder::Encoder) -> Result<Option<Packet>, Error> {
    let mut packet = Packet::empty();
    match encoder.receive_packet(&mut packet) {
        Err(Error::Eof | Error::Other { errno: ffmpeg_next::error::EAGAIN }) => Ok(None),
        received => received.map(|()| Some(packet)),
    }
}
