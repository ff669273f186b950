//! The models of hvo, and the metrics and searches that go with them.
//!
//! **Internal.** The product is the `hvo` command and its files; these items change without notice.
//!
//! Nothing here knows of SQL, FFmpeg, crawling or shards. Without the `train` feature the crate is plain Rust.
#![doc(hidden)]

pub mod baselines;
pub mod ordering;
pub mod random;
pub mod settings;

#[cfg(feature = "train")]
pub mod device;
#[cfg(feature = "train")]
pub mod encoders;
#[cfg(feature = "train")]
mod layers;
#[cfg(feature = "train")]
pub mod methods;
#[cfg(feature = "train")]
mod parts;
#[cfg(feature = "train")]
mod shim;
#[cfg(feature = "train")]
pub mod train;
#[cfg(feature = "train")]
pub mod weights;
