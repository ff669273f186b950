//! Black-box tests: each runs the real binary in a temporary folder. They are linked as one program.

mod support;

#[cfg(feature = "video")]
mod build;
#[cfg(all(feature = "video", feature = "train"))]
mod cluster;
#[cfg(feature = "train")]
mod compare;
#[cfg(all(feature = "video", feature = "train"))]
mod compatibility;
mod crawl;
#[cfg(all(feature = "train", target_os = "linux"))]
mod device;
#[cfg(feature = "train")]
mod ensemble;
#[cfg(all(feature = "video", feature = "train"))]
mod everyday;
#[cfg(feature = "video")]
mod export;
#[cfg(feature = "video")]
mod frames;
#[cfg(feature = "train")]
mod hub;
mod import;
#[cfg(all(feature = "video", feature = "train"))]
mod main_job;
#[cfg(feature = "train")]
mod own_steps;
mod parse;
#[cfg(feature = "train")]
mod pretrain;
#[cfg(all(feature = "video", feature = "train"))]
mod python;
#[cfg(all(feature = "video", feature = "train"))]
mod real;
#[cfg(all(feature = "video", feature = "train"))]
mod recipes;
#[cfg(feature = "video")]
mod report;
mod score;
mod setup;
mod split;
#[cfg(feature = "train")]
mod train;
mod usage;
