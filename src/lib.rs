//! The `hvo` command line, and the commands that span all the crates: `run`, `report`, `doctor`, `verify` and `gc`.
//!
//! **Internal.** The product is the command line and its files. The Rust items of this crate, and of those below it,
//! change without notice. docs/architecture.md is the map.
#![doc(hidden)]
// A build without `train` leaves out the model commands, which are the only callers of some shared code.
#![cfg_attr(not(feature = "train"), allow(dead_code, unused_imports))]

mod audit;
mod cli;
mod maintenance;
mod report;
mod workflow;

pub use cli::{Full, Quick, main};

/// Parsing a page makes tens of thousands of small allocations, on which glibc's allocator spends a tenth of a crawl.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;
