//! The library behind the `hvo` command.
//!
//! **Internal.** The product is the command line and its files; these items change without notice.
//! docs/architecture.md is the map.
#![doc(hidden)]
// A build without a feature leaves out the callers of some shared code.
#![cfg_attr(not(all(feature = "video", feature = "train")), allow(dead_code, unused_imports))]

mod build;
mod cli;
mod console;
mod crawl;
mod curate;
mod dataset;
mod export;
mod import;
mod media;
mod procedure;
mod release;
mod remote;
mod report;
mod settings;
mod source;
mod store;
mod upkeep;
mod workflow;
mod workspace;

cfg_select! {
    feature = "train" => {
        mod align;
        mod chat;
        mod compare;
        mod crew;
        mod features;
        mod graph;
        mod hub;
        mod infer;
        mod run;
        mod speech;
    }
    _ => {}
}

pub use cli::{Full, Quick, main};

/// Parsing a page makes tens of thousands of small allocations, on which glibc's allocator spends a tenth of a crawl.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;
