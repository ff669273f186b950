//! The image towers of CLIP and SigLIP, which differ only before and after their Transformer.

use std::path::Path;

use anyhow::Result;
use serde::Deserialize;
use tch::Tensor;

use super::{read_config, read_weights};
use crate::input::Packed;
use crate::layers::{
    Activation, BlockConfig, BlockNames, Encoder, Heads, LayerNorm, Linear, NormPosition, Pass, Qkv, attend,
    embedding_table,
};
use crate::weights::{Init, Scope};

#[derive(Deserialize)]
#[serde(tag = "model_type", rename_all = "lowercase")]
pub enum Config {
    Clip { vision_config: Tower, projection_dim: i64 },
    Siglip { vision_config: Tower },
}

/// A configuration leaves out what equals the base size.
#[derive(Deserialize)]
#[serde(default)]
pub struct Tower {
    hidden_size: i64,
    intermediate_size: i64,
    num_hidden_layers: usize,
    num_attention_heads: i64,
    image_size: i64,
    patch_size: Option<i64>,
    hidden_act: Option<Activation>,
    layer_norm_eps: Option<f64>,
}

impl Default for Tower {
    fn default() -> Self {
        Self {
            hidden_size: 768,
            intermediate_size: 3072,
            num_hidden_layers: 12,
            num_attention_heads: 12,
            image_size: 224,
            patch_size: None,
            hidden_act: None,
            layer_norm_eps: None,
        }
    }
}

impl Config {
    pub fn embedding_width(&self) -> i64 {
        match self {
            Self::Clip { projection_dim, .. } => *projection_dim,
            Self::Siglip { vision_config } => vision_config.hidden_size,
        }
    }

    fn tower(&self) -> &Tower {
        let (Self::Clip { vision_config, .. } | Self::Siglip { vision_config }) = self;
        vision_config
    }

    pub fn image_size(&self) -> i64 {
        self.tower().image_size
    }

    pub fn patch_width(&self) -> i64 {
        self.tower().hidden_size
    }

    fn patch_side(&self) -> i64 {
        self.tower().patch_size.unwrap_or(if matches!(self, Self::Clip { .. }) { 32 } else { 16 }).max(1)
    }

    pub fn patch_count(&self) -> i64 {
        (self.image_size() / self.patch_side()).pow(2)
    }
}

const BLOCK: BlockNames = BlockNames {
    attention: ["self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj", "self_attn.out_proj"],
    attention_norm: "layer_norm1",
    feed_forward: ["mlp.fc1", "mlp.fc2"],
    feed_forward_norm: "layer_norm2",
    ..BlockNames::OWN
};

/// These towers are only ever read from a file.
const UNUSED: Init = Init::Constant(0.0);

pub struct Vit {
    patch_kernel: Tensor,
    positions: Tensor,
    layers: Encoder,
    final_norm: LayerNorm,
    ends: Ends,
}

enum Ends {
    Clip { class_token: Tensor, first_norm: LayerNorm, projection: Linear },
    Siglip { patch_bias: Tensor, pooling: ProbePooling },
}

impl Vit {
    pub fn open(scope: &Scope, folder: &Path) -> Result<Self> {
        let config: Config = read_config(folder)?;
        let file = read_weights(folder)?;
        let root = scope.pretrained(&file, "vision_model.post_layernorm.weight")?;
        let scope = root.at("vision_model");
        let embeddings = root.at("vision_model.embeddings");
        let (activation, epsilon, class_tokens) = match &config {
            Config::Clip { .. } => (Activation::QuickGelu, 1e-5, 1),
            Config::Siglip { .. } => (Activation::GeluPytorchTanh, 1e-6, 0),
        };
        let tower = config.tower();
        let width = config.patch_width();
        let patch = config.patch_side();
        let shape = BlockConfig {
            activation: tower.hidden_act.unwrap_or(activation),
            epsilon: tower.layer_norm_eps.unwrap_or(epsilon),
            norm: NormPosition::Pre,
            ..BlockConfig::torch_default(width, tower.num_attention_heads, tower.intermediate_size, 0.0)?
        };
        let ends = match config {
            Config::Clip { projection_dim, .. } => Ends::Clip {
                class_token: embeddings.tensor("class_embedding", &[width], UNUSED)?,
                // Misspelled in the checkpoints.
                first_norm: LayerNorm::new(&scope.at("pre_layrnorm"), width, shape.epsilon)?,
                projection: Linear::without_bias(&root.at("visual_projection"), width, projection_dim)?,
            },
            Config::Siglip { .. } => Ends::Siglip {
                patch_bias: embeddings.tensor("patch_embedding.bias", &[width], UNUSED)?,
                pooling: ProbePooling::new(&scope.at("head"), &shape)?,
            },
        };
        let tokens = config.patch_count() + class_tokens;
        Ok(Self {
            patch_kernel: embeddings.tensor("patch_embedding.weight", &[width, 3, patch, patch], UNUSED)?,
            positions: embedding_table(&embeddings.at("position_embedding"), tokens, width)?,
            layers: Encoder::new(&scope.at("encoder.layers"), &BLOCK, &shape, tower.num_hidden_layers)?,
            final_norm: LayerNorm::new(&scope.at("post_layernorm"), width, shape.epsilon)?,
            ends,
        })
    }

    /// Normalized `[images, 3, side, side]` to a sequence for each image: CLIP's class token, and the patches.
    fn states(&self, pixels: &Tensor) -> Packed {
        let images = pixels.size()[0];
        let patch = self.patch_kernel.size()[2];
        let patches = pixels.conv2d(&self.patch_kernel, None::<&Tensor>, [patch; 2], [0, 0], [1, 1], 1);
        let patches = patches.flatten(2, 3).transpose(1, 2);
        let tokens = match &self.ends {
            Ends::Clip { class_token, first_norm, .. } => {
                let tokens = Tensor::cat(&[class_token.expand([images, 1, -1], false), patches], 1);
                first_norm.forward(&(tokens + &self.positions))
            }
            Ends::Siglip { patch_bias, .. } => patches + patch_bias + &self.positions,
        };
        let lengths = vec![tokens.size()[1] as usize; images as usize];
        let states = self.layers.forward(Packed::new(tokens.flatten(0, 1), lengths), &Pass::eval());
        states.with_rows(self.final_norm.forward(&states.rows))
    }

    /// `[images, embedding width]`
    pub fn embed(&self, pixels: &Tensor) -> Tensor {
        match &self.ends {
            Ends::Clip { projection, .. } => projection.forward(&self.states(pixels).firsts()),
            Ends::Siglip { pooling, .. } => pooling.forward(&self.states(pixels)),
        }
    }

    /// `[images, patches, width]`
    pub fn patches(&self, pixels: &Tensor) -> Tensor {
        let states = self.states(pixels);
        states.padded().slice(1, i64::from(matches!(self.ends, Ends::Clip { .. })), None, 1)
    }
}

/// SigLIP's head: one learned query attends to the patches.
struct ProbePooling {
    probe: Tensor,
    /// The query, key and value projections, stacked.
    weights: Tensor,
    biases: Tensor,
    output: Linear,
    norm: LayerNorm,
    fc1: Linear,
    fc2: Linear,
    shape: BlockConfig,
}

impl ProbePooling {
    fn new(scope: &Scope, shape: &BlockConfig) -> Result<Self> {
        let width = shape.width;
        Ok(Self {
            probe: scope.tensor("probe", &[1, 1, width], UNUSED)?,
            weights: scope.tensor("attention.in_proj_weight", &[3 * width, width], UNUSED)?,
            biases: scope.tensor("attention.in_proj_bias", &[3 * width], UNUSED)?,
            output: Linear::new(&scope.at("attention.out_proj"), width, width)?,
            norm: LayerNorm::new(&scope.at("layernorm"), width, shape.epsilon)?,
            fc1: Linear::new(&scope.at("mlp.fc1"), width, shape.hidden)?,
            fc2: Linear::new(&scope.at("mlp.fc2"), shape.hidden, width)?,
            shape: *shape,
        })
    }

    fn forward(&self, patches: &Packed) -> Tensor {
        let sizes = [self.shape.width, 2 * self.shape.width];
        let weights = self.weights.split_with_sizes(sizes, 0);
        let biases = self.biases.split_with_sizes(sizes, 0);
        let project = |x: &Tensor, which: usize| x.linear(&weights[which], Some(&biases[which]));
        let queries = &Packed::gather(&project(&self.probe.get(0), 0), vec![[0]; patches.packing.count()]);
        let keys_values = &patches.with_rows(project(&patches.rows, 1));
        let heads = Heads { count: self.shape.heads, ..Heads::ONE };
        let x = self.output.forward(&attend(Qkv::Cross { queries, keys_values }, heads, &Pass::eval()));
        self.fc2.forward(&self.shape.activation.forward(&self.fc1.forward(&self.norm.forward(&x)))) + x
    }
}
