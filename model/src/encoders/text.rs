//! BERT, RoBERTa and the encoder half of BART: one architecture under three sets of names.

use std::ops::Range;
use std::path::Path;

use anyhow::{Result, ensure};
use serde::Deserialize;
use tch::Tensor;

use super::{CONFIG, Tokenizer, read_json, weights_in};
use crate::layers::{
    Activation, BlockNames, BlockShape, Encoder, LayerNorm, Packed, Packing, Pass, embedding_table, indices,
};
use crate::weights::{Part, Role, Scope, TensorFile};

#[derive(Deserialize)]
#[serde(tag = "model_type", rename_all = "kebab-case")]
enum Config {
    Bert(BertConfig),
    #[serde(alias = "xlm-roberta")]
    Roberta(BertConfig),
    Bart(BartConfig),
}

#[derive(Deserialize)]
struct BertConfig {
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
}

#[derive(Deserialize)]
struct BartConfig {
    vocab_size: i64,
    max_position_embeddings: i64,
    d_model: i64,
    encoder_layers: usize,
    encoder_attention_heads: i64,
    encoder_ffn_dim: i64,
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
};

const BART_BLOCK: BlockNames = BlockNames {
    attention: ["self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj", "self_attn.out_proj"],
    attention_norm: "self_attn_layer_norm",
    feed_forward: ["fc1", "fc2"],
    feed_forward_norm: "final_layer_norm",
};

/// RoBERTa and BART leave the first two rows of their position tables unused.
const FAIRSEQ_FIRST_POSITION: i64 = 2;

/// The positions that cutting leaves a step at the least, with its separator.
const FEWEST_POSITIONS: usize = 8;

pub struct TextEncoder {
    network: Network,
    start: u32,
    separator: u32,
}

pub(super) struct Network {
    words: Tensor,
    word_scale: f64,
    positions: Tensor,
    first_position: i64,
    /// BERT's table of segments: the first text of a pair, and the second.
    segments: Option<Tensor>,
    norm: LayerNorm,
    dropout: f64,
    layers: Encoder,
}

impl TextEncoder {
    /// Starts from the weights in `folder` if `scope` is fresh; a saved model has its own.
    pub fn open(scope: &Scope, folder: &Path) -> Result<Self> {
        let config: Config = read_json(folder, CONFIG)?;
        let scope = scope.with_role(Role::Learned(Part::Encoder));
        let network = if scope.is_fresh() {
            let landmark = match config {
                Config::Bart(_) => "encoder.embed_positions.weight",
                _ => "embeddings.position_embeddings.weight",
            };
            Network::new(&scope.pretrained(&TensorFile::read(&weights_in(folder))?, landmark)?, config)?
        } else {
            Network::new(&scope, config)?
        };
        let tokenizer = Tokenizer::open(folder)?;
        let (tokens, rows) = (tokenizer.size(), network.words.size()[0] as usize);
        ensure!(tokens <= rows, "the tokenizer in {} has {tokens} tokens, but the model has {rows}", folder.display());
        Ok(Self { network, start: tokenizer.start, separator: tokenizer.separator })
    }

    pub fn width(&self) -> i64 {
        self.network.words.size()[1]
    }

    /// The most tokens in one sequence.
    fn max_length(&self) -> usize {
        (self.network.positions.size()[0] - self.network.first_position) as usize
    }

    /// Whether steps of these lengths fit in one paragraph as they are.
    pub fn fits(&self, lengths: impl Iterator<Item = usize>) -> bool {
        lengths.map(|length| length + 1).sum::<usize>() < self.max_length()
    }

    /// Encodes each paragraph as `<s> step </s> step </s> ...`, and returns a sequence for each step: the states of
    /// its tokens and of its `</s>`.
    ///
    /// If a paragraph is too long, its longest steps are cut, all to one length. If it has so many steps that little
    /// would be left of them, it is first parted into equal paragraphs, in the order shown.
    pub fn encode(&self, paragraphs: &[Vec<&[u32]>], pass: &Pass) -> Packed {
        let (mut tokens, mut lengths, mut step_rows) = (Vec::new(), Vec::new(), Vec::new());
        let most_steps = (self.max_length().saturating_sub(1) / FEWEST_POSITIONS).max(1);
        for steps in paragraphs {
            let parts =
                if self.fits(steps.iter().map(|step| step.len())) { 1 } else { steps.len().div_ceil(most_steps) };
            for part in steps.chunks(steps.len().div_ceil(parts)) {
                let start = tokens.len();
                step_rows.extend(self.append(part, &mut tokens).into_iter().map(Vec::from_iter));
                lengths.push(tokens.len() - start);
            }
        }
        Packed::gather(&self.network.forward(&tokens, &lengths, None, pass).rows, &step_rows)
    }

    /// `[pairs, width]`: the state of `[CLS]` in `[CLS] a [SEP] b [SEP]`, with `b` as the second segment.
    pub fn encode_pairs(&self, pairs: &[[&[u32]; 2]], pass: &Pass) -> Tensor {
        let (mut tokens, mut lengths, mut segments) = (Vec::new(), Vec::new(), Vec::new());
        for pair in pairs {
            let (start, second) = (tokens.len(), self.append(pair, &mut tokens).remove(1));
            segments.extend((start..second.end).map(|row| usize::from(second.contains(&row))));
            lengths.push(second.end - start);
        }
        self.network.forward(&tokens, &lengths, Some(&segments), pass).firsts()
    }

    /// Adds one sequence to `tokens`, and returns where each step and its separator lie.
    fn append(&self, steps: &[&[u32]], tokens: &mut Vec<u32>) -> Vec<Range<usize>> {
        let kept = longest_fitting_step(steps, self.max_length());
        tokens.push(self.start);
        let add = |step: &&[u32]| {
            let start = tokens.len();
            tokens.extend(step.iter().take(kept).chain([&self.separator]));
            start..tokens.len()
        };
        steps.iter().map(add).collect()
    }
}

/// The largest number of tokens that a step may keep, for the paragraph to fit in `max_length`.
fn longest_fitting_step(steps: &[&[u32]], max_length: usize) -> usize {
    // One position goes to the start token.
    let fits = |kept: usize| steps.iter().map(|step| step.len().min(kept) + 1).sum::<usize>() < max_length;
    let longest = steps.iter().map(|step| step.len()).max().unwrap_or(0);
    (0..=longest).rev().find(|&kept| fits(kept)).unwrap_or(0)
}

impl Network {
    pub(super) fn from_config(scope: &Scope, folder: &Path) -> Result<Self> {
        Self::new(scope, read_json(folder, CONFIG)?)
    }

    fn new(scope: &Scope, config: Config) -> Result<Self> {
        match config {
            Config::Bert(config) => Self::bert(scope, &config, 0),
            Config::Roberta(config) => Self::bert(scope, &config, FAIRSEQ_FIRST_POSITION),
            Config::Bart(config) => Self::bart(scope, &config),
        }
    }

    fn bert(scope: &Scope, config: &BertConfig, first_position: i64) -> Result<Self> {
        let (width, dropout) = (config.hidden_size, config.hidden_dropout_prob);
        let shape = BlockShape {
            activation: config.hidden_act,
            epsilon: config.layer_norm_eps.unwrap_or(1e-12),
            attention_dropout: config.attention_probs_dropout_prob,
            hidden_dropout: 0.0,
            ..BlockShape::stock(width, config.num_attention_heads, config.intermediate_size, dropout)?
        };
        let table = |name, entries| embedding_table(&scope.at("embeddings").at(name), entries, width);
        Ok(Self {
            words: table("word_embeddings", config.vocab_size)?,
            word_scale: 1.0,
            positions: table("position_embeddings", config.max_position_embeddings)?,
            first_position,
            segments: Some(table("token_type_embeddings", config.type_vocab_size)?),
            norm: LayerNorm::new(&scope.at("embeddings.LayerNorm"), width, shape.epsilon)?,
            dropout,
            layers: Encoder::new(&scope.at("encoder.layer"), &BERT_BLOCK, &shape, config.num_hidden_layers)?,
        })
    }

    fn bart(scope: &Scope, config: &BartConfig) -> Result<Self> {
        let (width, dropout) = (config.d_model, config.dropout);
        let shape = BlockShape {
            activation: config.activation_function,
            attention_dropout: config.attention_dropout,
            hidden_dropout: config.activation_dropout,
            ..BlockShape::stock(width, config.encoder_attention_heads, config.encoder_ffn_dim, dropout)?
        };
        // The three tables are tied, and a safetensors file keeps any one of them.
        let tied = ["shared", "encoder.embed_tokens", "decoder.embed_tokens"].map(|name| scope.at(name));
        let words = tied.iter().find(|table| table.has("weight")).unwrap_or(&tied[0]);
        let positions = config.max_position_embeddings + FAIRSEQ_FIRST_POSITION;
        Ok(Self {
            words: embedding_table(words, config.vocab_size, width)?,
            word_scale: if config.scale_embedding { (width as f64).sqrt() } else { 1.0 },
            positions: embedding_table(&scope.at("encoder.embed_positions"), positions, width)?,
            first_position: FAIRSEQ_FIRST_POSITION,
            segments: None,
            norm: LayerNorm::new(&scope.at("encoder.layernorm_embedding"), width, shape.epsilon)?,
            dropout,
            layers: Encoder::new(&scope.at("encoder.layers"), &BART_BLOCK, &shape, config.encoder_layers)?,
        })
    }

    /// For sequences of `lengths` laid end to end. Without `segments`, every token is of the first.
    fn forward(&self, tokens: &[u32], lengths: &[usize], segments: Option<&[usize]>, pass: &Pass) -> Packed {
        let device = self.words.device();
        let packing = Packing::new(lengths.iter().copied(), device);
        let words = self.words.index_select(0, &indices(tokens.iter().map(|&token| token as usize), device));
        let mut x =
            words * self.word_scale + self.positions.index_select(0, &(packing.positions() + self.first_position));
        // RoBERTa's table has one row.
        match (&self.segments, segments) {
            (Some(table), Some(segments)) if table.size()[0] > 1 => {
                x += table.index_select(0, &indices(segments.iter().copied(), device));
            }
            (Some(table), _) => x += table.get(0),
            (None, _) => {}
        }
        let rows = pass.dropout(self.norm.forward(&x), self.dropout);
        self.layers.forward(Packed { rows, packing }, pass)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_paragraph_loses_the_ends_of_its_longest_steps_and_no_step() {
        let steps: [&[u32]; 3] = [&[7; 2], &[7; 10], &[7; 30]];
        assert_eq!(longest_fitting_step(&steps, 46), 30);
        assert_eq!(longest_fitting_step(&steps, 45), 29);
        // 1 + (2 + 1) + (5 + 1) + (5 + 1) = 16
        assert_eq!(longest_fitting_step(&steps, 17), 5);
    }
}
