//! Black-box tests: each runs the real binary in a temporary folder. They are linked as one program.

mod support;

#[cfg(feature = "video")]
mod build;
mod crawl;
#[cfg(feature = "train")]
mod ensemble;
#[cfg(feature = "video")]
mod frames;
#[cfg(feature = "train")]
mod hub;
mod import;
#[cfg(all(feature = "video", feature = "train"))]
mod main_job;
mod parse;
#[cfg(feature = "train")]
mod pretrain;
#[cfg(all(feature = "video", feature = "train"))]
mod python;
#[cfg(all(feature = "video", feature = "train"))]
mod real;
mod score;
mod split;
#[cfg(feature = "train")]
mod train;
mod usage;
