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
    let text = kit.text_encoder()?;
    let frames = kit.frames()?;
    let scope = kit.fusing("frames");
    let projection = Projection::new(&scope, "projection", frames.width, text.width())?;
    let times = embedding_table(&scope.at("times"), frames.count, text.width())?;
    let dropout = kit.settings.dropout;
    with_media(kit, text, None, frames.media(), move |clips, pass| {
        let tokens = pass.dropout(projection.forward(&clips.rows), dropout);
        clips.with_rows(tokens + times.index_select(0, clips.packing.positions()))
    })
}
