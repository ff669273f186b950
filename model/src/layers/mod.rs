//! The layers that encoders and methods are made of.

mod attention;
mod basic;
mod lstm;
mod pass;
mod transformer;

pub use attention::{Attention, AttentionPooling, Heads, Qkv, attend};
pub use basic::{Activation, LayerNorm, Linear, Projection, embedding_table, frozen_table, sinusoids};
pub use lstm::Lstm;
pub use pass::{GlobalBatch, Pass};
pub use transformer::{BlockConfig, BlockNames, CrossAttention, Decoder, Encoder, KvCache, NormPosition};
