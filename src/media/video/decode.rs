//! Feeding packets to a decoder by a plan. Any error, and any frame that was patched up, is a fault.

use ffmpeg_next::codec::{self, Id};
use ffmpeg_next::{Dictionary, Discard, Error, decoder, frame};

use super::container::Container;
use super::fault;
use super::plan::Action;
use crate::media::picture::MAX_PIXELS;
use crate::media::{Fault, unreadable};

const DAMAGED: &str = "the video is damaged";

pub struct Decoder<'a> {
    container: &'a Container,
    decoder: decoder::Opened,
    /// Only H.264's headers say for certain that nothing refers to a frame; HEVC's speak of one sub-layer.
    can_skip_unreferenced: bool,
    frame: frame::Video,
}

impl<'a> Decoder<'a> {
    pub fn open(container: &'a Container) -> Result<Self, Fault> {
        let id = container.parameters().id();
        let Some(codec) = decoder::find(id) else {
            return unreadable(format!("this FFmpeg has no decoder for {}", id.name()));
        };
        let mut options = Dictionary::new();
        // Workers are the parallelism.
        options.set("threads", "1");
        options.set("max_pixels", &MAX_PIXELS.to_string());
        options.set("err_detect", "crccheck+explode");
        let open = || {
            let mut decoder = codec::Context::from_parameters(container.parameters())?.decoder();
            decoder.set_packet_time_base(container.tick());
            decoder.open_as_with(codec, options)
        };
        let decoder = open().map_err(|error| fault("its decoder cannot start", error))?;
        Ok(Self { container, decoder, can_skip_unreferenced: id == Id::H264, frame: frame::Video::empty() })
    }

    /// Calls `each` with the frames that come of `actions`, in the order in which they are shown.
    pub fn run(
        mut self,
        actions: &[Action],
        mut each: impl FnMut(&frame::Video) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        let needed = actions.iter().rposition(|&action| action != Action::Skip).map_or(0, |last| last + 1);
        let mut is_running = false;
        self.container.replay(needed, |number, packet| {
            let action = actions[number];
            if action == Action::Skip {
                // The next packet to be decoded is a keyframe, which must not meet frames from before the gap.
                return if std::mem::take(&mut is_running) { self.drain(&mut each) } else { Ok(()) };
            }
            is_running = true;
            let may_skip = action == Action::DecodeIfReference && self.can_skip_unreferenced;
            self.decoder.skip_frame(if may_skip { Discard::NonReference } else { Discard::Default });
            self.decoder.send_packet(packet).map_err(|error| fault(DAMAGED, error))?;
            self.receive(&mut each)
        })?;
        self.drain(&mut each)
    }

    /// Collects the frames that reordering still holds back, and resets the decoder.
    fn drain(&mut self, each: &mut impl FnMut(&frame::Video) -> Result<(), Fault>) -> Result<(), Fault> {
        self.decoder.send_eof().map_err(|error| fault(DAMAGED, error))?;
        self.receive(each)?;
        self.decoder.flush();
        Ok(())
    }

    fn receive(&mut self, each: &mut impl FnMut(&frame::Video) -> Result<(), Fault>) -> Result<(), Fault> {
        loop {
            match self.decoder.receive_frame(&mut self.frame) {
                Ok(()) if self.frame.is_corrupt() || self.frame.has_decode_errors() => {
                    return unreadable(format!("{DAMAGED}: a frame has errors"));
                }
                Ok(()) => each(&self.frame)?,
                Err(Error::Eof | Error::Other { errno: ffmpeg_next::error::EAGAIN }) => return Ok(()),
                Err(error) => return Err(fault(DAMAGED, error)),
            }
        }
    }
}
