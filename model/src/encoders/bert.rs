//! BERT, RoBERTa and BART: one architecture under three sets of names.

use std::path::Path;

use anyhow::{Result, bail, ensure};
use serde::Deserialize;
use tch::Tensor;

use super::{read_config, read_weights};
use crate::input::{Packed, Packing};
use crate::layers::{Activation, BlockConfig, BlockNames, Decoder, Encoder, LayerNorm, Pass, embedding_table};
use crate::weights::{ParamGroup, Scope, TensorRole};

#[derive(Deserialize)]
#[serde(tag = "model_type", rename_all = "kebab-case")]
pub(super) enum Config {
    Bert(BertConfig),
    #[serde(alias = "xlm-roberta")]
    Roberta(BertConfig),
    Bart(BartConfig),
}

#[derive(Deserialize)]
pub(super) struct BertConfig {
    vocab_size: i64,
    max_position_embeddings: i64,
    type_vocab_size: i64,
    hidden_size: i64,
    num_hidden_layers: usize,
    num_attention_heads: i64,
    intermediate_size: i64,
    hidden_act: Activation,
    layer_norm_eps: Option<f64>,
    hidden_dropout_prob: f64,
    attention_probs_dropout_prob: f64,
    position_embedding_type: Option<String>,
}

#[derive(Deserialize)]
pub(super) struct BartConfig {
    vocab_size: i64,
    max_position_embeddings: i64,
    d_model: i64,
    encoder_layers: usize,
    encoder_attention_heads: i64,
    encoder_ffn_dim: i64,
    decoder_layers: usize,
    decoder_attention_heads: i64,
    decoder_ffn_dim: i64,
    activation_function: Activation,
    dropout: f64,
    attention_dropout: f64,
    activation_dropout: f64,
    #[serde(default)]
    scale_embedding: bool,
}

const BERT_BLOCK: BlockNames = BlockNames {
    attention: ["attention.self.query", "attention.self.key", "attention.self.value", "attention.output.dense"],
    attention_norm: "attention.output.LayerNorm",
    feed_forward: ["intermediate.dense", "output.dense"],
    feed_forward_norm: "output.LayerNorm",
    ..BlockNames::OWN
};

/// RoBERTa and BART leave the first two rows of their position tables unused.
const FAIRSEQ_FIRST_POSITION: i64 = 2;

impl Config {
    /// Builds from the weights in `folder` if `scope` is fresh; a saved model has its own.
    pub fn load<T>(scope: &Scope, folder: &Path, build: impl FnOnce(&Scope, &Self) -> Result<T>) -> Result<T> {
        let config = read_config(folder)?;
        let scope = scope.with_role(TensorRole::Trainable(ParamGroup::Encoder));
        if !scope.is_fresh() {
            return build(&scope, &config);
        }
        if let Self::Bert(bert) | Self::Roberta(bert) = &config {
            let kind = bert.position_embedding_type.as_deref().unwrap_or("absolute");
            ensure!(
                kind == "absolute",
                "the encoder in {} has position_embedding_type {kind}, and hvo computes only absolute positions. \
                 Choose another inputs.text_encoder",
                folder.display()
            );
        }
        let known_name = match config {
            Self::Bart(_) => "encoder.embed_positions.weight",
            _ => "embeddings.position_embeddings.weight",
        };
        build(&scope.pretrained(&read_weights(folder)?, known_name)?, &config)
    }
}

impl BartConfig {
    fn shape(&self, heads: i64, hidden: i64) -> Result<BlockConfig> {
        Ok(BlockConfig {
            activation: self.activation_function,
            attention_dropout: self.attention_dropout,
            hidden_dropout: self.activation_dropout,
            ..BlockConfig::torch_default(self.d_model, heads, hidden, self.dropout)?
        })
    }
}

/// `[tokens, width]`
pub struct WordEmbeddings(pub Tensor);

impl WordEmbeddings {
    pub fn open(scope: &Scope, folder: &Path) -> Result<Self> {
        Config::load(scope, folder, Self::new)
    }

    fn new(scope: &Scope, config: &Config) -> Result<Self> {
        match config {
            Config::Bert(config) | Config::Roberta(config) => {
                embedding_table(&scope.at("embeddings.word_embeddings"), config.vocab_size, config.hidden_size)
            }
            Config::Bart(config) => {
                // The three tables are tied, and a safetensors file keeps any one of them.
                let tied = ["shared", "encoder.embed_tokens", "decoder.embed_tokens"].map(|name| scope.at(name));
                let words = tied.iter().find(|table| table.has("weight")).unwrap_or(&tied[0]);
                embedding_table(words, config.vocab_size, config.d_model)
            }
        }
        .map(Self)
    }

    pub fn width(&self) -> i64 {
        self.0.size()[1]
    }

    /// `tokens` is `[tokens]`.
    pub fn look_up(&self, tokens: &Tensor) -> Tensor {
        self.0.index_select(0, tokens)
    }
}

/// Adds position and token type embeddings to word vectors, and applies the norm and dropout.
pub(super) struct Embeddings {
    word_scale: f64,
    positions: Tensor,
    first_position: i64,
    /// BERT's token type embeddings, for the first and the second text of a pair.
    segments: Option<Tensor>,
    norm: LayerNorm,
    dropout: f64,
}

impl Embeddings {
    fn bert(scope: &Scope, config: &BertConfig, first_position: i64, shape: &BlockConfig) -> Result<Self> {
        let table = |name, entries| embedding_table(&scope.at(name), entries, shape.width);
        Ok(Self {
            word_scale: 1.0,
            positions: table("position_embeddings", config.max_position_embeddings)?,
            first_position,
            segments: Some(table("token_type_embeddings", config.type_vocab_size)?),
            norm: LayerNorm::new(&scope.at("LayerNorm"), shape.width, shape.epsilon)?,
            dropout: shape.dropout,
        })
    }

    fn bart(scope: &Scope, config: &BartConfig) -> Result<Self> {
        let width = config.d_model;
        let positions = config.max_position_embeddings + FAIRSEQ_FIRST_POSITION;
        Ok(Self {
            word_scale: if config.scale_embedding { (width as f64).sqrt() } else { 1.0 },
            positions: embedding_table(&scope.at("embed_positions"), positions, width)?,
            first_position: FAIRSEQ_FIRST_POSITION,
            segments: None,
            norm: LayerNorm::new(&scope.at("layernorm_embedding"), width, LayerNorm::EPSILON)?,
            dropout: config.dropout,
        })
    }

    /// The most tokens in one sequence.
    pub fn max_length(&self) -> usize {
        (self.positions.size()[0] - self.first_position) as usize
    }

    /// Without `segments`, every token is of the first. Rows past the last position share it.
    pub fn forward(&self, words: &Packed, segments: Option<&Tensor>, pass: &Pass) -> Packed {
        let positions = words.packing.positions().clamp_max(self.max_length() as i64 - 1) + self.first_position;
        let mut x = &words.rows * self.word_scale + self.positions.index_select(0, &positions);
        // RoBERTa's table has one row.
        match (&self.segments, segments) {
            (Some(table), Some(segments)) if table.size()[0] > 1 => x += table.index_select(0, segments),
            (Some(table), _) => x += table.get(0),
            (None, _) => {}
        }
        words.with_rows(pass.dropout(self.norm.forward(&x), &words.packing, self.dropout))
    }
}

/// An encoder, or the encoder half of BART.
pub(super) struct Network {
    pub words: WordEmbeddings,
    pub embeddings: Embeddings,
    pub layers: Encoder,
    pub shape: BlockConfig,
}

impl Network {
    pub fn new(scope: &Scope, config: &Config) -> Result<Self> {
        let words = WordEmbeddings::new(scope, config)?;
        let (shape, embeddings, layers) = match config {
            Config::Bert(bert) | Config::Roberta(bert) => {
                let width = bert.hidden_size;
                let dropout = bert.hidden_dropout_prob;
                let shape = BlockConfig {
                    activation: bert.hidden_act,
                    epsilon: bert.layer_norm_eps.unwrap_or(1e-12),
                    attention_dropout: bert.attention_probs_dropout_prob,
                    hidden_dropout: 0.0,
                    ..BlockConfig::torch_default(width, bert.num_attention_heads, bert.intermediate_size, dropout)?
                };
                let first_position = if matches!(config, Config::Roberta(_)) { FAIRSEQ_FIRST_POSITION } else { 0 };
                let layers = Encoder::new(&scope.at("encoder.layer"), &BERT_BLOCK, &shape, bert.num_hidden_layers)?;
                (shape, Embeddings::bert(&scope.at("embeddings"), bert, first_position, &shape)?, layers)
            }
            Config::Bart(bart) => {
                let shape = bart.shape(bart.encoder_attention_heads, bart.encoder_ffn_dim)?;
                let layers = Encoder::new(&scope.at("encoder.layers"), &BlockNames::BART, &shape, bart.encoder_layers)?;
                (shape, Embeddings::bart(&scope.at("encoder"), bart)?, layers)
            }
        };
        Ok(Self { words, embeddings, layers, shape })
    }
}

/// The other half of BART. It shares the encoder's table of words.
pub struct BartDecoder {
    embeddings: Embeddings,
    layers: Decoder,
}

impl BartDecoder {
    pub fn open(scope: &Scope, folder: &Path) -> Result<Self> {
        Config::load(scope, folder, Self::new)
    }

    pub(super) fn new(scope: &Scope, config: &Config) -> Result<Self> {
        let Config::Bart(bart) = config else {
            bail!("this model needs a decoder, so its inputs.text_encoder must be a BART, such as facebook/bart-base")
        };
        let shape = bart.shape(bart.decoder_attention_heads, bart.decoder_ffn_dim)?;
        Ok(Self {
            embeddings: Embeddings::bart(&scope.at("decoder"), bart)?,
            layers: Decoder::new(&scope.at("decoder.layers"), &BlockNames::BART, &shape, bart.decoder_layers, true)?,
        })
    }

    /// The state after each of the vectors in `words`.
    pub fn forward(&self, words: &Packed, memory: &Packed, pass: &Pass) -> Packed {
        self.layers.forward(self.embeddings.forward(words, None, pass), memory, pass)
    }

    /// As [`Decoder::lasts`].
    pub fn lasts(&self, words: &Packed, beams: &Packing, memory: &Packed) -> Packed {
        self.layers.lasts(self.embeddings.forward(words, None, &Pass::eval()), beams, memory)
    }
}
