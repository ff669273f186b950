//! Transformer stacks. One block serves every architecture, which differ in [`BlockConfig`] and [`BlockNames`].

use anyhow::{Result, ensure};
use tch::Tensor;

use super::attention::KeyValues;
use super::{Activation, Attention, LayerNorm, Linear, Pass};
use crate::compute::indices;
use crate::input::{Packed, Packing};
use crate::weights::Scope;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NormPosition {
    /// `x + f(norm(x))`
    Pre,
    /// `norm(x + f(x))`
    Post,
}

#[derive(Clone, Copy, Debug)]
pub struct BlockConfig {
    pub width: i64,
    pub heads: i64,
    pub head_size: i64,
    /// The feed-forward layer's inner width.
    pub hidden: i64,
    pub activation: Activation,
    pub norm: NormPosition,
    pub epsilon: f64,
    pub dropout: f64,
    pub attention_dropout: f64,
    pub hidden_dropout: f64,
}

impl BlockConfig {
    /// The shape of PyTorch's `TransformerEncoderLayer`.
    pub fn torch_default(width: i64, heads: i64, hidden: i64, dropout: f64) -> Result<Self> {
        ensure!(heads > 0 && width % heads == 0, "a width of {width} does not divide into {heads} attention heads");
        Ok(Self {
            width,
            heads,
            head_size: width / heads,
            hidden,
            activation: Activation::Relu,
            norm: NormPosition::Post,
            epsilon: LayerNorm::EPSILON,
            dropout,
            attention_dropout: dropout,
            hidden_dropout: dropout,
        })
    }
}

/// The tensor names that a family of checkpoints has for a block, so that it loads without conversion.
pub struct BlockNames {
    /// Query, key, value, output.
    pub attention: [&'static str; 4],
    pub attention_norm: &'static str,
    pub feed_forward: [&'static str; 2],
    pub feed_forward_norm: &'static str,
    /// A decoder's attention over its memory, and that attention's norm.
    pub memory: ([&'static str; 4], &'static str),
    pub has_key_bias: bool,
}

impl BlockNames {
    pub const OWN: Self = Self {
        attention: ["attention.query", "attention.key", "attention.value", "attention.output"],
        attention_norm: "attention_norm",
        feed_forward: ["expand", "contract"],
        feed_forward_norm: "feed_forward_norm",
        memory: (
            ["memory.attention.query", "memory.attention.key", "memory.attention.value", "memory.attention.output"],
            "memory.attention_norm",
        ),
        has_key_bias: true,
    };

    pub const BART: Self = Self {
        attention: ["self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj", "self_attn.out_proj"],
        attention_norm: "self_attn_layer_norm",
        feed_forward: ["fc1", "fc2"],
        feed_forward_norm: "final_layer_norm",
        memory: (
            ["encoder_attn.q_proj", "encoder_attn.k_proj", "encoder_attn.v_proj", "encoder_attn.out_proj"],
            "encoder_attn_layer_norm",
        ),
        has_key_bias: true,
    };
}

/// The norm, dropout and skip connection around a sub-layer.
struct Residual {
    norm: LayerNorm,
    position: NormPosition,
    dropout: f64,
}

impl Residual {
    fn new(scope: &Scope, shape: &BlockConfig) -> Result<Self> {
        Ok(Self {
            norm: LayerNorm::new(scope, shape.width, shape.epsilon)?,
            position: shape.norm,
            dropout: shape.dropout,
        })
    }

    fn norm_if(&self, position: NormPosition, rows: &Tensor) -> Tensor {
        if self.position == position { self.norm.forward(rows) } else { rows.shallow_clone() }
    }

    /// The sub-layer's input, which is normalized in a pre-norm block.
    fn input(&self, x: &Packed) -> Packed {
        x.with_rows(self.norm_if(NormPosition::Pre, &x.rows))
    }

    fn around(&self, x: &Packed, pass: &Pass, layer: impl FnOnce(&Packed) -> Tensor) -> Packed {
        let sum = &x.rows + pass.dropout(layer(&self.input(x)), &x.packing, self.dropout);
        x.with_rows(self.norm_if(NormPosition::Post, &sum))
    }
}

struct Block {
    attention: Attention,
    attention_residual: Residual,
    fc1: Linear,
    fc2: Linear,
    feed_forward_residual: Residual,
    shape: BlockConfig,
}

impl Block {
    fn new(scope: &Scope, names: &BlockNames, shape: &BlockConfig, causal: bool) -> Result<Self> {
        Ok(Self {
            attention: Attention::new(scope, names.attention, names.has_key_bias, shape, causal)?,
            attention_residual: Residual::new(&scope.at(names.attention_norm), shape)?,
            fc1: Linear::new(&scope.at(names.feed_forward[0]), shape.width, shape.hidden)?,
            fc2: Linear::new(&scope.at(names.feed_forward[1]), shape.hidden, shape.width)?,
            feed_forward_residual: Residual::new(&scope.at(names.feed_forward_norm), shape)?,
            shape: *shape,
        })
    }

    fn self_attention(&self, x: &Packed, pass: &Pass) -> Packed {
        self.attention_residual.around(x, pass, |x| self.attention.self_attention(x, pass))
    }

    /// Self-attention in which only the last row of each sequence is a query.
    fn self_attention_of_lasts(&self, x: &Packed, pass: &Pass) -> Packed {
        let lasts = Packed::new(x.lasts(), x.packing.lengths().map(|_| 1));
        let keys = self.attention_residual.input(x);
        self.attention_residual.around(&lasts, pass, |lasts| self.attention.cross_attention(lasts, &keys, pass))
    }

    fn feed_forward(&self, x: &Packed, pass: &Pass) -> Packed {
        self.feed_forward_residual.around(x, pass, |x| {
            let hidden = self.shape.activation.forward(&self.fc1.forward(&x.rows));
            self.fc2.forward(&pass.dropout(hidden, &x.packing, self.shape.hidden_dropout))
        })
    }
}

/// Blocks of self-attention and a feed-forward layer, numbered from 0 (VOTA, equations 1 and 2).
pub struct Encoder(Vec<Block>);

impl Encoder {
    pub fn new(scope: &Scope, names: &BlockNames, shape: &BlockConfig, layers: usize) -> Result<Self> {
        (0..layers).map(|layer| Block::new(&scope.at(layer), names, shape, false)).collect::<Result<_>>().map(Self)
    }

    pub fn forward(&self, x: Packed, pass: &Pass) -> Packed {
        self.0.iter().fold(x, |x, block| block.feed_forward(&block.self_attention(&x, pass), pass))
    }
}

/// Attention over a memory, with its norm and skip connection.
pub struct CrossAttention(Attention, Residual);

impl CrossAttention {
    pub fn new(scope: &Scope, names: &BlockNames, shape: &BlockConfig) -> Result<Self> {
        let (attention, norm) = names.memory;
        Ok(Self(
            Attention::new(scope, attention, names.has_key_bias, shape, false)?,
            Residual::new(&scope.at(norm), shape)?,
        ))
    }

    /// `memory` has a sequence for each of `x`.
    pub fn forward(&self, x: &Packed, memory: &Packed, pass: &Pass) -> Packed {
        self.1.around(x, pass, |x| self.0.cross_attention(x, memory, pass))
    }
}

/// Blocks of self-attention, attention over a memory, and a feed-forward layer (VOTA, equations 13 to 15).
pub struct Decoder(Vec<(Block, CrossAttention)>);

impl Decoder {
    pub fn new(scope: &Scope, names: &BlockNames, shape: &BlockConfig, layers: usize, causal: bool) -> Result<Self> {
        let layer =
            |scope: Scope| Ok((Block::new(&scope, names, shape, causal)?, CrossAttention::new(&scope, names, shape)?));
        (0..layers).map(|number| layer(scope.at(number))).collect::<Result<_>>().map(Self)
    }

    pub fn forward(&self, x: Packed, memory: &Packed, pass: &Pass) -> Packed {
        self.0.iter().fold(x, |x, (block, attention)| {
            block.feed_forward(&attention.forward(&block.self_attention(&x, pass), memory, pass), pass)
        })
    }

    /// For a search: the last row of [`Self::forward`] for each of `prefixes`, packed as `beams`. A beam's prefixes
    /// share one sequence of `memory`, which is projected once for all. The top block skips the rows that nobody reads.
    pub fn lasts(&self, prefixes: Packed, beams: &Packing, memory: &Packed) -> Packed {
        let pass = &Pass::eval();
        let Some(((top, top_attention), lower)) = self.0.split_last() else { return beams.of(prefixes.lasts()) };
        let mut x = prefixes;
        for (block, attention) in lower {
            let by_beam = block.self_attention(&x, pass).merge(beams.lengths());
            x.rows = block.feed_forward(&attention.forward(&by_beam, memory, pass), pass).rows;
        }
        let lasts = beams.of(top.self_attention_of_lasts(&x, pass).rows);
        top.feed_forward(&top_attention.forward(&lasts, memory, pass), pass)
    }

    /// Starts an empty KV cache for each sequence of `memory`. They must have one length.
    pub fn start_cache(&self, memory: &Packed) -> KvCache {
        let layer = |(_, attention): &(Block, CrossAttention)| {
            let of_memory = attention.0.key_values_of(memory);
            [of_memory.emptied(), of_memory]
        };
        KvCache { layers: self.0.iter().map(layer).collect(), count: memory.packing.count(), length: 0 }
    }

    /// Decodes one more row for each sequence with the KV cache, and returns what [`Self::forward`] would for it.
    pub fn extend(&self, rows: Tensor, sequences: &mut KvCache) -> Tensor {
        let pass = &Pass::eval();
        let mut x = Packed::new(rows, vec![1; sequences.count]);
        for ((block, CrossAttention(attention, residual)), [own, of_memory]) in self.0.iter().zip(&mut sequences.layers)
        {
            x = block.attention_residual.around(&x, pass, |x| {
                own.append(&block.attention.key_values_of(x));
                block.attention.attend_cached(x, own)
            });
            x = block.feed_forward(&residual.around(&x, pass, |x| attention.attend_cached(x, of_memory)), pass);
        }
        sequences.length += 1;
        x.rows
    }
}

/// The keys and values of a decoder that generates one row at a time.
pub struct KvCache {
    /// For each layer, those of self-attention and those of cross-attention.
    layers: Vec<[KeyValues; 2]>,
    count: usize,
    length: i64,
}

impl KvCache {
    pub fn count(&self) -> usize {
        self.count
    }

    pub fn length(&self) -> i64 {
        self.length
    }

    /// Keeps these sequences, which may repeat, like `reorder_cache` in transformers.
    pub fn select(&mut self, sequences: impl Iterator<Item = usize>) {
        let sequences: Vec<usize> = sequences.collect();
        self.count = sequences.len();
        for keys in self.layers.iter_mut().flatten() {
            keys.select(&indices(sequences.iter().copied(), keys.device()));
        }
    }
}

#[cfg(test)]
mod tests {
    use tch::{Device, Kind};

    use super::*;
    use crate::weights::Weights;

    #[test]
    fn rows_added_one_by_one_get_what_a_whole_pass_gives_them() {
        let rows = |count: i64| Tensor::arange(count * 8, (Kind::Float, Device::Cpu)).square().sin().view([count, 8]);
        let weights = Weights::new(Device::Cpu);
        let shape = BlockConfig { norm: NormPosition::Pre, ..BlockConfig::torch_default(8, 2, 16, 0.0).unwrap() };
        let decoder = Decoder::new(&weights.fresh(0), &BlockNames::OWN, &shape, 2, true).unwrap();
        let memory = Packed::new(rows(10), [5, 5]);
        let sequences = Packed::new(rows(6).flip(1), [3, 3]);
        let given = sequences.padded();
        let whole = decoder.forward(sequences, &memory, &Pass::eval()).padded();

        let mut cache = decoder.start_cache(&memory);
        for position in 0..2 {
            let added = decoder.extend(given.select(1, position), &mut cache);
            assert!(added.allclose(&whole.select(1, position), 1e-5, 1e-5, false));
        }
        cache.select([1].into_iter());
        let last = decoder.extend(given.get(1).narrow(0, 2, 1), &mut cache);
        assert!(last.allclose(&whole.get(1).narrow(0, 2, 1), 1e-5, 1e-5, false));
    }

    #[test]
    fn a_search_gets_the_last_rows_of_a_whole_pass_over_copies_of_its_memory() {
        let rows = |count: i64| Tensor::arange(count * 8, (Kind::Float, Device::Cpu)).square().sin().view([count, 8]);
        let memory = Packed::new(rows(8), [5, 3]);
        let beams = Packing::new([2, 1], Device::Cpu);
        for (norm, layers) in [(NormPosition::Post, 1), (NormPosition::Post, 3), (NormPosition::Pre, 2)] {
            let weights = Weights::new(Device::Cpu);
            let shape = BlockConfig::torch_default(8, 2, 16, 0.0).unwrap();
            let shape = BlockConfig { norm, ..shape };
            let decoder = Decoder::new(&weights.fresh(0), &BlockNames::OWN, &shape, layers, true).unwrap();
            for lengths in [[3, 3, 3], [1, 6, 2]] {
                let prefixes = || Packed::new(rows(9).flip(1), lengths);
                let whole = decoder.forward(prefixes(), &memory.select([0, 0, 1]), &Pass::eval()).lasts();
                assert!(decoder.lasts(prefixes(), &beams, &memory).rows.allclose(&whole, 1e-5, 1e-5, false));
            }
        }
    }
}
