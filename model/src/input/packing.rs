//! Where sequences lie when they are laid end to end.

use std::ops::Range;
use std::sync::Arc;

use tch::{Device, Tensor};

use crate::compute::{indices, send};
use crate::random::mix;

/// Says which sequence this is, wherever it lies in a batch. Dropout on a CPU follows from it, and so is the same however
/// the batch is cut into pieces or shared among processes.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Name(pub u64);

impl Name {
    /// Of what is made of these parts, in this order.
    pub fn of(parts: impl IntoIterator<Item = Self>) -> Self {
        Self(parts.into_iter().fold(1, |name, part| mix(name ^ part.0)))
    }

    pub fn of_tokens(tokens: &[u32]) -> Self {
        Self::of(tokens.iter().map(|&token| Self(token.into())))
    }
}

/// No sequence is empty. A clone shares the tensors.
pub struct Packing {
    spans: Arc<[Range<usize>]>,
    names: Arc<[Name]>,
    longest: usize,
    /// `[rows]`: each row's position in its own sequence.
    positions: Tensor,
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

impl Padding {
    fn new(spans: &[Range<usize>], longest: usize, device: Device) -> Self {
        let slots = || spans.iter().flat_map(|span| (0..longest).map(move |at| (span, at)));
        let is_real: Vec<bool> = slots().map(|(span, at)| at < span.len()).collect();
        Self {
            row_of_slot: indices(slots().map(|(span, at)| (span.start + at).min(span.end - 1)), device),
            slot_of_row: indices((0..is_real.len()).filter(|&slot| is_real[slot]), device),
            is_real: send(&is_real, device).view([-1, longest as i64]),
        }
    }
}

impl Clone for Packing {
    fn clone(&self) -> Self {
        let padding = self.padding.as_ref().map(|padding| Padding {
            row_of_slot: padding.row_of_slot.shallow_clone(),
            slot_of_row: padding.slot_of_row.shallow_clone(),
            is_real: padding.is_real.shallow_clone(),
        });
        Self {
            spans: self.spans.clone(),
            names: self.names.clone(),
            longest: self.longest,
            positions: self.positions.shallow_clone(),
            padding,
            sight: self.sight.as_ref().map(Tensor::shallow_clone),
        }
    }
}

impl Packing {
    /// Each sequence is named by its number, until it is [`Self::named`].
    pub fn new(lengths: impl IntoIterator<Item = usize>, device: Device) -> Self {
        let mut spans: Vec<Range<usize>> = Vec::new();
        for length in lengths {
            let start = spans.last().map_or(0, |span| span.end);
            spans.push(start..start + length);
        }
        let longest = spans.iter().map(Range::len).max().unwrap_or(0);
        let is_ragged = spans.iter().any(|span| span.len() < longest);
        Self {
            longest,
            positions: indices(spans.iter().flat_map(|span| 0..span.len()), device),
            padding: is_ragged.then(|| Padding::new(&spans, longest, device)),
            sight: None,
            names: (0..spans.len() as u64).map(Name).collect(),
            spans: spans.into(),
        }
    }

    pub fn named(self, names: impl IntoIterator<Item = Name>) -> Self {
        let names: Arc<[Name]> = names.into_iter().collect();
        assert_eq!(names.len(), self.count(), "each sequence has one name");
        Self { names, ..self }
    }

    pub fn names(&self) -> &[Name] {
        &self.names
    }

    /// Lets a row attend only to those of its sequence that it `sees`, which must include itself. `roles` has an entry
    /// for each row.
    pub fn seeing<Role: Copy>(self, roles: &[Role], sees: impl Fn(Role, Role) -> bool) -> Self {
        let longest = self.longest;
        let mut sight = vec![false; self.count() * longest * longest];
        for (span, sight) in self.spans.iter().zip(sight.chunks_mut(longest * longest)) {
            let roles = &roles[span.clone()];
            for (query, sight) in sight.chunks_mut(longest).enumerate() {
                // Padding repeats the last row.
                let query = roles[query.min(roles.len() - 1)];
                sight.iter_mut().zip(roles).for_each(|(is_seen, &key)| *is_seen = sees(query, key));
            }
        }
        let sight = send(&sight, self.device()).view([-1, 1, longest as i64, longest as i64]);
        Self { sight: Some(sight), ..self }
    }

    pub fn device(&self) -> Device {
        self.positions.device()
    }

    /// Of sequences.
    pub fn count(&self) -> usize {
        self.spans.len()
    }

    pub fn spans(&self) -> &[Range<usize>] {
        &self.spans
    }

    pub fn lengths(&self) -> impl Iterator<Item = usize> {
        self.spans.iter().map(Range::len)
    }

    pub fn longest(&self) -> usize {
        self.longest
    }

    /// `[rows]`: each row's position in its own sequence.
    pub fn positions(&self) -> &Tensor {
        &self.positions
    }

    /// `[sequences]`: the lengths, in float32.
    pub fn sizes(&self) -> Tensor {
        send(&self.lengths().map(|length| length as f32).collect::<Vec<_>>(), self.device())
    }

    /// `[rows]`: the weights of a mean in which each sequence counts the same, however long it is.
    pub fn shares(&self) -> Tensor {
        let shares = self.lengths().flat_map(|length| vec![1.0 / (length * self.count()) as f32; length]);
        send(&shares.collect::<Vec<_>>(), self.device())
    }

    /// What attention may see of these rows, in a shape that broadcasts over heads and queries. `None` if everything.
    pub fn visible(&self) -> Option<Tensor> {
        let real_rows = || self.padding.as_ref().map(|padding| padding.is_real.unsqueeze(1).unsqueeze(1));
        self.sight.as_ref().map(Tensor::shallow_clone).or_else(real_rows)
    }

    /// Takes the padding out of a softmax over the last dimension of `logits`, `[sequences, any, longest]`.
    pub fn hide_padding(&self, logits: Tensor) -> Tensor {
        match &self.padding {
            Some(padding) => logits.masked_fill(&padding.is_real.logical_not().unsqueeze(1), f64::NEG_INFINITY),
            None => logits,
        }
    }

    /// `[rows, width]` to `[sequences, longest, width]`.
    pub fn pad(&self, rows: &Tensor) -> Tensor {
        let shape = [self.count() as i64, self.longest as i64, -1];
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

    /// These sequences, with `rows` as their values.
    pub fn of(&self, rows: Tensor) -> super::Packed {
        super::Packed { rows, packing: self.clone() }
    }
}
