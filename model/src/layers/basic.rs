//! Linear maps, norms, activations and positions.

use anyhow::Result;
use serde::Deserialize;
use tch::{Kind, Tensor};

use crate::compute::linear;
use crate::weights::{Init, Scope};

pub struct Linear {
    weight: Tensor,
    bias: Option<Tensor>,
}

impl Linear {
    /// Fresh weights have PyTorch's default spread, which is 2.45 times narrower than tch's.
    pub fn new(scope: &Scope, inputs: i64, outputs: i64) -> Result<Self> {
        let bias = scope.tensor("bias", &[outputs], Init::Constant(0.0))?;
        Ok(Self { bias: Some(bias), ..Self::without_bias(scope, inputs, outputs)? })
    }

    pub fn without_bias(scope: &Scope, inputs: i64, outputs: i64) -> Result<Self> {
        let weight = scope.tensor("weight", &[outputs, inputs], Init::Uniform((inputs as f64).powf(-0.5)))?;
        Ok(Self { weight, bias: None })
    }

    pub fn forward(&self, x: &Tensor) -> Tensor {
        linear(x, &self.weight, self.bias.as_ref())
    }
}

pub struct LayerNorm {
    weight: Tensor,
    bias: Tensor,
    epsilon: f64,
}

impl LayerNorm {
    /// PyTorch's default.
    pub const EPSILON: f64 = 1e-5;

    pub fn new(scope: &Scope, width: i64, epsilon: f64) -> Result<Self> {
        Ok(Self {
            weight: scope.tensor("weight", &[width], Init::Constant(1.0))?,
            bias: scope.tensor("bias", &[width], Init::Constant(0.0))?,
            epsilon,
        })
    }

    pub fn forward(&self, x: &Tensor) -> Tensor {
        x.layer_norm(self.weight.size(), Some(&self.weight), Some(&self.bias), self.epsilon, true)
    }
}

/// A linear map and a norm, which bring features to a model's width.
pub struct Projection(Linear, LayerNorm);

impl Projection {
    pub fn new(scope: &Scope, name: &str, inputs: i64, width: i64) -> Result<Self> {
        let norm = LayerNorm::new(&scope.at(format!("{name}_norm")), width, LayerNorm::EPSILON)?;
        Ok(Self(Linear::new(&scope.at(name), inputs, width)?, norm))
    }

    pub fn forward(&self, x: &Tensor) -> Tensor {
        self.1.forward(&self.0.forward(x))
    }
}

/// Named as in Hugging Face's config.json.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Activation {
    Relu,
    Gelu,
    #[serde(alias = "gelu_new")]
    GeluPytorchTanh,
    QuickGelu,
}

impl Activation {
    pub fn forward(self, x: &Tensor) -> Tensor {
        match self {
            Self::Relu => x.relu(),
            Self::Gelu => x.gelu("none"),
            Self::GeluPytorchTanh => x.gelu("tanh"),
            Self::QuickGelu => x * (x * 1.702).sigmoid(),
        }
    }
}

/// `[entries, width]`
pub fn embedding_table(scope: &Scope, entries: i64, width: i64) -> Result<Tensor> {
    scope.tensor("weight", &[entries, width], Init::Normal(0.02))
}

/// `[positions, width]`: sines and cosines interleaved, as in Vaswani et al. (2017). They set no limit on length.
pub fn sinusoids(positions: &Tensor, width: i64) -> Tensor {
    let exponents = Tensor::arange_start_step(0, width, 2, (Kind::Float, positions.device())) / width as f64;
    let angles = positions.to_kind(Kind::Float).outer(&(exponents * -10_000f64.ln()).exp());
    Tensor::stack(&[angles.sin(), angles.cos()], 2).flatten(1, 2).narrow(1, 0, width)
}
