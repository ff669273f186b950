//! Datasets: WebDataset tar shards with an index, a manifest and a card. docs/formats.md describes the files.

pub mod card;
pub mod croissant;
mod links;
mod manifest;
mod pairs;
mod publish;
mod reader;
mod shard;
pub mod stats;
mod writer;

pub use self::links::{Link, LinkedMedium, Role};
pub use self::manifest::{CARD, CROISSANT, Contents, IndexEntry, Listed, MANIFEST, Manifest, Recipe, RejectedEntry};
pub use self::publish::{PARTIAL, publish, unused_folders};
pub use self::reader::Dataset;
pub use self::shard::StepContent;
pub use self::writer::{Sample, Writer};
