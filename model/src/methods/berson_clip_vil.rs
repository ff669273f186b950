//! BERSON with CLIP-ViL (Wu et al., 2022): the encoder of a pair reads its two images after its two texts, in one
//! stream. Adapted: the images' grid comes from a frozen encoder, and there is no joint pre-training.

use anyhow::Result;
use serde::{Deserialize, Serialize};
use tch::Tensor;

use super::berson::{self, Berson, PairTokens};
use super::common::{BuildContext, Entry, Method, MethodConfig, RegionSettings, Values, pretrained};
use crate::compute::indices;
use crate::input::{Batch, Media, Packed, Pairs};
use crate::layers::{Pass, embedding_table};
use crate::parts::GridTokens;
use crate::settings::{Count, Inputs, Size, TrainSettings, VisualInput};

pub const ENTRY: Entry = Entry {
    needs_media: true,
    is_adapted: true,
    files: RegionSettings::FILES,
    ..Entry::of::<Settings>("berson-clip-vil", "Text and image: BERSON, whose encoder also reads a pair's images")
};

#[derive(Serialize, Deserialize)]
struct Settings {
    #[serde(flatten)]
    berson: berson::Settings,
    #[serde(flatten)]
    regions: RegionSettings,
}

impl MethodConfig for Settings {
    fn at(size: Size) -> Values<Self> {
        let usual = TrainSettings::usual(size);
        let train = match size {
            Size::Cpu => TrainSettings { epochs: Count(2), batch: Count(4), window: Some(Count(4)), ..usual },
            _ => TrainSettings { epochs: Count(4), batch: Count(1), window: Some(Count(5)), warmup: 0.01, ..usual },
        };
        let text_encoder = size.pick("FacebookAI/roberta-large", "FacebookAI/roberta-base", pretrained::MINILM);
        let inputs = Inputs::text(text_encoder).and_vision(pretrained::clip_32(size));
        let own = Self { berson: berson::Settings::at(size).own, regions: RegionSettings::of_grid(size.pick(7, 7, 2)) };
        Values { inputs, beam: Some(Count(16)), train: Some(train), own }
    }

    fn visual_input(&self) -> Option<VisualInput<'_>> {
        Some(self.regions.visual_input())
    }

    fn build(&self, ctx: &BuildContext) -> Result<Box<dyn Method>> {
        let mut berson = Berson::new(&self.berson, ctx)?;
        let width = berson.classifier.encoder.width();
        berson.images = Some(Box::new(ImageTokens {
            grid: self.regions.tokens(ctx, width, self.berson.context.dropout)?,
            sides: embedding_table(&ctx.fusion_scope("sides"), 2, width)?,
        }));
        Ok(Box::new(berson))
    }
}

struct ImageTokens {
    grid: GridTokens,
    /// Says whether a token is of the pair's first image or of its second.
    sides: Tensor,
}

impl PairTokens for ImageTokens {
    fn media(&self) -> Media {
        self.grid.reader.media()
    }

    fn forward(&self, batch: &Batch, pairs: &Pairs, pass: &Pass) -> Packed {
        let tokens = self.grid.forward(&batch.media().select(pairs.steps()), pass);
        let sides = tokens.packing.lengths().enumerate().flat_map(|(image, length)| vec![image % 2; length]);
        let marked = &tokens.rows + self.sides.index_select(0, &indices(sides, batch.device()));
        tokens.with_rows(marked).merge(vec![2; pairs.members.len()])
    }
}
