//! Steps as a text encoder reads them: alone, in pairs, or as one paragraph.

use std::ops::Range;

use tch::{Device, Tensor};

use super::{DropoutSeed, Packed, Selection, Step};
use crate::compute::indices;

/// Truncation leaves each step at least this many positions, including its separator.
const FEWEST_POSITIONS: usize = 8;

/// Collates the text of a batch's procedures.
pub type TextCollator = Box<dyn Fn(&[Vec<Step>], Device) -> TextBatch + Send + Sync>;

/// Sequences of the form `<s> step </s> step </s> ...`, on the device.
pub struct TextBatch {
    /// Its rows are token ids.
    pub tokens: Packed,
    /// `[tokens]`: BERT's `token_type_ids` for pairs, which are 1 in the second step.
    pub segments: Option<Tensor>,
    /// Where each step and its separator lie among the tokens.
    pub steps: Vec<Range<usize>>,
    step_rows: Selection,
    /// The number of steps in each sequence.
    pub step_counts: Vec<usize>,
    /// The number of sequences into which each paragraph was split.
    pub parts: Vec<usize>,
}

impl TextBatch {
    /// Regroups the encoder's states into a sequence for each step.
    pub fn steps_of(&self, states: &Packed) -> Packed {
        self.step_rows.of(&states.rows)
    }

    /// Each step is a sequence of its own, which has no start and ends with `closing`.
    pub fn of_bare_steps(procedures: &[Vec<Step>], closing: u32, device: Device) -> Self {
        let mut builder = TextBatchBuilder::default();
        for step in procedures.iter().flatten() {
            builder.append(&[], [&step.tokens[..]], closing);
        }
        builder.send(device)
    }
}

/// A [`TextBatch`] on the host.
#[derive(Default)]
struct TextBatchBuilder {
    tokens: Vec<u32>,
    sequences: Vec<Range<usize>>,
    steps: Vec<Range<usize>>,
    step_counts: Vec<usize>,
    parts: Vec<usize>,
}

impl TextBatchBuilder {
    fn append<'a>(&mut self, opening: &[u32], steps: impl IntoIterator<Item = &'a [u32]>, separator: u32) {
        let tokens_before = self.tokens.len();
        let steps_before = self.steps.len();
        self.tokens.extend(opening);
        for step in steps {
            let first = self.tokens.len();
            self.tokens.extend(step);
            self.tokens.push(separator);
            self.steps.push(first..self.tokens.len());
        }
        self.sequences.push(tokens_before..self.tokens.len());
        self.step_counts.push(self.steps.len() - steps_before);
    }

    fn send(self, device: Device) -> TextBatch {
        let tokens = indices(self.tokens.iter().map(|&token| token as usize), device);
        let seed_of = |span: &Range<usize>| DropoutSeed::of_tokens(&self.tokens[span.clone()]);
        TextBatch {
            tokens: Packed::new(tokens, self.sequences.iter().map(Range::len))
                .with_seeds(self.sequences.iter().map(seed_of)),
            segments: None,
            step_rows: Selection::new(self.steps.iter().cloned(), device).with_seeds(self.steps.iter().map(seed_of)),
            steps: self.steps,
            step_counts: self.step_counts,
            parts: self.parts,
        }
    }
}

/// What collation needs to know about a text encoder.
#[derive(Clone, Copy)]
pub struct TextFormat {
    /// `[CLS]` or `<s>`.
    pub start: u32,
    /// `[SEP]` or `</s>`.
    pub separator: u32,
    /// The most tokens in one sequence.
    pub max_length: usize,
}

impl TextFormat {
    /// Whether steps of these lengths fit in one paragraph as they are.
    pub fn fits(self, lengths: impl IntoIterator<Item = usize>) -> bool {
        lengths.into_iter().map(|length| length + 1).sum::<usize>() < self.max_length
    }

    /// Whether every choice of `together` steps fits in one paragraph.
    pub fn fits_any(self, together: usize, lengths: &[usize]) -> bool {
        let mut lengths = lengths.to_vec();
        lengths.sort_unstable();
        self.fits(lengths.into_iter().rev().take(together))
    }

    /// Whether [`Self::under_titles`] keeps every token of steps of these lengths.
    pub fn fits_under_title(self, title: usize, lengths: &[usize]) -> bool {
        lengths.iter().all(|&length| self.fits([title.min(self.max_length / 2), length]))
    }

    /// Each procedure is a paragraph.
    pub fn by_procedure(self) -> TextCollator {
        Box::new(move |procedures, device| {
            self.paragraphs(procedures.iter().map(|steps| steps.iter().map(|step| &step.tokens).collect()), device)
        })
    }

    /// Each procedure is a paragraph that opens with its title. One that is too long is split into several, each under
    /// the title. So a step is truncated only if it does not fit by itself.
    pub fn under_titles(self) -> TextCollator {
        Box::new(move |procedures, device| {
            let mut builder = TextBatchBuilder::default();
            for steps in procedures {
                let title = &steps[0].title;
                let opening =
                    [&[self.start], &title[..title.len().min(self.max_length / 2)], &[self.separator]].concat();
                let parts = split_to_fit(steps, self.max_length.saturating_sub(opening.len()));
                builder.parts.push(parts.len());
                parts.into_iter().for_each(|part| builder.append(&opening, part, self.separator));
            }
            builder.send(device)
        })
    }

    /// Each step is a paragraph.
    pub fn by_step(self) -> TextCollator {
        Box::new(move |procedures, device| {
            self.paragraphs(procedures.iter().flatten().map(|step| vec![&step.tokens]), device)
        })
    }

    /// If a paragraph is too long, its longest steps are truncated to one length. If it has so many steps that little
    /// would be left of them, it is first split into equal paragraphs.
    pub fn paragraphs(self, paragraphs: impl IntoIterator<Item = Vec<impl AsRef<[u32]>>>, device: Device) -> TextBatch {
        let most_steps = (self.max_length.saturating_sub(1) / FEWEST_POSITIONS).max(1);
        let mut builder = TextBatchBuilder::default();
        for steps in paragraphs {
            let steps: Vec<&[u32]> = steps.iter().map(AsRef::as_ref).collect();
            let fits = self.fits(steps.iter().map(|step| step.len()));
            let part_count = if fits { 1 } else { steps.len().div_ceil(most_steps) };
            let parts = steps.chunks(steps.len().div_ceil(part_count));
            builder.parts.push(parts.len());
            parts.for_each(|part| self.append(part, &mut builder));
        }
        builder.send(device)
    }

    /// `[CLS] a [SEP] b [SEP]`, with `b` as the second segment.
    pub fn pairs<'a>(self, pairs: impl IntoIterator<Item = [&'a [u32]; 2]>, device: Device) -> TextBatch {
        let mut builder = TextBatchBuilder::default();
        pairs.into_iter().for_each(|pair| self.append(&pair, &mut builder));
        let mut segments = vec![0; builder.tokens.len()];
        for pair in builder.steps.chunks(2) {
            segments[pair[1].clone()].fill(1);
        }
        TextBatch { segments: Some(indices(segments, device)), ..builder.send(device) }
    }

    fn append(self, steps: &[&[u32]], builder: &mut TextBatchBuilder) {
        let kept = self.longest_fitting_step(steps);
        builder.append(&[self.start], steps.iter().map(|step| &step[..kept.min(step.len())]), self.separator);
    }

    /// The largest number of tokens that a step may keep, for the paragraph to fit.
    fn longest_fitting_step(self, steps: &[&[u32]]) -> usize {
        let longest = steps.iter().map(|step| step.len()).max().unwrap_or(0);
        (0..=longest).rev().find(|&kept| self.fits(steps.iter().map(|step| step.len().min(kept)))).unwrap_or(0)
    }
}

/// Runs of steps that each take at most `room` positions, with their separators.
fn split_to_fit(steps: &[Step], room: usize) -> Vec<Vec<&[u32]>> {
    let mut parts: Vec<Vec<&[u32]>> = Vec::new();
    for step in steps {
        let tokens = &step.tokens[..step.tokens.len().min(room.saturating_sub(1))];
        let has_room =
            |part: &&mut Vec<&[u32]>| part.iter().map(|own| own.len() + 1).sum::<usize>() + tokens.len() < room;
        match parts.last_mut().filter(has_room) {
            Some(part) => part.push(tokens),
            None => parts.push(vec![tokens]),
        }
    }
    parts
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_paragraph_loses_the_ends_of_its_longest_steps_and_no_step() {
        let steps: [&[u32]; 3] = [&[7; 2], &[7; 10], &[7; 30]];
        let kept = |max_length| TextFormat { start: 0, separator: 1, max_length }.longest_fitting_step(&steps);
        assert_eq!(kept(46), 30);
        assert_eq!(kept(45), 29);
        // 1 + (2 + 1) + (5 + 1) + (5 + 1) = 16
        assert_eq!(kept(17), 5);
    }

    #[test]
    fn under_titles_a_long_procedure_is_parted_and_keeps_its_tokens() {
        let step = |length| Step { title: vec![9, 9], tokens: vec![7; length], ..Step::default() };
        let format = TextFormat { start: 0, separator: 1, max_length: 12 };
        let layout = format.under_titles()(&[[3, 3, 0, 30].map(step).into()], Device::Cpu);
        assert_eq!(layout.tokens.packing.lengths().collect::<Vec<_>>(), [12, 5, 12]);
        assert_eq!(layout.steps, [4..8, 8..12, 16..17, 21..29]);
    }
}
