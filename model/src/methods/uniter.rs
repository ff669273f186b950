//! UNITER (Chen et al., 2020) as the encoder of the pairwise model's events: one stream over words and regions.
//!
//! Adapted: the stream starts from a text encoder, and without a file of regions a grid stands in for the detector's.

use anyhow::Result;
use serde::{Deserialize, Serialize};
use tch::Tensor;

use super::common::{BuildContext, Entry, Method, MethodConfig, RegionSettings, Values};
use super::pairwise::{self, Events, OverRegions};
use crate::encoders::TextEncoder;
use crate::input::{Batch, Media, Packed, TextFormat};
use crate::layers::{LayerNorm, Linear, Pass, Projection, embedding_table};
use crate::parts::RegionReader;
use crate::settings::{DatasetKind, Inputs, Size, VisualInput};

pub const ENTRY: Entry = Entry {
    dataset: DatasetKind::Pairs,
    needs_media: true,
    is_adapted: true,
    judges_pairs: true,
    files: RegionSettings::FILES,
    ..Entry::of::<Settings>("uniter", "Text and image: the pairwise model over one stream of words and regions")
};

#[derive(Serialize, Deserialize)]
struct Settings {
    #[serde(flatten)]
    pairs: OverRegions,
}

impl MethodConfig for Settings {
    fn at(size: Size) -> Values<Self> {
        pairwise::values(size, Self { pairs: OverRegions::at(size) })
    }

    fn validate(&self, _: &Inputs) -> Result<()> {
        self.pairs.validate()
    }

    fn visual_input(&self) -> Option<VisualInput<'_>> {
        Some(self.pairs.regions.visual_input())
    }

    fn build(&self, ctx: &BuildContext) -> Result<Box<dyn Method>> {
        self.pairs.build(ctx, Uniter::new(&self.pairs, ctx)?)
    }
}

struct Uniter {
    text: TextEncoder,
    regions: RegionReader,
    features: Projection,
    geometry: Projection,
    /// Marks a token as a region's.
    kind: Tensor,
    norm: LayerNorm,
    output: Linear,
}

impl Uniter {
    fn new(settings: &OverRegions, ctx: &BuildContext) -> Result<Self> {
        let text = ctx.text_encoder()?;
        let scope = ctx.fusion_scope("regions");
        let regions = settings.regions.reader(ctx)?;
        let width = text.width();
        Ok(Self {
            features: Projection::new(&scope, "features", regions.width(), width)?,
            geometry: Projection::new(&scope, "geometry", 7, width)?,
            kind: embedding_table(&scope.at("kind"), 1, width)?,
            norm: LayerNorm::new(&scope.at("norm"), width, LayerNorm::EPSILON)?,
            output: Linear::new(&ctx.fusion_scope("output"), width, settings.head.width.dim())?,
            text,
            regions,
        })
    }
}

/// `[regions, 7]`: each box, its width and height, and its area.
fn geometry(boxes: &Tensor) -> Tensor {
    let sides = boxes.narrow(1, 2, 2) - boxes.narrow(1, 0, 2);
    Tensor::cat(&[boxes, &sides, &(sides.narrow(1, 0, 1) * sides.narrow(1, 1, 1))], 1)
}

impl Events for Uniter {
    fn text_format(&self) -> Option<TextFormat> {
        Some(self.text.format)
    }

    fn media(&self) -> Option<Media> {
        Some(self.regions.media())
    }

    fn modalities(&self) -> usize {
        1
    }

    fn forward(&self, batch: &Batch, pass: &Pass) -> Vec<Packed> {
        let (features, boxes) = self.regions.read(batch.media());
        let regions = self.features.forward(&features.rows) + self.geometry.forward(&geometry(&boxes)) + &self.kind;
        let regions =
            features.with_rows(pass.dropout(self.norm.forward(&regions), &features.packing, self.text.shape().dropout));
        let words = self.text.embed(batch.text(), pass);
        let states = self.text.run(words.join(&regions), pass);
        vec![states.with_rows(self.output.forward(&states.rows))]
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::compute::read;

    #[test]
    fn a_region_is_placed_by_seven_numbers() {
        let found = geometry(&Tensor::from_slice(&[0.25f32, 0.5, 0.75, 0.75]).view([1, 4]));
        assert_eq!(read(&found), [0.25, 0.5, 0.75, 0.75, 0.5, 0.25, 0.125]);
    }
}
