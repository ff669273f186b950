//! The library behind the `hvo` command.
//!
//! **Internal.** The product is the command line and its files; these items change without notice.
//! docs/architecture.md is the map.
#![doc(hidden)]
// A build without a feature leaves out the callers of some shared code.
#![cfg_attr(not(all(feature = "video", feature = "train")), allow(dead_code))]

mod build;
mod cli;
mod cluster;
#[cfg(feature = "train")]
mod compare;
mod console;
mod crawl;
mod curate;
mod dataset;
#[cfg(feature = "train")]
mod demo_site;
mod digest;
mod doctor;
mod export;
mod files;
mod garbage;
mod import;
mod media;
mod pipeline;
mod procedure;
mod release;
#[cfg(feature = "train")]
mod reordered;
mod report;
#[cfg(feature = "train")]
mod run;
mod score_rows;
mod source;
mod stamps;
mod store;
mod verify;
mod workspace;

pub use cli::main;
