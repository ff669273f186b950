//! MHAONet-video: MHAONet with a token for each frame in the place of the patches. It is not released; VOTA's code
//! keeps a mask of this shape, without a summary token.

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::common::{BuildContext, Entry, Method, MethodConfig, PointerSettings, Values, pretrained};
use super::mhaonet::{training, with_media};
use crate::layers::{Projection, embedding_table};
use crate::settings::{Count, Inputs, Readout, Size, VisualInput};

pub const ENTRY: Entry = Entry {
    needs_media: true,
    is_adapted: true,
    ..Entry::of::<Settings>("mhaonet-video", "Text and video: MHAONet, with frames for patches")
};

#[derive(Serialize, Deserialize)]
struct Settings {
    #[serde(flatten)]
    pointer: PointerSettings,
}

impl MethodConfig for Settings {
    fn at(size: Size) -> Values<Self> {
        Values {
            inputs: Inputs::text(pretrained::bart(size)).and_vision(pretrained::clip_16(size)),
            beam: Some(Count(16)),
            train: Some(training(size)),
            own: Self { pointer: PointerSettings::at(size) },
        }
    }

    fn visual_input(&self) -> Option<VisualInput<'_>> {
        Some(VisualInput::Frames(Readout::Embedding))
    }

    fn build(&self, ctx: &BuildContext) -> Result<Box<dyn Method>> {
        let text = ctx.text_encoder()?;
        let frames = ctx.frames()?;
        let scope = ctx.fusion_scope("frames");
        let projection = Projection::new(&scope, "projection", frames.width, text.width())?;
        let times = embedding_table(&scope.at("times"), frames.count, text.width())?;
        let dropout = self.pointer.context.dropout.rate();
        with_media(&self.pointer, ctx, text, None, frames.media(), move |clips, pass| {
            let tokens = pass.dropout(projection.forward(&clips.rows), &clips.packing, dropout);
            clips.with_rows(tokens + times.index_select(0, &clips.packing.positions()))
        })
    }
}
