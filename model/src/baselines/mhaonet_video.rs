//! MHAONet-video: MHAONet with a token for each frame in the place of the patches. It is not released; VOTA's code
//! keeps a mask of this shape, without a summary token.

use anyhow::Result;

use super::kit::{Entry, Kit};
use super::mhaonet::with_media;
use crate::encoders::Readout;
use crate::layers::{Projection, embedding_table};
use crate::methods::{Method, VisualInput};

pub const ENTRY: Entry = Entry {
    visual: Some(VisualInput::Frames(Readout::Embedding)),
    ..Entry::new("Text and video: MHAONet, with frames for patches", build)
};

fn build(kit: &Kit) -> Result<Box<dyn Method>> {
    let (text, frames, scope, dropout) =
        (kit.text_encoder()?, kit.frames()?, kit.fusing("frames"), kit.settings.dropout);
    let projection = Projection::new(&scope, "projection", frames.shape.width, text.width())?;
    let times = embedding_table(&scope.at("times"), frames.shape.count, text.width())?;
    with_media(kit, text, None, move |steps, pass| {
        let clips = frames.pack(steps);
        let tokens = pass.dropout(projection.forward(&clips.rows), dropout);
        clips.with_rows(tokens + times.index_select(0, &clips.packing.positions()))
    })
}
