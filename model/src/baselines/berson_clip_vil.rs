//! BERSON with CLIP-ViL (Wu et al., 2022): the encoder of a pair reads its two pictures after its two texts, in one
//! stream. Adapted: the pictures' grid comes from a frozen encoder, and there is no joint pre-training.

use anyhow::Result;
use tch::Tensor;

use super::berson::{Berson, PairTokens};
use super::kit::{Entry, Kit};
use crate::compute::indices;
use crate::input::{Batch, Media, Packed, Pairs};
use crate::layers::{Pass, embedding_table};
use crate::methods::{Method, VisualInput};
use crate::parts::GridTokens;

pub const ENTRY: Entry = Entry {
    is_adapted: true,
    readings: super::berson::ENTRY.readings,
    visual: Some(VisualInput::Regions),
    ..Entry::new("Text and picture: BERSON, whose encoder also reads a pair's pictures", build)
};

struct Pictures {
    grid: GridTokens,
    /// Says whether a token is of the pair's first picture or of its second.
    sides: Tensor,
}

fn build(kit: &Kit) -> Result<Box<dyn Method>> {
    let mut berson = Berson::new(kit)?;
    let width = berson.classifier.encoder.width();
    let pictures = Pictures { grid: kit.grid_tokens(width)?, sides: embedding_table(&kit.fusing("sides"), 2, width)? };
    berson.pictures = Some(Box::new(pictures));
    Ok(Box::new(berson))
}

impl PairTokens for Pictures {
    fn media(&self) -> Media {
        self.grid.reader.media()
    }

    fn forward(&self, batch: &Batch, pairs: &Pairs, pass: &Pass) -> Packed {
        let tokens = self.grid.forward(&batch.media().select(pairs.steps()), pass);
        let sides = tokens.packing.lengths().enumerate().flat_map(|(picture, length)| vec![picture % 2; length]);
        let marked = &tokens.rows + self.sides.index_select(0, &indices(sides, batch.device()));
        tokens.with_rows(marked).merge(vec![2; pairs.members.len()])
    }
}
