//! Sequences laid end to end.

use std::ops::Range;
use std::rc::Rc;

use tch::{Device, Tensor};

pub fn indices(values: impl IntoIterator<Item = usize>, device: Device) -> Tensor {
    Tensor::from_slice(&values.into_iter().map(|value| value as i64).collect::<Vec<_>>()).to(device)
}

/// Where each sequence lies among the packed rows. No sequence is empty.
pub struct Packing {
    spans: Vec<Range<usize>>,
    longest: usize,
    device: Device,
    /// `None` when all sequences have one length, and reshaping is enough.
    padding: Option<Padding>,
    /// `[sequences, 1, longest, longest]`: the rows that each row may attend to, if not all of its sequence.
    sight: Option<Tensor>,
}

struct Padding {
    /// `[sequences * longest]`: the packed row for each padded slot. Padding repeats a real row, and is masked.
    row_of_slot: Tensor,
    /// `[rows]`
    slot_of_row: Tensor,
    /// `[sequences, longest]`: false for padding.
    is_real: Tensor,
}

impl Packing {
    fn new(lengths: impl IntoIterator<Item = usize>, device: Device) -> Self {
        let next_span = |end: &mut usize, length| Some(std::mem::replace(end, *end + length)..*end);
        let spans: Vec<Range<usize>> = lengths.into_iter().scan(0, next_span).collect();
        let longest = spans.iter().map(Range::len).max().unwrap_or(0);
        let padding = spans.iter().any(|span| span.len() < longest).then(|| {
            let slots = || spans.iter().flat_map(|span| (0..longest).map(move |at| (span, at)));
            let is_real: Vec<bool> = slots().map(|(span, at)| at < span.len()).collect();
            Padding {
                row_of_slot: indices(slots().map(|(span, at)| (span.start + at).min(span.end - 1)), device),
                slot_of_row: indices((0..is_real.len()).filter(|&slot| is_real[slot]), device),
                is_real: Tensor::from_slice(&is_real).view([-1, longest as i64]).to(device),
            }
        });
        Self { spans, longest, device, padding, sight: None }
    }

    pub fn spans(&self) -> &[Range<usize>] {
        &self.spans
    }

    pub fn lengths(&self) -> impl Iterator<Item = usize> {
        self.spans.iter().map(Range::len)
    }

    /// `[rows]`: each row's position in its own sequence.
    pub fn positions(&self) -> Tensor {
        indices(self.spans.iter().flat_map(|span| 0..span.len()), self.device)
    }

    /// `[sequences, longest]`, or `None` if nothing is padded.
    fn is_real(&self) -> Option<&Tensor> {
        self.padding.as_ref().map(|padding| &padding.is_real)
    }

    /// What self-attention may see, in a shape that broadcasts over heads and queries. `None` if that is everything.
    pub fn visible(&self) -> Option<Tensor> {
        let unpadded = || self.is_real().map(|is_real| is_real.unsqueeze(1).unsqueeze(1));
        self.sight.as_ref().map(Tensor::shallow_clone).or_else(unpadded)
    }

    /// `[rows, width]` to `[sequences, longest, width]`.
    pub fn pad(&self, rows: &Tensor) -> Tensor {
        let shape = [self.spans.len() as i64, self.longest as i64, -1];
        match &self.padding {
            Some(padding) => rows.index_select(0, &padding.row_of_slot).view(shape),
            None => rows.reshape(shape),
        }
    }

    /// `[sequences, longest, width]` to `[rows, width]`.
    pub fn unpad(&self, padded: &Tensor) -> Tensor {
        let slots = padded.flatten(0, 1);
        match &self.padding {
            Some(padding) => slots.index_select(0, &padding.slot_of_row),
            None => slots,
        }
    }
}

pub struct Packed {
    /// `[rows, width]`
    pub rows: Tensor,
    pub packing: Rc<Packing>,
}

impl Packed {
    pub fn new(rows: Tensor, lengths: impl IntoIterator<Item = usize>) -> Self {
        Self { packing: Packing::new(lengths, rows.device()).into(), rows }
    }

    /// New sequences, each a list of row numbers in `rows`.
    pub fn gather(rows: &Tensor, sequences: &[Vec<usize>]) -> Self {
        let chosen = indices(sequences.iter().flatten().copied(), rows.device());
        Self::new(rows.index_select(0, &chosen), sequences.iter().map(Vec::len))
    }

    /// The same sequences with other values.
    pub fn with_rows(&self, rows: Tensor) -> Self {
        Self { rows, packing: self.packing.clone() }
    }

    /// Puts `token`, `[1, width]`, before each sequence.
    pub fn prepend(&self, token: &Tensor) -> Self {
        let with_token = |span: &Range<usize>| std::iter::once(0).chain(span.start + 1..span.end + 1).collect();
        let sequences: Vec<Vec<usize>> = self.packing.spans.iter().map(with_token).collect();
        Self::gather(&Tensor::cat(&[token, &self.rows], 0), &sequences)
    }

    /// Each sequence followed by the same-numbered one of `other`.
    pub fn join(&self, other: &Self) -> Self {
        let offset = self.rows.size()[0] as usize;
        let both = |(own, other): (&Range<usize>, &Range<usize>)| {
            own.clone().chain(other.start + offset..other.end + offset).collect()
        };
        let sequences: Vec<Vec<usize>> = self.packing.spans.iter().zip(&other.packing.spans).map(both).collect();
        Self::gather(&Tensor::cat(&[&self.rows, &other.rows], 0), &sequences)
    }

    /// Makes one sequence of the first so many, one of the next so many, and so on.
    pub fn merge(&self, counts: impl IntoIterator<Item = usize>) -> Self {
        let mut lengths = self.packing.lengths();
        Self::new(self.rows.shallow_clone(), counts.into_iter().map(|count| lengths.by_ref().take(count).sum()))
    }

    /// The rows of one sequence.
    pub fn sequence(&self, number: usize) -> Tensor {
        let span = &self.packing.spans[number];
        self.rows.narrow(0, span.start as i64, span.len() as i64)
    }

    /// The sequences with these numbers.
    pub fn select(&self, sequences: impl IntoIterator<Item = usize>) -> Self {
        let rows = |sequence: usize| self.packing.spans[sequence].clone().collect();
        Self::gather(&self.rows, &sequences.into_iter().map(rows).collect::<Vec<_>>())
    }

    /// The first so many rows of each sequence.
    pub fn truncate(&self, lengths: impl IntoIterator<Item = usize>) -> Self {
        let kept = |(span, length): (&Range<usize>, usize)| span.clone().take(length).collect();
        Self::gather(&self.rows, &self.packing.spans.iter().zip(lengths).map(kept).collect::<Vec<_>>())
    }

    pub fn reversed(&self) -> Self {
        Self::gather(
            &self.rows,
            &self.packing.spans.iter().map(|span| span.clone().rev().collect()).collect::<Vec<_>>(),
        )
    }

    /// Lets a row attend only to those of its sequence that it `sees`, which must include itself. `roles` has an entry
    /// for each row.
    pub fn seeing<Role: Copy>(self, roles: &[Role], sees: impl Fn(Role, Role) -> bool) -> Self {
        let Packing { spans, longest, device, .. } = &*self.packing;
        let mut sight = vec![false; spans.len() * longest * longest];
        for (span, sight) in spans.iter().zip(sight.chunks_mut(longest * longest)) {
            let roles = &roles[span.clone()];
            for (query, sight) in sight.chunks_mut(*longest).enumerate() {
                // Padding repeats the last row.
                let query = roles[query.min(roles.len() - 1)];
                sight.iter_mut().zip(roles).for_each(|(is_seen, &key)| *is_seen = sees(query, key));
            }
        }
        let sight = Tensor::from_slice(&sight).view([-1, 1, *longest as i64, *longest as i64]).to(*device);
        let packing = Packing { sight: Some(sight), ..Packing::new(self.packing.lengths(), *device) };
        Self { rows: self.rows, packing: packing.into() }
    }

    /// `[sequences, width]`: the last row of each.
    pub fn lasts(&self) -> Tensor {
        self.rows.index_select(0, &indices(self.packing.spans.iter().map(|span| span.end - 1), self.rows.device()))
    }

    /// `[sequences, width]`: the first row of each.
    pub fn firsts(&self) -> Tensor {
        self.rows.index_select(0, &indices(self.packing.spans.iter().map(|span| span.start), self.rows.device()))
    }

    /// `[sequences, width]`: the mean of each sequence's rows, weighted by the softmax of `logits`, `[rows, 1]`.
    pub fn softmax_mean(&self, logits: &Tensor) -> Tensor {
        let mut logits = self.packing.pad(logits).squeeze_dim(2);
        if let Some(is_real) = self.packing.is_real() {
            logits = logits.masked_fill(&is_real.logical_not(), f64::NEG_INFINITY);
        }
        logits.softmax(1, None).unsqueeze(1).bmm(&self.packing.pad(&self.rows)).squeeze_dim(1)
    }

    pub fn mean(&self) -> Tensor {
        self.softmax_mean(&self.rows.narrow(1, 0, 1).zeros_like())
    }
}
