//! The layers that encoders and methods are made of.

mod attention;
mod basic;
mod lstm;
mod pass;
mod transformer;

pub use attention::{Attention, AttentionPooling, Heads, Qkv, attend};
pub use basic::{Activation, LayerNorm, Linear, Projection, embedding_table, frozen_table, sinusoids};
pub use lstm::Lstm;
pub use pass::{Pass, WholeBatch};
pub use transformer::{BlockNames, BlockShape, CrossAttention, Decoder, Encoder, NormPlace, Remembered};
