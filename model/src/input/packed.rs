//! Packed sequences of vectors, which are concatenated without padding.

use std::ops::Range;

use tch::{Device, Tensor};

use super::{DropoutSeed, Packing};
use crate::compute::indices;

/// The indices of a gather into new sequences. A loader thread can make them before the rows exist.
pub struct Selection {
    numbers: Tensor,
    packing: Packing,
}

impl Selection {
    pub fn new(sequences: impl IntoIterator<Item = impl IntoIterator<Item = usize>>, device: Device) -> Self {
        let mut numbers = Vec::new();
        let mut lengths = Vec::new();
        for sequence in sequences {
            let start = numbers.len();
            numbers.extend(sequence);
            lengths.push(numbers.len() - start);
        }
        Self { numbers: indices(numbers, device), packing: Packing::new(lengths, device) }
    }

    pub fn with_seeds(self, seeds: impl IntoIterator<Item = DropoutSeed>) -> Self {
        Self { packing: self.packing.with_seeds(seeds), ..self }
    }

    pub fn of(&self, rows: &Tensor) -> Packed {
        self.packing.of(rows.index_select(0, &self.numbers))
    }
}

pub struct Packed {
    /// `[rows, width]`
    pub rows: Tensor,
    pub packing: Packing,
}

impl Clone for Packed {
    fn clone(&self) -> Self {
        self.with_rows(self.rows.shallow_clone())
    }
}

impl Packed {
    pub fn new(rows: Tensor, lengths: impl IntoIterator<Item = usize>) -> Self {
        Self { packing: Packing::new(lengths, rows.device()), rows }
    }

    /// New sequences, each a list of row numbers in `rows`.
    pub fn gather(rows: &Tensor, sequences: impl IntoIterator<Item = impl IntoIterator<Item = usize>>) -> Self {
        Selection::new(sequences, rows.device()).of(rows)
    }

    pub fn with_seeds(self, seeds: impl IntoIterator<Item = DropoutSeed>) -> Self {
        Self { packing: self.packing.with_seeds(seeds), ..self }
    }

    pub fn seeds(&self) -> impl Iterator<Item = DropoutSeed> {
        self.packing.seeds().iter().copied()
    }

    /// The same sequences with other values.
    pub fn with_rows(&self, rows: Tensor) -> Self {
        self.packing.of(rows)
    }

    /// `[sequences, longest, width]`
    pub fn padded(&self) -> Tensor {
        self.packing.pad(&self.rows)
    }

    fn spans(&self) -> impl Iterator<Item = Range<usize>> {
        self.packing.spans().iter().cloned()
    }

    /// Puts `token`, `[1, width]`, before each sequence.
    pub fn prepend(&self, token: &Tensor) -> Self {
        let sequences = self.spans().map(|span| std::iter::once(0).chain(span.start + 1..span.end + 1));
        Self::gather(&Tensor::cat(&[token, &self.rows], 0), sequences).with_seeds(self.seeds())
    }

    /// Each sequence followed by the same-numbered one of `other`.
    pub fn join(&self, other: &Self) -> Self {
        let offset = self.rows.size()[0] as usize;
        let seconds = other.spans().map(|span| span.start + offset..span.end + offset);
        let sequences = self.spans().zip(seconds).map(|(first, second)| first.chain(second));
        let seeds = self.seeds().zip(other.seeds()).map(|(first, second)| DropoutSeed::of([first, second]));
        Self::gather(&Tensor::cat(&[&self.rows, &other.rows], 0), sequences).with_seeds(seeds)
    }

    /// Concatenates runs of adjacent sequences, with `counts` giving the size of each run.
    pub fn merge(&self, counts: impl IntoIterator<Item = usize>) -> Self {
        let mut lengths = self.packing.lengths();
        let mut seeds = self.seeds();
        let merged = |count| (lengths.by_ref().take(count).sum::<usize>(), DropoutSeed::of(seeds.by_ref().take(count)));
        let (lengths, seeds): (Vec<_>, Vec<_>) = counts.into_iter().map(merged).unzip();
        Self::new(self.rows.shallow_clone(), lengths).with_seeds(seeds)
    }

    pub fn select(&self, sequences: impl IntoIterator<Item = usize>) -> Self {
        let selected = |number: usize| (self.packing.spans()[number].clone(), self.packing.seeds()[number]);
        let (spans, seeds): (Vec<_>, Vec<_>) = sequences.into_iter().map(selected).unzip();
        Self::gather(&self.rows, spans).with_seeds(seeds)
    }

    pub fn truncate(&self, lengths: impl IntoIterator<Item = usize>) -> Self {
        Self::gather(&self.rows, self.spans().zip(lengths).map(|(span, length)| span.take(length)))
            .with_seeds(self.seeds())
    }

    pub fn without_firsts(&self) -> Self {
        Self::gather(&self.rows, self.spans().map(|span| span.skip(1))).with_seeds(self.seeds())
    }

    pub fn reversed(&self) -> Self {
        Self::gather(&self.rows, self.spans().map(Iterator::rev)).with_seeds(self.seeds())
    }

    /// `[sequences, width]`: the last row of each.
    pub fn lasts(&self) -> Tensor {
        self.rows.index_select(0, &indices(self.spans().map(|span| span.end - 1), self.rows.device()))
    }

    /// `[sequences, width]`: the first row of each.
    pub fn firsts(&self) -> Tensor {
        self.rows.index_select(0, &indices(self.spans().map(|span| span.start), self.rows.device()))
    }

    /// `[sequences, width]`: the mean of each sequence's rows, weighted by the softmax of `logits`, `[rows, 1]`.
    pub fn softmax_mean(&self, logits: &Tensor) -> Tensor {
        let logits = self.packing.mask_padding(self.packing.pad(logits).transpose(1, 2));
        logits.softmax(2, None).bmm(&self.padded()).squeeze_dim(1)
    }

    /// `[rows, width]`: each row less the mean of its sequence.
    pub fn centred(&self) -> Tensor {
        self.packing.unpad(&(self.padded() - self.mean().unsqueeze(1)))
    }

    pub fn mean(&self) -> Tensor {
        self.softmax_mean(&self.rows.narrow(1, 0, 1).zeros_like())
    }
}
