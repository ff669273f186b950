//! Each step in the context of the others (VOTA's sequence-level encoder).

use anyhow::Result;

use crate::input::Packed;
use crate::layers::{Activation, BlockNames, BlockShape, Encoder, LayerNorm, NormPlace, Pass};
use crate::weights::{Part, Role, Scope};

/// Has no positions: the shown order means nothing.
pub struct SetEncoder {
    layers: Encoder,
    norm: LayerNorm,
}

impl SetEncoder {
    pub fn new(scope: &Scope, shape: &BlockShape, layers: usize) -> Result<Self> {
        let shape = BlockShape { activation: Activation::Gelu, norm: NormPlace::Before, ..*shape };
        let scope = scope.with_role(Role::Learned(Part::Fusion));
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
