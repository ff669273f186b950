//! Linear maps, norms, activations and positions.

use anyhow::Result;
use serde::Deserialize;
use tch::{Kind, Tensor};

use crate::compute::linear;
use crate::weights::{Init, Scope, Stacked};

pub struct Linear {
    weight: Stacked,
    bias: Option<Stacked>,
}

impl Linear {
    pub fn new(scope: &Scope, inputs: i64, outputs: i64) -> Result<Self> {
        Self::of(scope, &[Some("weight")], &[Some("bias")], inputs, outputs)
    }

    pub fn without_bias(scope: &Scope, inputs: i64, outputs: i64) -> Result<Self> {
        Self::of(scope, &[Some("weight")], &[None], inputs, outputs)
    }

    /// It has no bias, and adds nothing to a model until it has learned something.
    pub fn zeros(scope: &Scope, inputs: i64, outputs: i64) -> Result<Self> {
        Ok(Self { weight: scope.stacked(&[Some("weight")], &[outputs, inputs], Init::Constant(0.0))?, bias: None })
    }

    /// Several layers of one shape as one product, with their outputs side by side. Each of `layers` is a name, and
    /// whether that layer has a bias.
    pub fn joined(scope: &Scope, layers: &[(&str, bool)], inputs: i64, outputs: i64) -> Result<Self> {
        let weights: Vec<_> = layers.iter().map(|(name, _)| format!("{name}.weight")).collect();
        let biases: Vec<_> = layers.iter().map(|(name, has_bias)| has_bias.then(|| format!("{name}.bias"))).collect();
        let weights: Vec<_> = weights.iter().map(|name| Some(name.as_str())).collect();
        let biases: Vec<_> = biases.iter().map(Option::as_deref).collect();
        Self::of(scope, &weights, &biases, inputs, outputs)
    }

    /// New weights get PyTorch's default initialization, which is 2.45 times narrower than tch's.
    fn of(scope: &Scope, weights: &[Option<&str>], biases: &[Option<&str>], inputs: i64, outputs: i64) -> Result<Self> {
        let bias = || scope.stacked(biases, &[outputs], Init::Constant(0.0));
        Ok(Self {
            bias: biases.iter().any(Option::is_some).then(bias).transpose()?,
            weight: scope.stacked(weights, &[outputs, inputs], Init::Uniform((inputs as f64).powf(-0.5)))?,
        })
    }

    pub fn forward(&self, x: &Tensor) -> Tensor {
        linear(x, &self.weight.get(), self.bias.as_ref().map(Stacked::get).as_ref())
    }

    /// Of three joined layers, the first and the other two, each as a function.
    pub(crate) fn split(&self) -> [impl Fn(&Tensor) -> Tensor + use<>; 2] {
        let split = |stacked: &Stacked| {
            let whole = stacked.get();
            let third = whole.size()[0] / 3;
            whole.split_with_sizes([third, 2 * third], 0)
        };
        let weights = split(&self.weight);
        let biases = self.bias.as_ref().map(split);
        [0, 1].map(|which| {
            let weight = weights[which].shallow_clone();
            let bias = biases.as_ref().map(|biases| biases[which].shallow_clone());
            move |x: &Tensor| linear(x, &weight, bias.as_ref())
        })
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

/// An embedding table that a frozen model also uses as its `lm_head`, and so is stored like a linear layer's weight.
pub fn frozen_table(scope: &Scope, entries: i64, width: i64) -> Result<Tensor> {
    Ok(scope.stacked(&[Some("weight")], &[entries, width], Init::Normal(0.02))?.get())
}

/// `[positions, width]`: sines and cosines interleaved, as in Vaswani et al. (2017). They set no limit on length.
pub fn sinusoids(positions: &Tensor, width: i64) -> Tensor {
    let exponents = Tensor::arange_start_step(0, width, 2, (Kind::Float, positions.device())) / width as f64;
    let angles = positions.to_kind(Kind::Float).outer(&(exponents * -10_000f64.ln()).exp());
    Tensor::stack(&[angles.sin(), angles.cos()], 2).flatten(1, 2).narrow(1, 0, width)
}
