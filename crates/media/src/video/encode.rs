//! Encodes a step's clip as a playable MP4.

use std::collections::HashMap;
use std::io::Read;

use anyhow::{Context, Result};
use ffmpeg_next::format::{self, Pixel};
use ffmpeg_next::software::scaling::{Context as Scaler, Flags};
use ffmpeg_next::{Dictionary, codec, color, encoder, frame};
use image::RgbImage;
use tempfile::NamedTempFile;

use super::encode_audio::{AudioEncoder, next_encoded};

/// Ticks per second. MPEG-4 allows at most 65,535, and this number divides evenly by all the usual frame rates.
const TICKS: i32 = 60_000;

pub struct Mp4Writer {
    file: NamedTempFile,
    output: format::context::Output,
    encoder: encoder::video::Encoder,
    scaler: Scaler,
    audio_encoder: Option<AudioEncoder>,
    /// Each frame's duration by timestamp. Without this, the last frame would have no duration.
    durations: HashMap<i64, i64>,
    next_tick: i64,
}

impl Mp4Writer {
    /// Encodes H.264 if FFmpeg has x264, and otherwise MPEG-4. Sides are rounded down to even, as players require.
    pub fn new(first: &RgbImage, audio: Option<Box<dyn Read>>) -> Result<Self> {
        let file = NamedTempFile::new()?;
        let width = first.width() & !1;
        let height = first.height() & !1;
        let codec = encoder::find_by_name("libx264")
            .or(encoder::find(codec::Id::MPEG4))
            .context("this FFmpeg cannot encode video")?;
        let mut setup = codec::Context::new_with_codec(codec).encoder().video()?;
        setup.set_width(width);
        setup.set_height(height);
        setup.set_format(Pixel::YUV420P);
        setup.set_time_base((1, TICKS));
        // This is only a hint for rate control, since each frame has its own timestamp.
        setup.set_frame_rate(Some((30, 1)));
        setup.set_max_b_frames(0);
        // Players must be told the colour space that the scaler converts to.
        setup.set_colorspace(color::Space::SMPTE170M);
        setup.set_color_range(color::Range::MPEG);
        setup.set_flags(codec::Flags::GLOBAL_HEADER | codec::Flags::BITEXACT);
        let options = [
            ("threads", "1"),
            ("preset", "veryfast"),
            ("crf", "20"),
            // With AVX-512, x264's macroblock tree is not deterministic.
            ("mbtree", "0"),
            ("qmax", if codec.name() == "mpeg4" { "3" } else { "51" }),
        ];
        let encoder = setup.open_with(Dictionary::from_iter(options))?;

        let mut output = format::output_as(file.path().to_str().context("TMPDIR is not UTF-8")?, "mp4")?;
        let mut stream = output.add_stream(codec)?;
        stream.set_parameters(&encoder);
        stream.set_time_base((1, TICKS));
        let audio_encoder = audio.map(|audio| AudioEncoder::add_to(&mut output, audio)).transpose()?;
        output.write_header_with(Dictionary::from_iter([("fflags", "+bitexact"), ("movflags", "+faststart")]))?;
        let scaler = Scaler::get(Pixel::RGB24, width, height, Pixel::YUV420P, width, height, Flags::BICUBIC)?;
        Ok(Self { file, output, encoder, scaler, audio_encoder, durations: HashMap::new(), next_tick: 0 })
    }

    /// Adds a frame that stays until `until`, in seconds from the clip's start.
    pub fn push(&mut self, image: &RgbImage, until: f64) -> Result<()> {
        let width = self.encoder.width();
        let height = self.encoder.height();
        let mut rgb = frame::Video::new(Pixel::RGB24, width, height);
        let mut yuv = frame::Video::empty();
        // A stream may change its size midway.
        let is_same_size = (image.width() & !1, image.height() & !1) == (width, height);
        let resized = (!is_same_size).then(|| crate::images::resize(image, width, height, None)).transpose()?;
        let image = resized.as_ref().unwrap_or(image);
        let stride = rgb.stride(0);
        let row_bytes = 3 * width as usize;
        for (to, from) in rgb.data_mut(0).chunks_mut(stride).zip(image.chunks(3 * image.width() as usize)) {
            to[..row_bytes].copy_from_slice(&from[..row_bytes]);
        }
        self.scaler.run(&rgb, &mut yuv)?;

        let end = ((until * f64::from(TICKS)).round() as i64).max(self.next_tick + 1);
        yuv.set_pts(Some(self.next_tick));
        self.durations.insert(self.next_tick, end - self.next_tick);
        self.next_tick = end;
        self.encoder.send_frame(&yuv)?;
        self.audio_encoder.iter_mut().try_for_each(|audio| audio.write_until(until, &mut self.output))?;
        self.write_packets()
    }

    fn write_packets(&mut self) -> Result<()> {
        while let Some(mut packet) = next_encoded(&mut self.encoder)? {
            packet.set_duration(packet.pts().and_then(|pts| self.durations.remove(&pts)).unwrap_or(0));
            packet.rescale_ts((1, TICKS), self.output.stream(0).context("the MP4 has no stream")?.time_base());
            packet.write_interleaved(&mut self.output)?;
        }
        Ok(())
    }

    pub fn finish(mut self) -> Result<Vec<u8>> {
        self.encoder.send_eof()?;
        self.write_packets()?;
        self.audio_encoder.take().into_iter().try_for_each(|audio| audio.finish(&mut self.output))?;
        self.output.write_trailer()?;
        drop(self.output);
        Ok(std::fs::read(self.file.path())?)
    }
}
