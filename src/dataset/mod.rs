//! Datasets: WebDataset tar shards with an index, a manifest and a card. docs/formats.md describes the files.

mod card;
pub mod export;
mod manifest;
mod pairs;
mod publish;
mod reader;
mod shard;
pub mod stats;
mod writer;

pub use self::manifest::{Contents, IndexEntry, MANIFEST, Manifest, Recipe, RejectedEntry};
pub use self::publish::publish;
pub use self::reader::Dataset;
pub use self::shard::StepContent;
pub use self::writer::{Sample, Writer};
