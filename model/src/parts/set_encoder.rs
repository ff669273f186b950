//! Each step in the context of the others (VOTA's sequence-level encoder).

use anyhow::Result;

use crate::input::Packed;
use crate::layers::{Activation, BlockConfig, BlockNames, Encoder, LayerNorm, NormPosition, Pass};
use crate::weights::{ParamGroup, Scope, TensorRole};

/// It has no position embeddings, because the shuffled order carries no information.
pub struct SetEncoder {
    layers: Encoder,
    norm: LayerNorm,
}

impl SetEncoder {
    pub fn new(scope: &Scope, shape: &BlockConfig, layers: usize) -> Result<Self> {
        let shape = BlockConfig { activation: Activation::Gelu, norm: NormPosition::Pre, ..*shape };
        let scope = scope.with_role(TensorRole::Trainable(ParamGroup::Fusion));
        Ok(Self {
            layers: Encoder::new(&scope.at("layers"), &BlockNames::OWN, &shape, layers)?,
            norm: LayerNorm::new(&scope.at("norm"), shape.width, LayerNorm::EPSILON)?,
        })
    }

    /// `steps` has a sequence for each procedure.
    pub fn forward(&self, steps: &Packed, pass: &Pass) -> Packed {
        let states = self.layers.forward(steps.clone(), pass);
        states.with_rows(self.norm.forward(&states.rows))
    }
}
