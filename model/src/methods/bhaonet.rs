//! BHAONet (Yang and Li): one pass over the whole paragraph, from whose states every ordered pair is put together and
//! pooled as in BERSON. The pointer is VOTA's.

use std::collections::HashMap;
use std::ops::Range;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use tch::Tensor;

use super::common::{BuildContext, Entry, Method, MethodConfig, PointerSettings, Values, pretrained};
use crate::compute::indices;
use crate::encoders::TextEncoder;
use crate::input::{Batch, ChoiceScope, Collator, Media, Packed, TrainBatch};
use crate::layers::{Pass, embedding_table};
use crate::ordering::{Prediction, pointer_search};
use crate::parts::{Pointer, StepVectors, ViewPooling};
use crate::settings::{Count, Inputs, Size, TrainSettings};

pub const ENTRY: Entry =
    Entry::of::<Settings>("bhaonet", "Text: one pass over the paragraph, pooled by pairs, and a pointer");

#[derive(Serialize, Deserialize)]
struct Settings {
    #[serde(flatten)]
    pointer: PointerSettings,
}

impl MethodConfig for Settings {
    fn at(size: Size) -> Values<Self> {
        Values {
            inputs: Inputs::text(pretrained::bart(size)),
            beam: Some(Count(16)),
            train: Some(TrainSettings::usual(size)),
            own: Self { pointer: PointerSettings::at(size) },
        }
    }

    fn build(&self, ctx: &BuildContext) -> Result<Box<dyn Method>> {
        let reader: Reader = Box::new(|text, batch, pass| text.encode(batch.text(), pass));
        Ok(Box::new(Bhaonet::new(&self.pointer, ctx, ctx.text_encoder()?, reader, None)?))
    }
}

/// Gives a sequence of states for each step of the batch.
pub(super) type Reader = Box<dyn Fn(&TextEncoder, &Batch, &Pass) -> Packed>;

pub(super) struct Bhaonet {
    text: TextEncoder,
    reader: Reader,
    media: Option<Media>,
    /// The embedding of a token's position in a pair, which is a summary token, the first step and the second.
    positions: Tensor,
    pooling: ViewPooling,
    pointer: Pointer,
    beam: usize,
}

/// The distinct views of some steps, as a step and its offset in the pair, and the views that each step has. A step
/// has two for each other step of its procedure, but they differ only where that other step's length does.
fn views(procedures: &[Range<usize>], lengths: &[usize]) -> (Vec<(usize, usize)>, Vec<Vec<usize>>) {
    let mut distinct = Vec::new();
    let mut numbers = HashMap::new();
    let mut of_step = Vec::new();
    for own in procedures {
        for step in own.clone() {
            let offsets = own.clone().filter(|&other| other != step).flat_map(|other| [1, 1 + lengths[other]]);
            let number = |offset| {
                *numbers.entry((step, offset)).or_insert_with(|| {
                    distinct.push((step, offset));
                    distinct.len() - 1
                })
            };
            of_step.push(offsets.map(number).collect());
        }
    }
    (distinct, of_step)
}

impl Bhaonet {
    /// `media` is what the reader takes beside the text.
    pub fn new(
        settings: &PointerSettings,
        ctx: &BuildContext,
        text: TextEncoder,
        reader: Reader,
        media: Option<Media>,
    ) -> Result<Self> {
        let width = text.width();
        Ok(Self {
            text,
            reader,
            media,
            positions: embedding_table(&ctx.fusion_scope("positions"), 2 * ctx.max_tokens + 3, width)?,
            pooling: ViewPooling::new(&ctx.fusion_scope("pooling"), width)?,
            pointer: settings.pointer(ctx, width, media.is_some())?,
            beam: ctx.beam,
        })
    }

    fn encode(&self, batch: &Batch, pass: &Pass) -> StepVectors {
        let tokens = (self.reader)(&self.text, batch, pass);
        let lengths: Vec<usize> = tokens.packing.lengths().collect();
        let (distinct, of_step) = views(batch.steps.spans(), &lengths);
        let seen = tokens.select(distinct.iter().map(|&(step, _)| step));
        let places = indices(distinct.iter().flat_map(|&(step, at)| at..at + lengths[step]), seen.rows.device());
        let seen = seen.with_rows(&seen.rows + self.positions.index_select(0, &places));
        let vectors = self.pooling.steps(&self.pooling.tokens.forward(&seen), of_step);
        StepVectors { vectors: batch.steps.of(vectors), tokens: Some(tokens) }
    }
}

impl Method for Bhaonet {
    fn collator(&self) -> Collator {
        let text = Some(self.text.format.by_procedure());
        Collator { text, media: self.media, choices: Some(ChoiceScope::AllButLast), pairs: None }
    }

    fn loss(&self, train_batch: &TrainBatch, pass: &Pass) -> Tensor {
        self.pointer.loss(&self.encode(&train_batch.batch, pass), train_batch.choices(), pass)
    }

    fn predict(&self, batch: &Batch) -> Result<Vec<Prediction>> {
        Ok(pointer_search(&batch.lengths(), self.beam, self.pointer.next_steps(self.encode(batch, &Pass::eval()))))
    }

    fn fits(&self, tokens: &[usize], _title_tokens: usize) -> bool {
        self.text.format.fits(tokens.iter().copied())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_step_is_seen_first_and_second_with_each_other_step_of_its_procedure() {
        let (distinct, of_step) = views(&[0..3, 3..5], &[2, 5, 7, 3, 4]);
        let seen = |step: usize| of_step[step].iter().map(|&view| distinct[view]).collect::<Vec<_>>();
        assert_eq!(seen(1), [(1, 1), (1, 3), (1, 1), (1, 8)]);
        assert_eq!(seen(3), [(3, 1), (3, 5)]);
        assert_eq!(distinct.len(), 3 * 3 + 2 * 2);
    }
}
