//! The per-step encoders, and the fusion of their outputs.

use anyhow::Result;
use tch::Tensor;

use super::settings::Fusion;
use crate::input::Packed;
use crate::layers::{
    BlockConfig, BlockNames, Decoder, Encoder, Heads, LayerNorm, Linear, Pass, Projection, Qkv, attend, embedding_table,
};
use crate::parts::FeatureShape;
use crate::settings::MAX_TOKENS;
use crate::weights::Scope;

/// Layers of the released code's fusion.
const DECODER_LAYERS: usize = 2;

/// A Transformer over `[CLS]` and one step's frames or tokens (equations 3 and 4).
pub struct StepEncoder {
    /// Takes frame features to the text encoder's width (section 3.2.2).
    projection: Option<Projection>,
    class_token: Tensor,
    positions: Tensor,
    layers: Encoder,
    dropout: f64,
}

impl StepEncoder {
    /// For frozen features if their shape is given, else for token states.
    pub fn new(scope: &Scope, features: Option<FeatureShape>, shape: &BlockConfig, layers: usize) -> Result<Self> {
        let projection = |inputs| Projection::new(scope, "projection", inputs, shape.width);
        // One more for [CLS], and for text another for the separator.
        let positions = features.map_or(MAX_TOKENS as i64 + 2, |features| features.count + 1);
        Ok(Self {
            projection: features.map(|features| projection(features.width)).transpose()?,
            class_token: embedding_table(&scope.at("class_token"), 1, shape.width)?,
            positions: embedding_table(&scope.at("positions"), positions, shape.width)?,
            layers: Encoder::new(&scope.at("layers"), &BlockNames::OWN, shape, layers)?,
            dropout: shape.dropout,
        })
    }

    pub fn forward(&self, steps: &Packed, pass: &Pass) -> Packed {
        let x = match &self.projection {
            Some(projection) => pass.dropout(projection.forward(&steps.rows), &steps.packing, self.dropout),
            None => steps.rows.shallow_clone(),
        };
        let x = steps.with_rows(x).prepend(&self.class_token);
        self.layers.forward(x.with_rows(&x.rows + self.positions.index_select(0, &x.packing.positions())), pass)
    }
}

/// How a step's text and frames meet.
pub enum Fuser {
    CrossAttention(CrossAttention),
    Decoder(Decoder, LayerNorm),
    None,
}

impl Fuser {
    pub fn new(scope: &Scope, kind: Fusion, shape: &BlockConfig) -> Result<Self> {
        Ok(match kind {
            Fusion::CrossAttention => Self::CrossAttention(CrossAttention::new(scope, shape.width, shape.dropout)?),
            Fusion::Decoder => Self::Decoder(
                Decoder::new(&scope.at("layers"), &BlockNames::OWN, shape, DECODER_LAYERS, false)?,
                LayerNorm::new(&scope.at("norm"), shape.width, shape.epsilon)?,
            ),
            Fusion::None => Self::None,
        })
    }

    pub fn forward(&self, text: Packed, video: &Packed, pass: &Pass) -> Packed {
        match self {
            Self::CrossAttention(attention) => attention.forward(&text, video, pass),
            Self::Decoder(layers, norm) => {
                let fused = layers.forward(text, video, pass);
                fused.with_rows(norm.forward(&fused.rows))
            }
            Self::None => text.join(video),
        }
    }
}

/// Each step's text attends to its own frames (equations 9 and 10).
///
/// The equations show no skip connection. Without one the result would be a mean of frames, with no text left in it.
pub struct CrossAttention {
    query: Linear,
    key_value: Linear,
    norm: LayerNorm,
    dropout: f64,
}

impl CrossAttention {
    fn new(scope: &Scope, width: i64, dropout: f64) -> Result<Self> {
        let query = Linear::without_bias(&scope.at("query"), width, width)?;
        let key_value = Linear::joined(scope, &[("key", false), ("value", false)], width, width)?;
        let norm = LayerNorm::new(&scope.at("norm"), width, LayerNorm::EPSILON)?;
        Ok(Self { query, key_value, norm, dropout })
    }

    fn forward(&self, text: &Packed, video: &Packed, pass: &Pass) -> Packed {
        let queries = &text.with_rows(self.query.forward(&text.rows));
        let keys_values = &video.with_rows(self.key_value.forward(&video.rows));
        let seen = attend(Qkv::Cross { queries, keys_values }, Heads::ONE, pass);
        text.with_rows(self.norm.forward(&(&text.rows + pass.dropout(seen, &text.packing, self.dropout))))
    }
}
