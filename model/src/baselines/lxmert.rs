//! LXMERT (Tan and Bansal, 2019) as the encoder of the pairwise model's events: a stream of text and a stream of
//! regions, which then attend to each other.
//!
//! Adapted: only the text stream is pretrained, and without a file of regions a grid stands in for the detector's.

use anyhow::Result;

use super::kit::{Entry, Kit};
use crate::encoders::{RegionFile, TextEncoder};
use crate::input::{Batch, Media, Packed, TextFormat};
use crate::layers::{BlockNames, CrossAttention, Encoder, Linear, Pass, Projection};
use crate::methods::pairwise::{Events, Pairwise};
use crate::methods::{Method, VisualInput, dim};
use crate::parts::RegionReader;

pub const ENTRY: Entry = Entry {
    is_adapted: true,
    visual: Some(VisualInput::Regions),
    judges_pairs: true,
    ..Entry::new("Text and picture: the pairwise model over two streams that cross", build)
};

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

fn build(kit: &Kit) -> Result<Box<dyn Method>> {
    let (text, regions, scope) = (kit.text_encoder()?, kit.regions()?, kit.fusing("streams"));
    let (shape, names, layers) = (*text.shape(), &BlockNames::OWN, kit.settings.fusion_layers.get());
    let cross_layer = |number| -> Result<_> {
        let scope = scope.at("cross").at(number);
        let own = |name| Encoder::new(&scope.at(name), names, &shape, 1);
        Ok((CrossAttention::new(&scope, names, &shape)?, [own("text")?, own("regions")?]))
    };
    let output = |name| Linear::new(&scope.at(name), shape.width, dim(kit.settings.width));
    let events = Lxmert {
        features: Projection::new(&scope, "features", regions.width(), shape.width)?,
        boxes: Projection::new(&scope, "boxes", RegionFile::BOX as i64, shape.width)?,
        region_layers: Encoder::new(&scope.at("regions"), names, &shape, layers)?,
        cross_layers: (0..layers).map(cross_layer).collect::<Result<_>>()?,
        outputs: [output("text_output")?, output("region_output")?],
        text,
        regions,
    };
    Ok(Box::new(Pairwise::of_events(kit.scope, events, &kit.as_pairwise(), kit.pairs)?))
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
        let regions = features.with_rows(pass.dropout(regions, self.text.shape().dropout));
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
