//! Llama's architecture, which SmolLM2 shares. It only computes likelihoods, and is never trained.

use std::f64::consts::TAU;
use std::path::Path;

use anyhow::{Result, ensure};
use serde::Deserialize;
use serde_json::{Map, Value};
use tch::{Kind, Tensor};

use super::{Tokenizer, read_config, read_weights};
use crate::compute::{indices, linear, read, send};
use crate::input::{Packed, PrefixTree};
use crate::layers::{Heads, Linear, Pass, Qkv, attend, frozen_table};
use crate::weights::{Init, Scope, TensorRole};

/// Logits are computed for this many tokens of the vocabulary at a time, since only their total is needed.
const VOCABULARY_CHUNK: i64 = 2_048;

#[derive(Deserialize)]
#[serde(tag = "model_type", rename_all = "kebab-case")]
pub(super) enum Config {
    Llama(Shape),
}

#[derive(Deserialize)]
pub(super) struct Shape {
    vocab_size: i64,
    hidden_size: i64,
    intermediate_size: i64,
    num_hidden_layers: usize,
    num_attention_heads: i64,
    num_key_value_heads: Option<i64>,
    head_dim: Option<i64>,
    rms_norm_eps: f64,
    #[serde(default)]
    tie_word_embeddings: bool,
    #[serde(default)]
    attention_bias: bool,
    #[serde(default)]
    mlp_bias: bool,
    /// transformers 4 has the first two, and 5 the third in their place.
    rope_theta: Option<f64>,
    rope_scaling: Option<Rope>,
    rope_parameters: Option<Rope>,
}

#[derive(Deserialize)]
#[serde(try_from = "Map<String, Value>")]
struct Rope {
    rope_theta: Option<f64>,
    scaling: Scaling,
}

impl TryFrom<Map<String, Value>> for Rope {
    type Error = String;

    fn try_from(mut fields: Map<String, Value>) -> Result<Self, String> {
        // Older configurations call the key `type`.
        let older = fields.remove("type").unwrap_or("default".into());
        let kind = fields.entry("rope_type").or_insert(older).clone();
        let rope_theta = fields.get("rope_theta").and_then(Value::as_f64);
        let scaling = Scaling::deserialize(Value::Object(fields));
        Ok(Self {
            rope_theta,
            scaling: scaling.map_err(|cause| format!("hvo cannot use its RoPE scaling {kind}: {cause}"))?,
        })
    }
}

#[derive(Deserialize)]
#[serde(tag = "rope_type", rename_all = "lowercase")]
enum Scaling {
    Default {},
    Linear {
        factor: f64,
    },
    /// Slow rotations are made slower by `factor`, fast ones stay, and those between are blended.
    Llama3 {
        factor: f64,
        low_freq_factor: f64,
        high_freq_factor: f64,
        original_max_position_embeddings: f64,
    },
}

impl Shape {
    fn head_size(&self) -> i64 {
        self.head_dim.unwrap_or(self.hidden_size / self.num_attention_heads)
    }

    fn key_heads(&self) -> i64 {
        self.num_key_value_heads.unwrap_or(self.num_attention_heads)
    }

    /// In radians for each position, one for each two dimensions of a head.
    fn frequencies(&self) -> Vec<f32> {
        let rope = self.rope_parameters.as_ref().or(self.rope_scaling.as_ref());
        let theta = rope.and_then(|rope| rope.rope_theta).or(self.rope_theta).unwrap_or(10_000.0);
        let scaled = |frequency: f64| match rope.map(|rope| &rope.scaling) {
            None | Some(Scaling::Default {}) => frequency,
            Some(&Scaling::Linear { factor }) => frequency / factor,
            Some(&Scaling::Llama3 { factor, low_freq_factor, high_freq_factor, original_max_position_embeddings }) => {
                let turns = original_max_position_embeddings * frequency / TAU;
                let kept = ((turns - low_freq_factor) / (high_freq_factor - low_freq_factor)).clamp(0.0, 1.0);
                frequency * (kept + (1.0 - kept) / factor)
            }
        };
        let half = self.head_size() / 2;
        (0..half).map(|at| scaled(theta.powf(-at as f64 / half as f64)) as f32).collect()
    }
}

struct RmsNorm {
    weight: Tensor,
    epsilon: f64,
}

impl RmsNorm {
    fn new(scope: &Scope, shape: &Shape) -> Result<Self> {
        let weight = scope.tensor("weight", &[shape.hidden_size], Init::Constant(1.0))?;
        Ok(Self { weight, epsilon: shape.rms_norm_eps })
    }

    fn forward(&self, x: &Tensor) -> Tensor {
        x * (x.square().mean_dim(1, true, None) + self.epsilon).rsqrt() * &self.weight
    }
}

/// The cosines and sines of each token's angles, `[tokens, 1, head size / 2]`.
struct RotaryEmbedding {
    cosines: Tensor,
    sines: Tensor,
}

impl RotaryEmbedding {
    /// `heads` is `[tokens, heads, head size]`.
    fn apply(&self, heads: &Tensor) -> Tensor {
        let halves = heads.chunk(2, 2);
        let first = &halves[0] * &self.cosines - &halves[1] * &self.sines;
        let second = &halves[1] * &self.cosines + &halves[0] * &self.sines;
        Tensor::cat(&[first, second], 2)
    }
}

struct Block {
    attention_norm: RmsNorm,
    query: Linear,
    key: Linear,
    value: Linear,
    output: Linear,
    feed_forward_norm: RmsNorm,
    gate_proj: Linear,
    up_proj: Linear,
    down_proj: Linear,
    heads: Heads,
    head_size: i64,
}

impl Block {
    fn new(scope: &Scope, shape: &Shape) -> Result<Self> {
        let linear = |has_bias| if has_bias { Linear::new } else { Linear::without_bias };
        let of_attention = |name, from, to| linear(shape.attention_bias)(&scope.at("self_attn").at(name), from, to);
        let of_mlp = |name, from, to| linear(shape.mlp_bias)(&scope.at("mlp").at(name), from, to);
        let width = shape.hidden_size;
        let queries = shape.num_attention_heads * shape.head_size();
        let keys = shape.key_heads() * shape.head_size();
        Ok(Self {
            attention_norm: RmsNorm::new(&scope.at("input_layernorm"), shape)?,
            query: of_attention("q_proj", width, queries)?,
            key: of_attention("k_proj", width, keys)?,
            value: of_attention("v_proj", width, keys)?,
            output: of_attention("o_proj", queries, width)?,
            feed_forward_norm: RmsNorm::new(&scope.at("post_attention_layernorm"), shape)?,
            gate_proj: of_mlp("gate_proj", width, shape.intermediate_size)?,
            up_proj: of_mlp("up_proj", width, shape.intermediate_size)?,
            down_proj: of_mlp("down_proj", shape.intermediate_size, width)?,
            heads: Heads { count: shape.num_attention_heads, ..Heads::ONE },
            head_size: shape.head_size(),
        })
    }

    fn forward(&self, x: Packed, rotary: &RotaryEmbedding) -> Packed {
        let normed = self.attention_norm.forward(&x.rows);
        let heads_of = |projection: &Linear| projection.forward(&normed).unflatten(1, [-1, self.head_size]);
        // Several heads of queries share each head of keys and values.
        let shared = |heads: Tensor| {
            let sharers = self.heads.count / heads.size()[1];
            heads.unsqueeze(2).expand([-1, -1, sharers, -1], false).flatten(1, 3)
        };
        let queries = rotary.apply(&heads_of(&self.query)).flatten(1, 2);
        let keys = shared(rotary.apply(&heads_of(&self.key)));
        let qkv = x.with_rows(Tensor::cat(&[queries, keys, shared(heads_of(&self.value))], 1));
        let mixed = attend(Qkv::Joined(&qkv), self.heads, &Pass::eval());
        let rows = &x.rows + self.output.forward(&mixed);

        let normed = self.feed_forward_norm.forward(&rows);
        let hidden = self.gate_proj.forward(&normed).silu() * self.up_proj.forward(&normed);
        x.with_rows(rows + self.down_proj.forward(&hidden))
    }
}

pub(super) struct Network {
    /// Both are `[tokens, width]`, and may be one tensor.
    embed_tokens: Tensor,
    lm_head: Tensor,
    frequencies: Tensor,
    blocks: Vec<Block>,
    norm: RmsNorm,
}

impl Network {
    pub fn new(scope: &Scope, Config::Llama(shape): &Config) -> Result<Self> {
        let heads = shape.num_attention_heads;
        ensure!(heads > 0 && heads.checked_rem(shape.key_heads()) == Some(0), "its heads do not divide among its keys");
        let table = |name| frozen_table(&scope.at(name), shape.vocab_size, shape.hidden_size);
        let embed_tokens = table("model.embed_tokens")?;
        let block = |number| Block::new(&scope.at("model.layers").at(number), shape);
        Ok(Self {
            lm_head: if shape.tie_word_embeddings { embed_tokens.shallow_clone() } else { table("lm_head")? },
            embed_tokens,
            blocks: (0..shape.num_hidden_layers).map(block).collect::<Result<_>>()?,
            frequencies: send(&shape.frequencies(), scope.device()),
            norm: RmsNorm::new(&scope.at("model.norm"), shape)?,
        })
    }

    /// `[targets]`: the log-probability of each of the tree's targets.
    fn forward(&self, tree: &PrefixTree) -> Tensor {
        let device = self.embed_tokens.device();
        let angles = tree.positions(device).to_kind(Kind::Float).outer(&self.frequencies).unsqueeze(1);
        let rotary = RotaryEmbedding { cosines: angles.cos(), sines: angles.sin() };
        let tokens = tree.tokens(device);
        let embedded = tokens.with_rows(self.embed_tokens.index_select(0, &tokens.rows).to_kind(Kind::Float));
        let states = self.blocks.iter().fold(embedded, |x, block| block.forward(x, &rotary));
        let states = self.norm.forward(&states.rows);
        let log_total = |head: Tensor| linear(&states, &head, None).logsumexp(1, true);
        let log_totals: Vec<Tensor> = self.lm_head.split(VOCABULARY_CHUNK, 0).into_iter().map(log_total).collect();
        let log_totals = Tensor::cat(&log_totals, 1).logsumexp(1, false);
        let nodes = indices(tree.targets.iter().map(|target| target.node), device);
        let next_tokens = indices(tree.targets.iter().map(|target| target.token as usize), device);
        let logits = states.index_select(0, &nodes) * self.lm_head.index_select(0, &next_tokens);
        logits.sum_dim_intlist(1, false, None) - log_totals.index_select(0, &nodes)
    }

    /// For each text, the log-probability of its tokens after the first.
    fn likelihoods(&self, texts: &[Vec<u32>]) -> Vec<f64> {
        let mut sums = vec![0.0; texts.len()];
        for tree in PrefixTree::all_of(texts) {
            for (target, log_probability) in tree.targets.iter().zip(read(&self.forward(&tree))) {
                sums[target.text] += log_probability;
            }
        }
        sums
    }
}

pub struct Llama {
    network: Network,
    tokenizer: Tokenizer,
}

impl Llama {
    /// Takes the weights in `folder` if `scope` is fresh; a saved model has its own.
    pub fn open(scope: &Scope, folder: &Path) -> Result<Self> {
        let config = read_config(folder)?;
        let scope = scope.with_role(TensorRole::Frozen);
        let network = if scope.is_fresh() {
            Network::new(&scope.pretrained(&read_weights(folder)?, "model.embed_tokens.weight")?, &config)?
        } else {
            Network::new(&scope, &config)?
        };
        let tokenizer = Tokenizer::open(folder, Default::default())?;
        tokenizer.ensure_fits(network.embed_tokens.size()[0] as usize, folder)?;
        Ok(Self { network, tokenizer })
    }

    /// The log-probability of each text, but for its first token.
    pub fn likelihoods(&self, texts: impl IntoIterator<Item = String>) -> Result<Vec<f64>> {
        let tokens = texts.into_iter().map(|text| self.tokenizer.encode_document(&text));
        Ok(self.network.likelihoods(&tokens.collect::<Result<Vec<_>>>()?))
    }
}

#[cfg(test)]
mod tests {
    use tch::Device;

    use super::*;
    use crate::encoders::miniature;
    use crate::random::Rng;
    use crate::weights::Weights;

    #[test]
    fn texts_in_a_tree_are_as_likely_as_each_alone() {
        let folder = tempfile::tempdir().unwrap();
        miniature::write_llama(folder.path()).unwrap();
        let network = Llama::open(&Weights::new(Device::Cpu).fresh(0), folder.path()).unwrap().network;
        for seed in 0..4 {
            let mut rng = Rng::new(seed);
            // Of few different tokens, so that they share starts, repeat, and end within one another.
            let mut text = |_| (0..rng.below(14)).map(|_| rng.below(2 + seed as usize) as u32).collect();
            let texts: Vec<Vec<u32>> = (0..200).map(&mut text).collect();
            for (text, together) in texts.iter().zip(network.likelihoods(&texts)) {
                let alone = network.likelihoods(std::slice::from_ref(text))[0];
                assert!((alone - together).abs() < 1e-4, "{text:?}: {alone} alone, and {together}");
            }
        }
    }

    #[test]
    fn rope_scaling_is_read_under_either_key_or_refused_by_name() {
        let frequencies = |scaling: Value| {
            let shape = serde_json::json!({
                "vocab_size": 9, "hidden_size": 4, "intermediate_size": 4, "num_hidden_layers": 1,
                "num_attention_heads": 1, "rms_norm_eps": 1e-5, "rope_scaling": scaling,
            });
            Shape::deserialize(shape).map(|shape| shape.frequencies())
        };
        for key in ["type", "rope_type"] {
            assert_eq!(frequencies(serde_json::json!({key: "linear", "factor": 4})).unwrap(), [0.25, 0.0025]);
            let refusal = frequencies(serde_json::json!({key: "yarn"})).unwrap_err().to_string();
            assert!(refusal.contains("RoPE scaling \"yarn\""), "{refusal}");
        }
    }
}
