//! Attention within packed sequences, and between two sets of them.

use anyhow::Result;
use tch::{Device, Kind, Tensor};

use super::pass::fill_dropout_mask;
use super::{BlockConfig, Linear, Pass};
use crate::compute::{FlashOptions, attention, flash_attention, has_flash_attention};
use crate::input::{Packed, Packing};
use crate::random::Rng;
use crate::weights::Scope;

#[derive(Clone, Copy, Debug)]
pub struct Heads {
    pub count: i64,
    /// Whether a query sees only the keys up to its own position.
    pub causal: bool,
    pub dropout: f64,
}

impl Heads {
    pub const ONE: Self = Self { count: 1, causal: false, dropout: 0.0 };
}

/// The projected queries, keys and values of a layer. What one product has made stays in one tensor, side by side in
/// each row, so that it is padded once.
#[derive(Clone, Copy)]
pub enum Qkv<'a> {
    Joined(&'a Packed),
    /// Each sequence of `queries` attends to the same-numbered one of `keys_values`.
    Cross {
        queries: &'a Packed,
        keys_values: &'a Packed,
    },
}

impl<'a> Qkv<'a> {
    /// The packings of the queries and of the keys.
    fn packings(self) -> [&'a Packing; 2] {
        match self {
            Self::Joined(all) => [&all.packing; 2],
            Self::Cross { queries, keys_values } => [&queries.packing, &keys_values.packing],
        }
    }

    /// Each is `[.., heads, head size]`, where `layout` gives `[.., width]`.
    fn split(self, heads: i64, layout: impl Fn(&Packed) -> Tensor) -> [Tensor; 3] {
        let split = |x, count| layout(x).unflatten(-1, [count, heads, -1]).unbind(-3);
        let all = match self {
            Self::Joined(all) => split(all, 3),
            Self::Cross { queries, keys_values } => {
                std::iter::once(layout(queries).unflatten(-1, [heads, -1])).chain(split(keys_values, 2)).collect()
            }
        };
        all.try_into().expect("there are three")
    }
}

/// Scaled dot-product attention within each sequence. Returns `[query rows, width]`.
pub fn attend(qkv: Qkv, heads: Heads, pass: &Pass) -> Tensor {
    let rngs = pass.rngs(qkv.packings()[0]).filter(|_| pass.drops_attention);
    let heads = Heads { dropout: if rngs.is_some() { heads.dropout } else { 0.0 }, ..heads };
    attend_packed(qkv, heads).unwrap_or_else(|| attend_padded(qkv, heads, rngs.unwrap_or_default()))
}

/// Uses FlashAttention's variable-length kernel, which needs no padding. Returns `None` if that is unavailable.
fn attend_packed(qkv: Qkv, heads: Heads) -> Option<Tensor> {
    let [queries, keys] = qkv.packings();
    if queries.device() == Device::Cpu || keys.has_custom_mask() {
        return None;
    }
    let qkv = qkv.split(heads.count, |x| x.rows.shallow_clone());
    let options = FlashOptions {
        longest_query: queries.longest() as i64,
        longest_key: keys.longest() as i64,
        dropout: heads.dropout,
        is_causal: heads.causal && queries.longest() > 1,
    };
    let flash = || flash_attention(&qkv, &[queries.offsets(), keys.offsets()], &options).flatten(1, 2);
    has_flash_attention(&qkv, heads.dropout).then(flash)
}

/// `rngs` has a generator for each sequence, if there is dropout.
fn attend_padded(qkv: Qkv, heads: Heads, rngs: Vec<Rng>) -> Tensor {
    let [queries, keys] = qkv.packings();
    let (rows, columns) = (queries.longest(), keys.longest());
    // [sequences, heads, longest, head size]
    let qkv = qkv.split(heads.count, Packed::padded).map(|one| one.transpose(1, 2));
    // Padding comes last, so a causal mask hides it too. A lone query is its sequence's last, and sees all of it.
    let mask = if heads.causal && rows > 1 {
        Some(Tensor::full([rows as i64, columns as i64], f64::NEG_INFINITY, (Kind::Float, keys.device())).triu(1))
    } else {
        keys.attention_mask()
    };
    // [sequences, heads, longest query, longest key]. Nothing is drawn for padding, which depends on the batch.
    let draw = |kept: &mut [u8]| {
        let sequences = kept.chunks_mut(heads.count as usize * rows * columns).zip(rngs);
        for ((kept, mut rng), (own_rows, own_columns)) in sequences.zip(queries.lengths().zip(keys.lengths())) {
            for row in kept.chunks_mut(rows * columns).flat_map(|head| head.chunks_mut(columns).take(own_rows)) {
                fill_dropout_mask(&mut row[..own_columns], heads.dropout, &mut rng);
            }
        }
    };
    let mixed = attention(qkv.each_ref(), mask, heads.dropout, draw);
    queries.unpad(&mixed.transpose(1, 2).flatten(2, 3))
}

/// Multi-head attention with its projections.
pub struct Attention {
    /// The projections of the queries, keys and values, joined like PyTorch's `in_proj_weight`.
    input: Linear,
    output: Linear,
    heads: Heads,
}

impl Attention {
    /// `names` are those of the query, key, value and output projections.
    pub fn new(scope: &Scope, names: [&str; 4], has_key_bias: bool, shape: &BlockConfig, causal: bool) -> Result<Self> {
        let [query, key, value, output] = names;
        let inner = shape.heads * shape.head_size;
        Ok(Self {
            input: Linear::joined(scope, &[(query, true), (key, has_key_bias), (value, true)], shape.width, inner)?,
            output: Linear::new(&scope.at(output), inner, shape.width)?,
            heads: Heads { count: shape.heads, causal, dropout: shape.attention_dropout },
        })
    }

    pub fn self_attention(&self, x: &Packed, pass: &Pass) -> Tensor {
        let qkv = x.with_rows(self.input.forward(&x.rows));
        self.output.forward(&attend(Qkv::Joined(&qkv), self.heads, pass))
    }

    pub fn cross_attention(&self, x: &Packed, memory: &Packed, pass: &Pass) -> Tensor {
        let [query, key_value] = self.input.split();
        let queries = &x.with_rows(query(&x.rows));
        let keys_values = &memory.with_rows(key_value(&memory.rows));
        self.output.forward(&attend(Qkv::Cross { queries, keys_values }, self.heads, pass))
    }

    /// `memory`'s sequences have one length.
    pub(super) fn key_values_of(&self, memory: &Packed) -> KeyValues {
        let [_, key_value] = self.input.split();
        let both = memory.packing.pad(&key_value(&memory.rows)).unflatten(2, [2, self.heads.count, -1]);
        KeyValues([0, 1].map(|which| both.select(2, which).transpose(1, 2).contiguous()))
    }

    /// As [`Self::cross_attention`], for sequences of one row that see all the `keys`.
    pub(super) fn attend_cached(&self, x: &Packed, KeyValues([keys, values]): &KeyValues) -> Tensor {
        let [query, _] = self.input.split();
        let queries = &query(&x.rows).unflatten(1, [self.heads.count, 1, -1]);
        self.output.forward(&attention([queries, keys, values], None, 0.0, |_| {}).flatten(1, 3))
    }
}

/// One attention layer's cached keys and values. Each is `[sequences, heads, length, head size]`.
pub(super) struct KeyValues([Tensor; 2]);

impl KeyValues {
    /// An empty cache for the same number of sequences.
    pub fn emptied(&self) -> Self {
        Self(self.0.each_ref().map(|heads| heads.narrow(2, 0, 0)))
    }

    pub fn device(&self) -> Device {
        self.0[0].device()
    }

    pub fn append(&mut self, later: &Self) {
        self.0 = [0, 1].map(|which| Tensor::cat(&[&self.0[which], &later.0[which]], 2));
    }

    pub fn select(&mut self, sequences: &Tensor) {
        self.0 = self.0.each_ref().map(|heads| heads.index_select(0, sequences));
    }
}

/// One vector for each sequence, weighted by `v . tanh(W h)` (VOTA, equations 11 and 12).
pub struct AttentionPooling {
    hidden: Linear,
    score: Linear,
}

impl AttentionPooling {
    pub fn new(scope: &Scope, width: i64) -> Result<Self> {
        Ok(Self {
            hidden: Linear::without_bias(&scope.at("hidden"), width, width)?,
            score: Linear::without_bias(&scope.at("score"), width, 1)?,
        })
    }

    pub fn forward(&self, x: &Packed) -> Tensor {
        x.softmax_mean(&self.score.forward(&self.hidden.forward(&x.rows).tanh()))
    }
}
