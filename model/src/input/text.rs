//! Steps as a text encoder reads them: alone, in pairs, or as one paragraph.

use std::ops::Range;

use tch::{Device, Tensor};

use super::{Name, Packed, Selection, Step};
use crate::compute::indices;

/// The positions that cutting leaves a step at the least, with its separator.
const FEWEST_POSITIONS: usize = 8;

/// Lays out the text of a batch's procedures.
pub type Arrangement = Box<dyn Fn(&[Vec<Step>], Device) -> Layout + Send + Sync>;

/// Sequences of the form `<s> step </s> step </s> ...`, on the device.
pub struct Layout {
    /// Its rows are token numbers.
    pub tokens: Packed,
    /// `[tokens]`, for pairs: 1 where a token is of the second step.
    pub segments: Option<Tensor>,
    /// Where each step and its separator lie among the tokens.
    pub steps: Vec<Range<usize>>,
    step_rows: Selection,
    /// For each sequence, its steps.
    pub step_counts: Vec<usize>,
    /// For each paragraph, its sequences.
    pub parts: Vec<usize>,
}

impl Layout {
    /// A sequence for each step, out of one row for each token.
    pub fn steps_of(&self, states: &Packed) -> Packed {
        self.step_rows.of(&states.rows)
    }

    /// Each step is a sequence of its own, which has no start and ends with `closing`.
    pub fn of_bare_steps(procedures: &[Vec<Step>], closing: u32, device: Device) -> Self {
        let mut draft = Draft::default();
        for step in procedures.iter().flatten() {
            draft.append(&[], [&step.tokens[..]], closing);
        }
        draft.send(device)
    }
}

/// A [`Layout`] on the host.
#[derive(Default)]
struct Draft {
    tokens: Vec<u32>,
    sequences: Vec<Range<usize>>,
    steps: Vec<Range<usize>>,
    step_counts: Vec<usize>,
    parts: Vec<usize>,
}

impl Draft {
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

    fn send(self, device: Device) -> Layout {
        let tokens = indices(self.tokens.iter().map(|&token| token as usize), device);
        let name_of = |span: &Range<usize>| Name::of_tokens(&self.tokens[span.clone()]);
        Layout {
            tokens: Packed::new(tokens, self.sequences.iter().map(Range::len))
                .named(self.sequences.iter().map(name_of)),
            segments: None,
            step_rows: Selection::new(self.steps.iter().cloned(), device).named(self.steps.iter().map(name_of)),
            steps: self.steps,
            step_counts: self.step_counts,
            parts: self.parts,
        }
    }
}

/// All that laying out needs to know of an encoder.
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

    /// Whether any `together` of these steps do.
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
    pub fn by_procedure(self) -> Arrangement {
        Box::new(move |procedures, device| {
            self.paragraphs(procedures.iter().map(|steps| steps.iter().map(|step| &step.tokens).collect()), device)
        })
    }

    /// Each procedure is a paragraph that opens with its title. Where that is too long, it is parted into several in the
    /// order shown, each under the title. So only a step that does not fit by itself is cut.
    pub fn under_titles(self) -> Arrangement {
        Box::new(move |procedures, device| {
            let mut draft = Draft::default();
            for steps in procedures {
                let title = &steps[0].title;
                let opening =
                    [&[self.start], &title[..title.len().min(self.max_length / 2)], &[self.separator]].concat();
                let parts = parted(steps, self.max_length.saturating_sub(opening.len()));
                draft.parts.push(parts.len());
                parts.into_iter().for_each(|part| draft.append(&opening, part, self.separator));
            }
            draft.send(device)
        })
    }

    /// Each step is a paragraph.
    pub fn by_step(self) -> Arrangement {
        Box::new(move |procedures, device| {
            self.paragraphs(procedures.iter().flatten().map(|step| vec![&step.tokens]), device)
        })
    }

    /// If a paragraph is too long, its longest steps are cut, all to one length. If it has so many steps that little
    /// would be left of them, it is first parted into equal paragraphs, in the order shown.
    pub fn paragraphs(self, paragraphs: impl IntoIterator<Item = Vec<impl AsRef<[u32]>>>, device: Device) -> Layout {
        let most_steps = (self.max_length.saturating_sub(1) / FEWEST_POSITIONS).max(1);
        let mut draft = Draft::default();
        for steps in paragraphs {
            let steps: Vec<&[u32]> = steps.iter().map(AsRef::as_ref).collect();
            let fits = self.fits(steps.iter().map(|step| step.len()));
            let part_count = if fits { 1 } else { steps.len().div_ceil(most_steps) };
            let parts = steps.chunks(steps.len().div_ceil(part_count));
            draft.parts.push(parts.len());
            parts.for_each(|part| self.append(part, &mut draft));
        }
        draft.send(device)
    }

    /// `[CLS] a [SEP] b [SEP]`, with `b` as the second segment.
    pub fn pairs<'a>(self, pairs: impl IntoIterator<Item = [&'a [u32]; 2]>, device: Device) -> Layout {
        let mut draft = Draft::default();
        pairs.into_iter().for_each(|pair| self.append(&pair, &mut draft));
        let mut segments = vec![0; draft.tokens.len()];
        for pair in draft.steps.chunks(2) {
            segments[pair[1].clone()].fill(1);
        }
        Layout { segments: Some(indices(segments, device)), ..draft.send(device) }
    }

    fn append(self, steps: &[&[u32]], draft: &mut Draft) {
        let kept = self.longest_fitting_step(steps);
        draft.append(&[self.start], steps.iter().map(|step| &step[..kept.min(step.len())]), self.separator);
    }

    /// The largest number of tokens that a step may keep, for the paragraph to fit.
    fn longest_fitting_step(self, steps: &[&[u32]]) -> usize {
        let longest = steps.iter().map(|step| step.len()).max().unwrap_or(0);
        (0..=longest).rev().find(|&kept| self.fits(steps.iter().map(|step| step.len().min(kept)))).unwrap_or(0)
    }
}

/// Runs of steps that each take at most `room` positions, with their separators.
fn parted(steps: &[Step], room: usize) -> Vec<Vec<&[u32]>> {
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
