//! The offsets, padding and attention masks of packed sequences.

use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};

use tch::{Device, Tensor};

use crate::compute::{indices, send};
use crate::random::mix;

/// Identifies a sequence wherever it lies in a batch. CPU dropout is seeded by it, and so does not depend on how the
/// batch is split into micro-batches or among ranks.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct DropoutSeed(pub u64);

impl DropoutSeed {
    /// Combines the seeds of a sequence's parts. Their order matters.
    pub fn of(parts: impl IntoIterator<Item = Self>) -> Self {
        Self(parts.into_iter().fold(1, |seed, part| mix(seed ^ part.0)))
    }

    pub fn of_tokens(tokens: &[u32]) -> Self {
        Self::of(tokens.iter().map(|&token| Self(token.into())))
    }
}

/// No sequence is empty. A clone shares the tensors, each of which is sent to the device when it is first needed.
#[derive(Clone)]
pub struct Packing {
    spans: Arc<[Range<usize>]>,
    seeds: Arc<[DropoutSeed]>,
    longest: usize,
    /// False when all sequences have one length, and reshaping is enough to pad them.
    is_ragged: bool,
    device: Device,
    sent: Arc<Sent>,
    /// `[sequences, 1, longest, longest]`, if a row may not attend to all of its sequence.
    custom_mask: Option<Arc<Lazy>>,
}

/// Device tensors that are made on first use. Each is described at the method that makes it.
#[derive(Default)]
struct Sent {
    positions: Lazy,
    offsets: Lazy,
    row_of_slot: Lazy,
    slot_of_row: Lazy,
    is_padding: Lazy,
    padding_mask: Lazy,
}

/// A `OnceLock` would not do, since a tensor is not `Sync`.
#[derive(Default)]
struct Lazy(Mutex<Option<Tensor>>);

impl Lazy {
    fn get_or_init(&self, make: impl FnOnce() -> Tensor) -> Tensor {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).get_or_insert_with(make).shallow_clone()
    }
}

/// The value that an additive attention mask has.
fn mask_value(is_visible: bool) -> f32 {
    if is_visible { 0.0 } else { f32::NEG_INFINITY }
}

impl Packing {
    /// A sequence's dropout seed is its index, until [`Self::with_seeds`] sets another.
    pub fn new(lengths: impl IntoIterator<Item = usize>, device: Device) -> Self {
        let mut spans: Vec<Range<usize>> = Vec::new();
        for length in lengths {
            let start = spans.last().map_or(0, |span| span.end);
            spans.push(start..start + length);
        }
        let longest = spans.iter().map(Range::len).max().unwrap_or(0);
        Self {
            longest,
            is_ragged: spans.iter().any(|span| span.len() < longest),
            device,
            sent: Arc::default(),
            custom_mask: None,
            seeds: (0..spans.len() as u64).map(DropoutSeed).collect(),
            spans: spans.into(),
        }
    }

    pub fn with_seeds(self, seeds: impl IntoIterator<Item = DropoutSeed>) -> Self {
        let seeds: Arc<[DropoutSeed]> = seeds.into_iter().collect();
        assert_eq!(seeds.len(), self.count(), "each sequence has one seed");
        Self { seeds, ..self }
    }

    pub fn seeds(&self) -> &[DropoutSeed] {
        &self.seeds
    }

    /// Sets an attention mask. `tags` has an entry for each row, and a query attends to a key of its sequence if
    /// `sees(query, key)`. Every row must see itself.
    pub fn with_custom_mask<Tag: Copy>(self, tags: &[Tag], sees: impl Fn(Tag, Tag) -> bool) -> Self {
        let longest = self.longest;
        let mut mask = vec![mask_value(false); self.count() * longest * longest];
        for (span, mask) in self.spans.iter().zip(mask.chunks_mut(longest * longest)) {
            let tags = &tags[span.clone()];
            for (query, mask) in mask.chunks_mut(longest).enumerate() {
                // Padding repeats the last row.
                let query = tags[query.min(tags.len() - 1)];
                mask.iter_mut().zip(tags).for_each(|(value, &key)| *value = mask_value(sees(query, key)));
            }
        }
        let mask = send(&mask, self.device).view([-1, 1, longest as i64, longest as i64]);
        Self { custom_mask: Some(Arc::new(Lazy(Mutex::new(Some(mask))))), ..self }
    }

    pub fn device(&self) -> Device {
        self.device
    }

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
    pub fn positions(&self) -> Tensor {
        self.sent.positions.get_or_init(|| indices(self.lengths().flat_map(|length| 0..length), self.device))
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

    /// `[sequences + 1]`, in int32: the cumulative lengths, which FlashAttention calls `cu_seqlens`.
    pub fn offsets(&self) -> Tensor {
        let offsets = || std::iter::once(0).chain(self.spans.iter().map(|span| span.end as i32));
        self.sent.offsets.get_or_init(|| send(&offsets().collect::<Vec<_>>(), self.device))
    }

    pub fn has_custom_mask(&self) -> bool {
        self.custom_mask.is_some()
    }

    /// The additive attention mask, in a shape that broadcasts over heads and queries. `None` if nothing is masked.
    pub fn attention_mask(&self) -> Option<Tensor> {
        let of_padding = || {
            let mask: Vec<f32> = self.are_real().map(mask_value).collect();
            send(&mask, self.device).view([-1, 1, 1, self.longest as i64])
        };
        let mask = self.custom_mask.as_deref().or(self.is_ragged.then_some(&self.sent.padding_mask));
        mask.map(|mask| mask.get_or_init(of_padding))
    }

    /// For each slot of `[sequences, longest]`, whether it holds a row.
    fn are_real(&self) -> impl Iterator<Item = bool> {
        self.lengths().flat_map(|length| (0..self.longest).map(move |at| at < length))
    }

    /// Takes the padding out of a softmax over the last dimension of `logits`, `[sequences, any, longest]`.
    pub fn mask_padding(&self, logits: Tensor) -> Tensor {
        if !self.is_ragged {
            return logits;
        }
        let is_padding = self.sent.is_padding.get_or_init(|| {
            let is_padding: Vec<bool> = self.are_real().map(|is_real| !is_real).collect();
            send(&is_padding, self.device).view([-1, 1, self.longest as i64])
        });
        logits.masked_fill(&is_padding, f64::NEG_INFINITY)
    }

    /// `[rows, width]` to `[sequences, longest, width]`. Padding repeats a sequence's last row.
    pub fn pad(&self, rows: &Tensor) -> Tensor {
        let shape = [self.count() as i64, self.longest as i64, -1];
        if !self.is_ragged {
            return rows.reshape(shape);
        }
        let row_of_slot = self.sent.row_of_slot.get_or_init(|| {
            let padded = |span: &Range<usize>| span.clone().chain(std::iter::repeat(span.end - 1)).take(self.longest);
            indices(self.spans.iter().flat_map(padded), self.device)
        });
        rows.index_select(0, &row_of_slot).view(shape)
    }

    /// `[sequences, longest, width]` to `[rows, width]`.
    pub fn unpad(&self, padded: &Tensor) -> Tensor {
        let slots = padded.flatten(0, 1);
        if !self.is_ragged {
            return slots;
        }
        let real_slots = || self.are_real().enumerate().filter_map(|(slot, is_real)| is_real.then_some(slot));
        slots.index_select(0, &self.sent.slot_of_row.get_or_init(|| indices(real_slots(), self.device)))
    }

    pub fn of(&self, rows: Tensor) -> super::Packed {
        super::Packed { rows, packing: self.clone() }
    }
}
