//! The models of hvo, and the metrics and searches that go with them.
//!
//! **Internal.** The product is the `hvo` command and its files; these items change without notice.
//!
//! Nothing here knows of SQL, FFmpeg, crawling or shards. Without the `train` feature the crate is plain Rust.
#![doc(hidden)]
// Tests may read tensors as they like.
#![cfg_attr(test, allow(clippy::disallowed_methods))]

pub mod baselines;
pub mod ordering;
pub mod random;
pub mod settings;

#[cfg(feature = "train")]
pub mod compute;
#[cfg(feature = "train")]
pub mod encoders;
#[cfg(feature = "train")]
pub mod input;
#[cfg(feature = "train")]
mod layers;
#[cfg(feature = "train")]
pub mod methods;
#[cfg(feature = "train")]
mod parts;
#[cfg(feature = "train")]
pub mod train;
#[cfg(feature = "train")]
pub mod weights;
