//! Steps as a pretrained text encoder reads them: alone, in pairs, or as one paragraph.

use std::ops::Range;
use std::path::Path;

use anyhow::{Result, ensure};
use tch::Tensor;

use super::Tokenizer;
use super::bert::{Config, Network, WordTable};
use crate::layers::{BlockShape, Packed, Pass};
use crate::weights::Scope;

/// The positions that cutting leaves a step at the least, with its separator.
const FEWEST_POSITIONS: usize = 8;

pub struct TextEncoder {
    network: Network,
    start: u32,
    separator: u32,
}

/// Sequences of the form `<s> step </s> step </s> ...`, end to end.
#[derive(Default)]
pub struct Layout {
    pub tokens: Vec<u32>,
    /// For each sequence, its tokens and its steps.
    pub lengths: Vec<usize>,
    pub step_counts: Vec<usize>,
    /// For each paragraph, its sequences.
    pub parts: Vec<usize>,
    /// Where each step and its separator lie among the tokens.
    pub steps: Vec<Range<usize>>,
    /// For each token of a pair, whether it is of the second step.
    segments: Option<Vec<usize>>,
}

impl Layout {
    /// A sequence for each step, out of one row for each token.
    pub fn steps_of(&self, states: &Packed) -> Packed {
        Packed::gather(&states.rows, &self.steps.iter().cloned().map(Vec::from_iter).collect::<Vec<_>>())
    }
}

impl TextEncoder {
    /// Starts from the weights in `folder` if `scope` is fresh; a saved model has its own.
    pub fn open(scope: &Scope, folder: &Path) -> Result<Self> {
        let (network, tokenizer) = (Config::load(scope, folder, Network::new)?, Tokenizer::open(folder)?);
        let (tokens, rows) = (tokenizer.size(), network.words.0.size()[0] as usize);
        ensure!(tokens <= rows, "the tokenizer in {} has {tokens} tokens, but the model has {rows}", folder.display());
        Ok(Self { network, start: tokenizer.start, separator: tokenizer.separator })
    }

    pub fn width(&self) -> i64 {
        self.network.shape.width
    }

    pub fn shape(&self) -> &BlockShape {
        &self.network.shape
    }

    pub fn words(&self) -> &WordTable {
        &self.network.words
    }

    /// Whether steps of these lengths fit in one paragraph as they are.
    pub fn fits(&self, lengths: impl IntoIterator<Item = usize>) -> bool {
        lengths.into_iter().map(|length| length + 1).sum::<usize>() < self.network.placing.max_length()
    }

    /// Whether any `together` of these steps do.
    pub fn fits_any(&self, together: usize, lengths: &[usize]) -> bool {
        let mut lengths = lengths.to_vec();
        lengths.sort_unstable();
        self.fits(lengths.into_iter().rev().take(together))
    }

    /// If a paragraph is too long, its longest steps are cut, all to one length. If it has so many steps that little
    /// would be left of them, it is first parted into equal paragraphs, in the order shown.
    pub fn paragraphs(&self, paragraphs: &[Vec<&[u32]>]) -> Layout {
        let mut layout = Layout::default();
        let most_steps = (self.network.placing.max_length().saturating_sub(1) / FEWEST_POSITIONS).max(1);
        for steps in paragraphs {
            let parts =
                if self.fits(steps.iter().map(|step| step.len())) { 1 } else { steps.len().div_ceil(most_steps) };
            let parts = steps.chunks(steps.len().div_ceil(parts));
            layout.parts.push(parts.len());
            parts.for_each(|part| self.append(part, &mut layout));
        }
        layout
    }

    /// `[CLS] a [SEP] b [SEP]`, with `b` as the second segment.
    pub fn pairs<'a>(&self, pairs: impl IntoIterator<Item = [&'a [u32]; 2]>) -> Layout {
        let mut layout = Layout::default();
        pairs.into_iter().for_each(|pair| self.append(&pair, &mut layout));
        let mut segments = vec![0; layout.tokens.len()];
        layout.steps.chunks(2).for_each(|pair| segments[pair[1].clone()].fill(1));
        Layout { segments: Some(segments), ..layout }
    }

    fn append(&self, steps: &[&[u32]], layout: &mut Layout) {
        let (kept, first) = (longest_fitting_step(steps, self.network.placing.max_length()), layout.tokens.len());
        layout.tokens.push(self.start);
        for step in steps {
            let start = layout.tokens.len();
            layout.tokens.extend(step.iter().take(kept).chain([&self.separator]));
            layout.steps.push(start..layout.tokens.len());
        }
        layout.lengths.push(layout.tokens.len() - first);
        layout.step_counts.push(steps.len());
    }

    /// What the first layer takes. Other tokens, such as a picture's, may be joined to it before [`Self::run`].
    pub fn embed(&self, layout: &Layout, pass: &Pass) -> Packed {
        self.embed_vectors(self.words().look_up(&layout.tokens), layout, pass)
    }

    /// The same, with `words` in the place of the layout's own word vectors.
    pub fn embed_vectors(&self, words: Tensor, layout: &Layout, pass: &Pass) -> Packed {
        let words = Packed::new(words, layout.lengths.iter().copied());
        self.network.placing.forward(&words, layout.segments.as_deref(), pass)
    }

    pub fn run(&self, embedded: Packed, pass: &Pass) -> Packed {
        self.network.layers.forward(embedded, pass)
    }

    /// A sequence for each step of the paragraphs: the states of its tokens and of its `</s>`.
    pub fn encode(&self, paragraphs: &[Vec<&[u32]>], pass: &Pass) -> Packed {
        let layout = self.paragraphs(paragraphs);
        layout.steps_of(&self.run(self.embed(&layout, pass), pass))
    }
}

/// The largest number of tokens that a step may keep, for the paragraph to fit in `max_length`.
fn longest_fitting_step(steps: &[&[u32]], max_length: usize) -> usize {
    // One position goes to the start token.
    let fits = |kept: usize| steps.iter().map(|step| step.len().min(kept) + 1).sum::<usize>() < max_length;
    let longest = steps.iter().map(|step| step.len()).max().unwrap_or(0);
    (0..=longest).rev().find(|&kept| fits(kept)).unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_paragraph_loses_the_ends_of_its_longest_steps_and_no_step() {
        let steps: [&[u32]; 3] = [&[7; 2], &[7; 10], &[7; 30]];
        assert_eq!(longest_fitting_step(&steps, 46), 30);
        assert_eq!(longest_fitting_step(&steps, 45), 29);
        // 1 + (2 + 1) + (5 + 1) + (5 + 1) = 16
        assert_eq!(longest_fitting_step(&steps, 17), 5);
    }
}
