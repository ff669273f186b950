//! Datasets: WebDataset tar shards with an index, a manifest and a card. docs/formats.md describes the files.

pub mod card;
pub(crate) mod croissant;
mod folds;
mod legacy;
mod links;
mod location;
mod manifest;
mod overview;
mod pairs;
mod publish;
mod reader;
mod shard;
pub mod stats;
mod upload;
mod writer;

pub use self::folds::Fold;
pub use self::links::{Link, LinkedMedium, Role};
pub use self::location::Location;
pub use self::manifest::{BuildSettings, IndexEntry, MANIFEST, Manifest, RejectedEntry};
pub(crate) use self::manifest::{CARD, CROISSANT, FileEntry};
pub use self::overview::{Overview, Rejections};
pub(crate) use self::publish::{PARTIAL, ensure_replaceable};
pub use self::publish::{publish, unused_folders};
pub use self::reader::Dataset;
pub use self::shard::StepContent;
pub use self::upload::{is_version_of, upload};
pub use self::writer::{OutputProcedure, Writer};
