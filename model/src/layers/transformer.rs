//! Transformer stacks. One block serves every architecture, which differ in [`BlockShape`] and [`BlockNames`].

use anyhow::{Result, ensure};
use tch::Tensor;

use super::attention::Keys;
use super::{Activation, Attention, LayerNorm, Linear, Pass};
use crate::compute::indices;
use crate::input::{Packed, Packing};
use crate::weights::Scope;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NormPlace {
    /// `x + f(norm(x))`
    Before,
    /// `norm(x + f(x))`
    After,
}

#[derive(Clone, Copy, Debug)]
pub struct BlockShape {
    pub width: i64,
    pub heads: i64,
    pub head_size: i64,
    /// The feed-forward layer's inner width.
    pub hidden: i64,
    pub activation: Activation,
    pub norm: NormPlace,
    pub epsilon: f64,
    pub dropout: f64,
    pub attention_dropout: f64,
    pub hidden_dropout: f64,
}

impl BlockShape {
    /// The shape of PyTorch's `TransformerEncoderLayer`.
    pub fn stock(width: i64, heads: i64, hidden: i64, dropout: f64) -> Result<Self> {
        ensure!(heads > 0 && width % heads == 0, "a width of {width} does not divide into {heads} attention heads");
        Ok(Self {
            width,
            heads,
            head_size: width / heads,
            hidden,
            activation: Activation::Relu,
            norm: NormPlace::After,
            epsilon: LayerNorm::EPSILON,
            dropout,
            attention_dropout: dropout,
            hidden_dropout: dropout,
        })
    }
}

/// What a family of checkpoints calls the parts of a block, so that it loads unconverted.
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
    place: NormPlace,
    dropout: f64,
}

impl Residual {
    fn new(scope: &Scope, shape: &BlockShape) -> Result<Self> {
        Ok(Self { norm: LayerNorm::new(scope, shape.width, shape.epsilon)?, place: shape.norm, dropout: shape.dropout })
    }

    fn norm_if(&self, place: NormPlace, rows: &Tensor) -> Tensor {
        if self.place == place { self.norm.forward(rows) } else { rows.shallow_clone() }
    }

    /// What the sub-layer reads.
    fn input(&self, x: &Packed) -> Packed {
        x.with_rows(self.norm_if(NormPlace::Before, &x.rows))
    }

    fn around(&self, x: &Packed, pass: &Pass, layer: impl FnOnce(&Packed) -> Tensor) -> Packed {
        let sum = &x.rows + pass.dropout(layer(&self.input(x)), &x.packing, self.dropout);
        x.with_rows(self.norm_if(NormPlace::After, &sum))
    }
}

struct Block {
    attention: Attention,
    attention_residual: Residual,
    expand: Linear,
    contract: Linear,
    feed_forward_residual: Residual,
    shape: BlockShape,
}

impl Block {
    fn new(scope: &Scope, names: &BlockNames, shape: &BlockShape, causal: bool) -> Result<Self> {
        Ok(Self {
            attention: Attention::new(scope, names.attention, names.has_key_bias, shape, causal)?,
            attention_residual: Residual::new(&scope.at(names.attention_norm), shape)?,
            expand: Linear::new(&scope.at(names.feed_forward[0]), shape.width, shape.hidden)?,
            contract: Linear::new(&scope.at(names.feed_forward[1]), shape.hidden, shape.width)?,
            feed_forward_residual: Residual::new(&scope.at(names.feed_forward_norm), shape)?,
            shape: *shape,
        })
    }

    fn self_attention(&self, x: &Packed, pass: &Pass) -> Packed {
        self.attention_residual.around(x, pass, |x| self.attention.self_attention(x, pass))
    }

    /// The same for the last row of each sequence alone.
    fn self_attention_of_lasts(&self, x: &Packed, pass: &Pass) -> Packed {
        let lasts = Packed::new(x.lasts(), x.packing.lengths().map(|_| 1));
        let keys = self.attention_residual.input(x);
        self.attention_residual.around(&lasts, pass, |lasts| self.attention.cross_attention(lasts, &keys, pass))
    }

    fn feed_forward(&self, x: &Packed, pass: &Pass) -> Packed {
        self.feed_forward_residual.around(x, pass, |x| {
            let hidden = self.shape.activation.forward(&self.expand.forward(&x.rows));
            self.contract.forward(&pass.dropout(hidden, &x.packing, self.shape.hidden_dropout))
        })
    }
}

/// Blocks of self-attention and a feed-forward layer, numbered from 0 (VOTA, equations 1 and 2).
pub struct Encoder(Vec<Block>);

impl Encoder {
    pub fn new(scope: &Scope, names: &BlockNames, shape: &BlockShape, layers: usize) -> Result<Self> {
        (0..layers).map(|layer| Block::new(&scope.at(layer), names, shape, false)).collect::<Result<_>>().map(Self)
    }

    pub fn forward(&self, x: Packed, pass: &Pass) -> Packed {
        self.0.iter().fold(x, |x, block| block.feed_forward(&block.self_attention(&x, pass), pass))
    }
}

/// Attention over a memory, with its norm and skip connection.
pub struct CrossAttention(Attention, Residual);

impl CrossAttention {
    pub fn new(scope: &Scope, names: &BlockNames, shape: &BlockShape) -> Result<Self> {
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
    pub fn new(scope: &Scope, names: &BlockNames, shape: &BlockShape, layers: usize, causal: bool) -> Result<Self> {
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

    /// Starts an empty sequence for each of `memory`, whose sequences are of one length.
    pub fn remember(&self, memory: &Packed) -> Remembered {
        let layer = |(_, attention): &(Block, CrossAttention)| {
            let of_memory = attention.0.keys_of(memory);
            [of_memory.emptied(), of_memory]
        };
        Remembered { layers: self.0.iter().map(layer).collect(), count: memory.packing.count(), length: 0 }
    }

    /// Adds one of `rows` to each sequence, and gives what [`Self::forward`] would for it. No row is computed twice.
    pub fn extend(&self, rows: Tensor, sequences: &mut Remembered) -> Tensor {
        let pass = &Pass::eval();
        let mut x = Packed::new(rows, vec![1; sequences.count]);
        for ((block, CrossAttention(attention, residual)), [own, of_memory]) in self.0.iter().zip(&mut sequences.layers)
        {
            x = block.attention_residual.around(&x, pass, |x| {
                own.append(&block.attention.keys_of(x));
                block.attention.over(x, own)
            });
            x = block.feed_forward(&residual.around(&x, pass, |x| attention.over(x, of_memory)), pass);
        }
        sequences.length += 1;
        x.rows
    }
}

/// Sequences that a decoder extends row by row.
pub struct Remembered {
    /// For each layer, the keys of the sequences and those of their memory.
    layers: Vec<[Keys; 2]>,
    count: usize,
    length: i64,
}

impl Remembered {
    pub fn count(&self) -> usize {
        self.count
    }

    pub fn length(&self) -> i64 {
        self.length
    }

    /// Keeps these sequences, which may repeat.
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
        let shape = BlockShape { norm: NormPlace::Before, ..BlockShape::stock(8, 2, 16, 0.0).unwrap() };
        let decoder = Decoder::new(&weights.fresh(0), &BlockNames::OWN, &shape, 2, true).unwrap();
        let memory = Packed::new(rows(10), [5, 5]);
        let sequences = Packed::new(rows(6).flip(1), [3, 3]);
        let given = sequences.padded();
        let whole = decoder.forward(sequences, &memory, &Pass::eval()).padded();

        let mut remembered = decoder.remember(&memory);
        for place in 0..2 {
            let added = decoder.extend(given.select(1, place), &mut remembered);
            assert!(added.allclose(&whole.select(1, place), 1e-5, 1e-5, false));
        }
        remembered.select([1].into_iter());
        let last = decoder.extend(given.get(1).narrow(0, 2, 1), &mut remembered);
        assert!(last.allclose(&whole.get(1).narrow(0, 2, 1), 1e-5, 1e-5, false));
    }

    #[test]
    fn a_search_gets_the_last_rows_of_a_whole_pass_over_copies_of_its_memory() {
        let rows = |count: i64| Tensor::arange(count * 8, (Kind::Float, Device::Cpu)).square().sin().view([count, 8]);
        let memory = Packed::new(rows(8), [5, 3]);
        let beams = Packing::new([2, 1], Device::Cpu);
        for (norm, layers) in [(NormPlace::After, 1), (NormPlace::After, 3), (NormPlace::Before, 2)] {
            let weights = Weights::new(Device::Cpu);
            let shape = BlockShape::stock(8, 2, 16, 0.0).unwrap();
            let shape = BlockShape { norm, ..shape };
            let decoder = Decoder::new(&weights.fresh(0), &BlockNames::OWN, &shape, layers, true).unwrap();
            for lengths in [[3, 3, 3], [1, 6, 2]] {
                let prefixes = || Packed::new(rows(9).flip(1), lengths);
                let whole = decoder.forward(prefixes(), &memory.select([0, 0, 1]), &Pass::eval()).lasts();
                assert!(decoder.lasts(prefixes(), &beams, &memory).rows.allclose(&whole, 1e-5, 1e-5, false));
            }
        }
    }
}
