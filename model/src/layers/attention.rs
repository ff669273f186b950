//! Attention within packed sequences, and between two sets of them.

use anyhow::Result;
use tch::{Device, Kind, Tensor};

use super::pass::draw_kept;
use super::{BlockShape, Linear, Pass};
use crate::compute::{Attending, attention};
use crate::input::Packed;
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

/// Scaled dot-product attention of each sequence of `queries` over the same-numbered one of `keys`, whose rows
/// `values` matches. Returns `[query rows, width]`.
pub fn attend(queries: &Packed, keys: &Packed, values: &Tensor, heads: Heads, pass: &Pass) -> Tensor {
    // [sequences, heads, longest, head size]
    let split = |padded: Tensor| padded.unflatten(2, [heads.count, -1]).transpose(1, 2);
    let q = split(queries.packing.pad(&queries.rows));
    let [k, v] = [&keys.rows, values].map(|rows| split(keys.packing.pad(rows)));
    // Padding comes last, so a causal mask hides it too. A lone query is its sequence's last, and sees all of it.
    let visible = if heads.causal && q.size()[2] > 1 {
        Some(Tensor::ones([q.size()[2], k.size()[2]], (Kind::Bool, q.device())).tril(0))
    } else {
        keys.packing.visible()
    };
    let draws = pass.draws(&queries.packing).filter(|_| pass.drops_attention);
    let rate = if draws.is_some() { heads.dropout } else { 0.0 };
    // [sequences, heads, longest query, longest key]. Nothing is drawn for padding, which depends on the batch.
    let draw = |kept: &mut [u8]| {
        let [rows, columns] = [queries, keys].map(|side| side.packing.longest());
        let sequences = kept.chunks_mut(heads.count as usize * rows * columns).zip(draws.into_iter().flatten());
        let lengths = queries.packing.lengths().zip(keys.packing.lengths());
        for ((kept, mut rng), (own_rows, own_columns)) in sequences.zip(lengths) {
            for row in kept.chunks_mut(rows * columns).flat_map(|head| head.chunks_mut(columns).take(own_rows)) {
                draw_kept(&mut row[..own_columns], rate, &mut rng);
            }
        }
    };
    let mixed = attention(Attending { queries: &q, keys: &k, values: &v, visible }, rate, draw);
    queries.packing.unpad(&mixed.transpose(1, 2).flatten(2, 3))
}

/// Multi-head attention with its four projections.
pub struct Attention {
    query: Linear,
    key: Linear,
    value: Linear,
    output: Linear,
    heads: Heads,
}

impl Attention {
    /// `names` are those of the query, key, value and output projections.
    pub fn new(scope: &Scope, names: [&str; 4], has_key_bias: bool, shape: &BlockShape, causal: bool) -> Result<Self> {
        let inner = shape.heads * shape.head_size;
        let key = if has_key_bias { Linear::new } else { Linear::without_bias };
        Ok(Self {
            query: Linear::new(&scope.at(names[0]), shape.width, inner)?,
            key: key(&scope.at(names[1]), shape.width, inner)?,
            value: Linear::new(&scope.at(names[2]), shape.width, inner)?,
            output: Linear::new(&scope.at(names[3]), inner, shape.width)?,
            heads: Heads { count: shape.heads, causal, dropout: shape.attention_dropout },
        })
    }

    pub fn forward(&self, x: &Packed, memory: &Packed, pass: &Pass) -> Tensor {
        let queries = x.with_rows(self.query.forward(&x.rows));
        let keys = memory.with_rows(self.key.forward(&memory.rows));
        self.output.forward(&attend(&queries, &keys, &self.value.forward(&memory.rows), self.heads, pass))
    }

    /// `[sequences, heads, length, head size]`, of sequences of one length.
    fn heads_of(&self, projection: &Linear, x: &Packed) -> Tensor {
        x.packing.pad(&projection.forward(&x.rows)).unflatten(2, [self.heads.count, -1]).transpose(1, 2).contiguous()
    }

    pub(super) fn keys_of(&self, memory: &Packed) -> Keys {
        Keys([&self.key, &self.value].map(|projection| self.heads_of(projection, memory)))
    }

    /// As [`Self::forward`], for sequences of one row that see all the `keys`.
    pub(super) fn over(&self, x: &Packed, Keys([keys, values]): &Keys) -> Tensor {
        let queries = &self.heads_of(&self.query, x);
        self.output.forward(&attention(Attending { queries, keys, values, visible: None }, 0.0, |_| {}).flatten(1, 3))
    }
}

/// A memory's keys and values, projected once for all the queries to come.
pub(super) struct Keys([Tensor; 2]);

impl Keys {
    /// For as many sequences, none of which has a row yet.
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
