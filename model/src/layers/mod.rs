//! The layers that encoders and methods are made of.
//!
//! Sequences of different lengths travel packed, as one `[tokens, width]` tensor and where each lies. Only attention
//! pads them, so no matrix product is spent on padding, and no procedure's result depends on its batch.

mod attention;
mod basic;
mod lstm;
mod packing;
mod pass;
mod transformer;

pub use attention::{Attention, AttentionPooling, Heads, attend};
pub use basic::{Activation, LayerNorm, Linear, Projection, embedding_table, sinusoids};
pub use lstm::Lstm;
pub use packing::{Packed, indices};
pub use pass::Pass;
pub use transformer::{BlockNames, BlockShape, CrossAttention, Decoder, Encoder, NormPlace};
