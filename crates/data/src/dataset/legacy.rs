//! Everything that reading a dataset of an earlier release needs, beyond the serde defaults of newer fields.

use std::collections::HashMap;
use std::sync::OnceLock;

use anyhow::Result;
use hvo_core::procedure::without_secrets;
use hvo_core::workspace::digest::Digest;

use super::Dataset;
use super::links::{Link, LinkedMedium};
use super::location::OpenFile;
use super::manifest::{FileEntry, IndexEntry, SampleOffsets};
use crate::curate::duplicates::{DuplicateFinder, SourceHashes, UsedMedium};

/// Removes the credentials that builds of format 1 left in URLs.
pub fn upgrade_entry(mut entry: IndexEntry) -> IndexEntry {
    entry.record.url = without_secrets(&entry.record.url).into_owned();
    entry
}

pub fn upgrade_link(mut link: Link) -> Link {
    link.url = without_secrets(&link.url).into_owned();
    link.media.iter_mut().for_each(|medium| medium.url = medium.url.as_ref().and_then(LinkedMedium::public));
    link
}

/// Computes the hashes that older indexes lack from what the dataset holds. The map's key is [`IndexEntry::key`].
pub fn missing_hashes(dataset: &Dataset) -> Result<HashMap<&str, SourceHashes>> {
    if dataset.entries.iter().all(|entry| entry.hashes.is_some()) {
        return Ok(HashMap::new());
    }
    let used =
        |medium: LinkedMedium| UsedMedium { key: (medium.sha256, medium.part), name: String::new(), is_path: false };
    let mut finder = DuplicateFinder::default();
    for (entry, link) in dataset.entries.iter().zip(dataset.links()?) {
        let collection = entry.collection.as_deref().unwrap_or_default();
        finder.add(collection, &dataset.text_of(entry)?, link.media.into_iter().map(used).collect(), &[]);
    }
    Ok(dataset.entries.iter().map(IndexEntry::key).zip(finder.families().hashes).collect())
}

/// Early indexes have no checksums for their samples, so the whole shard is hashed once instead.
#[derive(Default)]
pub struct ShardCheck(OnceLock<bool>);

impl ShardCheck {
    pub fn passes(&self, sample: &SampleOffsets, shard: &OpenFile, listed: &FileEntry) -> bool {
        let has_its_hash = || Digest::of_reader(shard.reader(listed.bytes)).is_ok_and(|found| found == listed.sha256);
        !sample.checksums.is_empty() || *self.0.get_or_init(has_its_hash)
    }
}
