//! The files that describe a dataset. None holds a wall-clock time or a local path.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;
use hvo_core::ordering::{Group, Outcome, Prediction, Shuffle, Truth};
use hvo_core::procedure::{Contents, Procedure, Split};
use hvo_core::settings::DatasetKind;
use hvo_core::workspace::digest::Digest;
use hvo_core::workspace::files::{parse_versioned, read_versioned};
use hvo_media::MediaSettings;
use serde::{Deserialize, Serialize};

use super::stats::Stats;
use crate::curate::duplicates::SourceHashes;
use crate::curate::{DatasetSettings, DroppedStep, Rejection, SplitSettings};

pub const FORMAT: u32 = 2;
pub const MANIFEST: &str = "manifest.json";
pub const CARD: &str = "README.md";
pub const INDEX: &str = "index.jsonl";
pub const REJECTED: &str = "rejected.jsonl";
pub const LINKS: &str = "links.jsonl";
pub const STEPS: &str = "steps.jsonl";
pub const CROISSANT: &str = "croissant.json";
pub const PAIRS: &str = "pairs.csv";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Manifest {
    pub format: u32,
    pub name: String,
    pub recipe: BuildSettings,
    pub stats: Stats,
    /// The number of procedures in each collection, and under each stated licence.
    pub collections: BTreeMap<String, usize>,
    pub licences: BTreeMap<String, usize>,
    pub picture_licences: BTreeMap<String, usize>,
    pub shards: Vec<Shard>,
    pub files: Vec<FileEntry>,
}

impl Manifest {
    pub fn read(folder: &Path) -> Result<Self> {
        read_versioned(&folder.join(MANIFEST), FORMAT)
    }

    pub fn parse(bytes: &[u8], path: &Path) -> Result<Self> {
        parse_versioned(bytes, path, FORMAT)
    }

    /// Unlike the fingerprint, this hash also changes with the titles, which some models read.
    pub fn identity(&self) -> Digest {
        let index = self.files.iter().find(|file| file.path == INDEX).map(|index| index.sha256);
        Digest::of_json(&(self.stats.fingerprint, index))
    }

    pub fn listed(&self) -> impl Iterator<Item = &FileEntry> {
        self.shards.iter().map(|shard| &shard.file).chain(&self.files)
    }
}

/// How a dataset was built. Later commands read it as it was built, whatever their own pipeline says.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct BuildSettings {
    /// What every step has.
    pub contents: Contents,
    /// What only some steps have.
    #[serde(default, skip_serializing_if = "Contents::is_nothing")]
    pub partial: Contents,
    pub dataset: DatasetSettings,
    pub media: MediaSettings,
    pub split: SplitSettings,
}

impl BuildSettings {
    pub fn stored(&self) -> Contents {
        self.contents.and(self.partial)
    }

    pub fn has_mp4(&self) -> bool {
        self.stored().frames && self.media.mp4
    }

    /// Returns the settings that enter the fingerprint. Filters and the ratio enter it through what each split holds.
    pub fn fingerprinted_settings(&self) -> impl Serialize {
        let Contents { text, image, frames } = self.stored();
        let media = &self.media;
        let pairs = (self.dataset.kind == DatasetKind::Pairs).then_some(self.dataset.pairs);
        let image = image.then_some((media.picture_size, media.quality));
        (pairs, text, image, frames.then_some((media.frames, media.rule, media.frame_size, media.quality, media.mp4)))
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FileEntry {
    /// The path is relative to the dataset's folder.
    pub path: String,
    pub bytes: u64,
    pub sha256: Digest,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Shard {
    #[serde(flatten)]
    pub file: FileEntry,
    pub split: Split,
    pub procedures: usize,
    pub steps: usize,
}

/// A line of index.jsonl, which gives a procedure and the offsets of its steps in a shard.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct IndexEntry {
    /// The record with its split, and without its steps.
    pub record: Procedure,
    /// This is `None` in a dataset that was built before the index stored it.
    #[serde(default)]
    pub collection: Option<String>,
    /// If the group is tied to others, this is the alphabetically first of them all.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub family: Option<String>,
    /// These let a run recognize the procedure's duplicates. Older datasets have none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hashes: Option<SourceHashes>,
    /// The shard's index in the manifest.
    pub shard: usize,
    /// There is one sample for each step, in true order.
    pub samples: Vec<SampleOffsets>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub dropped: Vec<DroppedStep>,
}

impl IndexEntry {
    /// Returns a key that is unique in the dataset, unlike the id, which two collections may share.
    pub fn key(&self) -> &str {
        self.samples.first().map_or("", |first| &first.key)
    }

    /// Pairs a prediction that was made under [`Self::scoring_shuffle`] with its truth, for scoring.
    pub fn outcome(&self, prediction: Prediction) -> Outcome {
        Outcome { prediction, truth: self.scoring_truth(), group: Group::named(&self.record.group) }
    }

    pub fn scoring_shuffle(&self) -> Shuffle {
        Shuffle::for_scoring(&self.record.id, self.samples.len())
    }

    /// Returns the correct orders of the unshuffled steps.
    pub fn truth(&self) -> Truth {
        self.record.truth(self.samples.len())
    }

    /// Returns the correct orders of the steps under [`Self::scoring_shuffle`].
    pub fn scoring_truth(&self) -> Truth {
        self.scoring_shuffle().truth(Some(self.truth()))
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SampleOffsets {
    pub key: String,
    /// The byte offset of the first member's tar header.
    pub offset: u64,
    /// The members' sizes in bytes: the JSON, then the image, the frames and the MP4 if the dataset has them.
    pub sizes: Vec<u64>,
    /// The CRC-32 of each member. Older datasets have none, so their shards are verified whole.
    #[serde(default)]
    pub checksums: Vec<u32>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RejectedEntry {
    pub collection: String,
    pub id: String,
    #[serde(flatten)]
    pub rejection: Rejection,
}
