//! BERSON with CLIP-ViL (Wu et al., 2022): the encoder of a pair reads its two pictures after its two texts, in one
//! stream. Adapted: the pictures' grid comes from a frozen encoder, and there is no joint pre-training.

use anyhow::Result;

use super::berson::Berson;
use super::kit::{Entry, Kit};
use crate::layers::{embedding_table, indices};
use crate::methods::{Method, VisualInput};

pub const ENTRY: Entry = Entry {
    is_adapted: true,
    readings: super::berson::ENTRY.readings,
    visual: Some(VisualInput::Regions),
    ..Entry::new("Text and picture: BERSON, whose encoder also reads a pair's pictures", build)
};

fn build(kit: &Kit) -> Result<Box<dyn Method>> {
    let mut berson = Berson::new(kit)?;
    let width = berson.classifier.encoder.width();
    let grid = kit.grid_tokens(width)?;
    // Says whether a token is of the pair's first picture or of its second.
    let sides = embedding_table(&kit.fusing("sides"), 2, width)?;
    berson.pictures = Some(Box::new(move |steps, pairs, pass| {
        let tokens = grid.forward(&pairs.iter().flat_map(|&(a, b)| [&steps[a], &steps[b]]).collect::<Vec<_>>(), pass);
        let side = tokens.packing.lengths().enumerate().flat_map(|(picture, length)| vec![picture % 2; length]);
        let marked = &tokens.rows + sides.index_select(0, &indices(side, sides.device()));
        tokens.with_rows(marked).merge(vec![2; pairs.len()])
    }));
    Ok(Box::new(berson))
}
