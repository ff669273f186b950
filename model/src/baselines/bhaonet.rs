//! BHAONet (Yang and Li): one pass over the whole paragraph, from whose states every ordered pair is put together and
//! pooled as in BERSON. The pointer is VOTA's.

use std::collections::HashMap;

use anyhow::Result;
use tch::Tensor;

use super::kit::{Entry, Kit};
use crate::encoders::TextEncoder;
use crate::layers::{Packed, Pass, embedding_table, indices};
use crate::methods::{Example, Method, NextSteps, Step, dim, paragraphs, unzip};
use crate::ordering::{Prediction, pointer_search};
use crate::parts::{Pointer, StepVectors, ViewPooling};

pub const ENTRY: Entry = Entry::new("Text: one pass over the paragraph, pooled by pairs, and a pointer", build);

/// Gives a sequence of states for each step of the procedures.
pub(super) type Reader = Box<dyn Fn(&TextEncoder, &[&[Step]], &Pass) -> Packed>;

pub(super) struct Bhaonet {
    text: TextEncoder,
    reader: Reader,
    /// Of a token within a pair, which is laid out as a summary, the first step and the second.
    positions: Tensor,
    pooling: ViewPooling,
    pointer: Pointer,
    beam: usize,
}

fn build(kit: &Kit) -> Result<Box<dyn Method>> {
    let reader: Reader = Box::new(|text, procedures, pass| text.encode(&paragraphs(procedures), pass));
    Ok(Box::new(Bhaonet::new(kit, kit.text_encoder()?, reader, false)?))
}

/// The distinct views of some steps, as a step and its offset in the pair, and the views that each step has. A step
/// has two for each other step of its procedure, but they differ only where that other step's length does.
fn views(procedures: &[&[Step]], lengths: &[usize]) -> (Vec<(usize, usize)>, Vec<Vec<usize>>) {
    let (mut distinct, mut numbers, mut of_step) = (Vec::new(), HashMap::new(), Vec::new());
    for steps in procedures {
        let own = of_step.len()..of_step.len() + steps.len();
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
    pub fn new(kit: &Kit, text: TextEncoder, reader: Reader, relation_term: bool) -> Result<Self> {
        let (settings, width) = (kit.settings, text.width());
        Ok(Self {
            text,
            reader,
            positions: embedding_table(&kit.fusing("positions"), 2 * dim(settings.inputs.max_tokens) + 3, width)?,
            pooling: ViewPooling::new(&kit.fusing("pooling"), width)?,
            pointer: kit.pointer(width, relation_term)?,
            beam: settings.beam.get(),
        })
    }

    fn encode(&self, procedures: &[&[Step]], pass: &Pass) -> StepVectors {
        let tokens = (self.reader)(&self.text, procedures, pass);
        let lengths: Vec<usize> = tokens.packing.lengths().collect();
        let (distinct, of_step) = views(procedures, &lengths);
        let seen = tokens.select(distinct.iter().map(|&(step, _)| step));
        let places = indices(distinct.iter().flat_map(|&(step, at)| at..at + lengths[step]), seen.rows.device());
        let seen = seen.with_rows(&seen.rows + self.positions.index_select(0, &places));
        let vectors = self.pooling.steps(&self.pooling.tokens.forward(&seen), &of_step);
        StepVectors { vectors: Packed::new(vectors, procedures.iter().map(|steps| steps.len())), tokens: Some(tokens) }
    }
}

impl Method for Bhaonet {
    fn loss(&self, batch: &[Example], pass: &Pass) -> Tensor {
        let (procedures, truths) = unzip(batch);
        self.pointer.loss(&self.encode(&procedures, pass), &truths, pass)
    }

    fn predict(&self, steps: &[Step]) -> Prediction {
        pointer_search(steps.len(), self.beam, self.pointer.next_steps(self.encode(&[steps], &Pass::eval())))
    }

    fn next_steps(&self, steps: &[Step]) -> Option<NextSteps<'_>> {
        Some(self.pointer.next_steps(self.encode(&[steps], &Pass::eval())))
    }

    fn fits(&self, tokens: &[usize]) -> bool {
        self.text.fits(tokens.iter().copied())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_step_is_seen_first_and_second_with_each_other_step_of_its_procedure() {
        let (three, two) = (vec![Step::default(); 3], vec![Step::default(); 2]);
        let (distinct, of_step) = views(&[&three, &two], &[2, 5, 7, 3, 4]);
        let seen = |step: usize| of_step[step].iter().map(|&view| distinct[view]).collect::<Vec<_>>();
        assert_eq!(seen(1), [(1, 1), (1, 3), (1, 1), (1, 8)]);
        assert_eq!(seen(3), [(3, 1), (3, 5)]);
        assert_eq!(distinct.len(), 3 * 3 + 2 * 2);
    }
}
