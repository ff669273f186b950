//! LXMERT (Tan and Bansal, 2019) as the encoder of the pairwise model's events: a stream of text and a stream of
//! regions, which then attend to each other.
//!
//! Adapted: only the text stream is pretrained, and without a file of regions a grid stands in for the detector's.

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::common::{BuildContext, Entry, Method, MethodConfig, RegionSettings, Values};
use super::pairwise::{self, Events, OverRegions};
use crate::encoders::{RegionFile, TextEncoder};
use crate::input::{Batch, Media, Packed, TextFormat};
use crate::layers::{BlockNames, CrossAttention, Encoder, Linear, Pass, Projection};
use crate::parts::RegionReader;
use crate::settings::{Count, DatasetKind, Inputs, LayerCount, Size, VisualInput};

pub const ENTRY: Entry = Entry {
    dataset: DatasetKind::Pairs,
    needs_media: true,
    is_adapted: true,
    judges_pairs: true,
    files: RegionSettings::FILES,
    ..Entry::of::<Settings>("lxmert", "Text and image: the pairwise model over two streams that cross")
};

#[derive(Serialize, Deserialize)]
struct Settings {
    /// The layers of the region stream. There are as many cross-modal layers.
    fusion_layers: LayerCount,
    #[serde(flatten)]
    pairs: OverRegions,
}

impl MethodConfig for Settings {
    fn at(size: Size) -> Values<Self> {
        let own = Self { fusion_layers: Count(size.pick(5, 5, 1)), pairs: OverRegions::at(size) };
        let mut values = pairwise::values(size, own);
        if size == Size::Cpu
            && let Some(train) = &mut values.train
        {
            train.fusion_rate = 3e-4;
        }
        values
    }

    fn validate(&self, _: &Inputs) -> Result<()> {
        self.pairs.validate()
    }

    fn visual_input(&self) -> Option<VisualInput<'_>> {
        Some(self.pairs.regions.visual_input())
    }

    fn build(&self, ctx: &BuildContext) -> Result<Box<dyn Method>> {
        self.pairs.build(ctx, Lxmert::new(self, ctx)?)
    }
}

struct Lxmert {
    text: TextEncoder,
    regions: RegionReader,
    features: Projection,
    boxes: Projection,
    region_layers: Encoder,
    /// Both directions share the attention. Each stream then has a block of its own.
    cross_layers: Vec<(CrossAttention, [Encoder; 2])>,
    outputs: [Linear; 2],
}

impl Lxmert {
    fn new(settings: &Settings, ctx: &BuildContext) -> Result<Self> {
        let text = ctx.text_encoder()?;
        let regions = settings.pairs.regions.reader(ctx)?;
        let scope = ctx.fusion_scope("streams");
        let shape = *text.shape();
        let names = &BlockNames::OWN;
        let layers = settings.fusion_layers.get();
        let cross_layer = |number| -> Result<_> {
            let scope = scope.at("cross").at(number);
            let own = |name| Encoder::new(&scope.at(name), names, &shape, 1);
            Ok((CrossAttention::new(&scope, names, &shape)?, [own("text")?, own("regions")?]))
        };
        let output = |name| Linear::new(&scope.at(name), shape.width, settings.pairs.head.width.dim());
        Ok(Self {
            features: Projection::new(&scope, "features", regions.width(), shape.width)?,
            boxes: Projection::new(&scope, "boxes", RegionFile::BOX as i64, shape.width)?,
            region_layers: Encoder::new(&scope.at("regions"), names, &shape, layers)?,
            cross_layers: (0..layers).map(cross_layer).collect::<Result<_>>()?,
            outputs: [output("text_output")?, output("region_output")?],
            text,
            regions,
        })
    }
}

impl Events for Lxmert {
    fn text_format(&self) -> Option<TextFormat> {
        Some(self.text.format)
    }

    fn media(&self) -> Option<Media> {
        Some(self.regions.media())
    }

    fn modalities(&self) -> usize {
        2
    }

    fn forward(&self, batch: &Batch, pass: &Pass) -> Vec<Packed> {
        let (features, boxes) = self.regions.read(batch.media());
        let regions = (self.features.forward(&features.rows) + self.boxes.forward(&boxes)) / 2.0;
        let regions = features.with_rows(pass.dropout(regions, &features.packing, self.text.shape().dropout));
        let apart = [self.text.encode(batch.text(), pass), self.region_layers.forward(regions, pass)];
        let crossed = self.cross_layers.iter().fold(apart, |streams, (attention, own)| {
            [0, 1].map(|side| own[side].forward(attention.forward(&streams[side], &streams[1 - side], pass), pass))
        });
        crossed
            .iter()
            .zip(&self.outputs)
            .map(|(stream, output)| stream.with_rows(output.forward(&stream.rows)))
            .collect()
    }
}
