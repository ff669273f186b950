//! Decodes packets according to a plan. Any error, including one that the decoder conceals, fails the video.

use ffmpeg_next::codec::{self, Id};
use ffmpeg_next::decoder::Check;
use ffmpeg_next::{Dictionary, Discard, Error, decoder, frame};

use super::container::Container;
use super::ffmpeg_error;
use super::plan::Action;
use crate::images::MAX_PIXELS;
use crate::{MediaError, unreadable};

const DAMAGED: &str = "the video is damaged";
/// A video that was cut with `-c copy` starts with packets that refer to frames before the cut. Decoder errors are
/// tolerated in this many packets, as long as the frames come out undamaged.
const PACKETS_AFTER_A_CUT: usize = 16;

pub struct Decoder<'a> {
    container: &'a Container,
    decoder: decoder::Opened,
    is_h264: bool,
    frame: frame::Video,
}

impl<'a> Decoder<'a> {
    pub fn open(container: &'a Container) -> Result<Self, MediaError> {
        let id = container.parameters().id();
        let Some(codec) = container.decoder() else {
            return unreadable(format!("this FFmpeg has no decoder for {}", id.name()));
        };
        let mut options = Dictionary::new();
        // One thread is enough, because the worker processes run in parallel.
        options.set("threads", "1");
        options.set("max_pixels", &MAX_PIXELS.to_string());
        let open = || {
            let mut decoder = codec::Context::from_parameters(container.parameters())?.decoder();
            decoder.set_packet_time_base(container.time_base());
            decoder.open_as_with(codec, options)
        };
        let decoder = open().map_err(|error| ffmpeg_error("its decoder cannot start", error))?;
        Ok(Self { container, decoder, is_h264: id == Id::H264, frame: frame::Video::empty() })
    }

    /// Applies `actions` to the packets, and calls `each` with the decoded frames in presentation order.
    pub fn run(
        mut self,
        actions: &[Action],
        mut each: impl FnMut(&frame::Video) -> Result<(), MediaError>,
    ) -> Result<(), MediaError> {
        let needed = actions.iter().rposition(|&action| action != Action::Skip).map_or(0, |last| last + 1);
        // Nothing before the first keyframe can be shown.
        let first_key = self.container.packets().iter().position(|packet| packet.is_key).unwrap_or(0);
        let mut is_running = false;
        self.container.replay(needed, |number, packet| {
            let action = actions[number];
            if action == Action::Skip || number < first_key {
                // Decoding resumes at a keyframe, so frames from before the gap are drained first.
                return if std::mem::take(&mut is_running) { self.drain(&mut each) } else { Ok(()) };
            }
            is_running = true;
            let is_after_a_cut = number < first_key + PACKETS_AFTER_A_CUT && self.is_h264;
            self.decoder.check(if is_after_a_cut { Check::CRC } else { Check::CRC | Check::EXPLODE });
            // Only H.264's headers guarantee that nothing refers to a frame. HEVC's flag covers just one sub-layer.
            let may_skip = action == Action::DecodeIfReference && self.is_h264;
            self.decoder.skip_frame(if may_skip { Discard::NonReference } else { Discard::Default });
            self.decoder.send_packet(packet).map_err(|error| ffmpeg_error(DAMAGED, error))?;
            self.receive(&mut each)
        })?;
        self.drain(&mut each)
    }

    /// Collects the frames that reordering still holds back, and resets the decoder.
    fn drain(&mut self, each: &mut impl FnMut(&frame::Video) -> Result<(), MediaError>) -> Result<(), MediaError> {
        self.decoder.send_eof().map_err(|error| ffmpeg_error(DAMAGED, error))?;
        self.receive(each)?;
        self.decoder.flush();
        Ok(())
    }

    fn receive(&mut self, each: &mut impl FnMut(&frame::Video) -> Result<(), MediaError>) -> Result<(), MediaError> {
        loop {
            match self.decoder.receive_frame(&mut self.frame) {
                Ok(()) if self.frame.is_corrupt() || self.frame.has_decode_errors() => {
                    return unreadable(format!("{DAMAGED}: a frame has errors"));
                }
                Ok(()) => each(&self.frame)?,
                Err(Error::Eof | Error::Other { errno: ffmpeg_next::error::EAGAIN }) => return Ok(()),
                Err(error) => return Err(ffmpeg_error(DAMAGED, error)),
            }
        }
    }
}
