//! Whisper's architecture.

use anyhow::{Result, ensure};
use serde::Deserialize;
use tch::{Device, Kind, Tensor};

use super::window::{LONGEST, TICK};
use crate::compute::{indices, linear};
use crate::input::Packed;
use crate::layers::{
    Activation, BlockConfig, BlockNames, Decoder, Encoder, KvCache, LayerNorm, NormPosition, Pass, embedding_table,
    frozen_table,
};
use crate::weights::{Init, Scope};

/// The ticks in a window. The encoder has a state for each.
pub const TICKS: i64 = (LONGEST / TICK) as i64;
const BLOCK: BlockNames = BlockNames { has_key_bias: false, ..BlockNames::BART };

#[derive(Deserialize)]
#[serde(tag = "model_type", rename_all = "kebab-case")]
pub enum Config {
    Whisper(Shape),
}

#[derive(Deserialize)]
pub struct Shape {
    pub vocab_size: i64,
    pub num_mel_bins: i64,
    d_model: i64,
    encoder_layers: usize,
    encoder_attention_heads: i64,
    encoder_ffn_dim: i64,
    decoder_layers: usize,
    decoder_attention_heads: i64,
    decoder_ffn_dim: i64,
    max_target_positions: i64,
}

impl Shape {
    fn block(&self, heads: i64, hidden: i64) -> Result<BlockConfig> {
        let torch_default = BlockConfig::torch_default(self.d_model, heads, hidden, 0.0)?;
        Ok(BlockConfig { activation: Activation::Gelu, norm: NormPosition::Pre, ..torch_default })
    }
}

/// A convolution over three frames, with its activation.
struct Convolution {
    weight: Tensor,
    bias: Tensor,
    stride: i64,
}

impl Convolution {
    fn new(scope: &Scope, inputs: i64, outputs: i64, stride: i64) -> Result<Self> {
        let weight = scope.tensor("weight", &[outputs, inputs, 3], Init::Normal(0.02))?;
        Ok(Self { weight, bias: scope.tensor("bias", &[outputs], Init::Constant(0.0))?, stride })
    }

    fn forward(&self, x: &Tensor) -> Tensor {
        x.conv1d(&self.weight, Some(&self.bias), self.stride, 1, 1, 1).gelu("none")
    }
}

fn as_windows(rows: Tensor) -> Packed {
    let windows = rows.size()[0] / TICKS;
    Packed::new(rows, (0..windows).map(|_| TICKS as usize))
}

pub struct Network {
    convolutions: [Convolution; 2],
    audio_positions: Tensor,
    encoder: Encoder,
    encoder_norm: LayerNorm,
    words: Tensor,
    word_positions: Tensor,
    decoder: Decoder,
    decoder_norm: LayerNorm,
}

impl Network {
    pub fn new(scope: &Scope, Config::Whisper(shape): &Config) -> Result<Self> {
        ensure!(
            shape.max_target_positions >= 2 * super::hypothesis::MAX_TOKENS as i64,
            "its decoder has too few positions"
        );
        let width = shape.d_model;
        let encoder_scope = scope.at("encoder");
        let writing = scope.at("decoder");
        let hearing_block = shape.block(shape.encoder_attention_heads, shape.encoder_ffn_dim)?;
        let writing_block = shape.block(shape.decoder_attention_heads, shape.decoder_ffn_dim)?;
        Ok(Self {
            convolutions: [
                Convolution::new(&encoder_scope.at("conv1"), shape.num_mel_bins, width, 1)?,
                Convolution::new(&encoder_scope.at("conv2"), width, width, 2)?,
            ],
            audio_positions: embedding_table(&encoder_scope.at("embed_positions"), TICKS, width)?,
            encoder: Encoder::new(&encoder_scope.at("layers"), &BLOCK, &hearing_block, shape.encoder_layers)?,
            encoder_norm: LayerNorm::new(&encoder_scope.at("layer_norm"), width, LayerNorm::EPSILON)?,
            words: frozen_table(&writing.at("embed_tokens"), shape.vocab_size, width)?,
            word_positions: embedding_table(&writing.at("embed_positions"), shape.max_target_positions, width)?,
            decoder: Decoder::new(&writing.at("layers"), &BLOCK, &writing_block, shape.decoder_layers, true)?,
            decoder_norm: LayerNorm::new(&writing.at("layer_norm"), width, LayerNorm::EPSILON)?,
        })
    }

    /// Encodes `[windows, bands, 3000]`, and returns a KV cache with the cross-attention keys and values.
    pub fn start_decoding(&self, spectrograms: &Tensor) -> KvCache {
        // One window fills a CPU's caches.
        let at_once = if spectrograms.device() == Device::Cpu { 1 } else { spectrograms.size()[0] };
        let states: Vec<Tensor> = spectrograms.split(at_once, 0).iter().map(|some| self.encode(some)).collect();
        self.decoder.start_cache(&as_windows(Tensor::cat(&states, 0)))
    }

    /// `[windows * ticks, width]`
    fn encode(&self, spectrograms: &Tensor) -> Tensor {
        let [first, second] = &self.convolutions;
        let embedded = second.forward(&first.forward(spectrograms)).transpose(1, 2) + &self.audio_positions;
        let states = self.encoder.forward(as_windows(embedded.flatten(0, 1).contiguous()), &Pass::eval());
        self.encoder_norm.forward(&states.rows)
    }

    /// Feeds one more token to each sequence, and returns `[texts, width]`.
    pub fn read(&self, tokens: impl IntoIterator<Item = u32>, texts: &mut KvCache) -> Tensor {
        let tokens = indices(tokens.into_iter().map(|token| token as usize), self.words.device());
        let embedded = self.words.index_select(0, &tokens) + self.word_positions.get(texts.length());
        self.decoder.extend(embedded, texts)
    }

    /// `[texts, tokens]`: the log-probability of each token, after the `states` that reading has given.
    pub fn next_tokens(&self, states: &Tensor) -> Tensor {
        linear(&self.decoder_norm.forward(states), &self.words, None).log_softmax(1, Kind::Float)
    }
}
