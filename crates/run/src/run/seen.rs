//! What a run has learned from, so that it is never scored on that: model/seen.bin. It holds hashes, and no text.
//!
//! Procedures are matched by the rules that keep duplicates in one split. A corpus is also matched by n-grams, because
//! its sentences need not end where a procedure's steps do.

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use hvo_core::procedure::Split;
use hvo_core::workspace::digest::Digest;
use hvo_data::curate::NgramHashes;
use hvo_data::curate::duplicates::{Material, MinHash, has_duplicate_among};
use hvo_data::dataset::{Dataset, IndexEntry, Link};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

#[derive(Default)]
pub struct Seen {
    materials: Vec<Material>,
    /// Older runs know a procedure without text only by one hash of all its media.
    media_digests: BTreeSet<String>,
    corpus: NgramHashes,
    /// After pre-training, this lists the datasets whose validation and test text was left out of the corpus.
    guarded: Option<Vec<Digest>>,
    /// Whether it was pre-trained on a corpus of which no fingerprints were kept.
    pub is_corpus_unknown: bool,
}

/// The file's first line. The signatures follow, and then the keys and the corpus's n-grams in little-endian order.
///
/// Each rule matches by itself, so the file does not say which hashes belong to one procedure.
#[derive(Serialize, Deserialize)]
struct Header {
    groups: BTreeSet<String>,
    ids: BTreeSet<String>,
    #[serde(rename = "media")]
    media_digests: BTreeSet<String>,
    #[serde(default)]
    media_sets: BTreeSet<Vec<u64>>,
    guarded: Option<Vec<Digest>>,
    is_corpus_unknown: bool,
    signature_count: usize,
    #[serde(default)]
    key_count: usize,
}

fn digest_of_media(link: &Link) -> String {
    Digest::of_json(&link.media.iter().map(|medium| (medium.sha256, medium.part)).sorted().dedup().collect_vec())
        .short()
}

fn from_hex(hashes: &BTreeSet<String>) -> Vec<u64> {
    hashes.iter().filter_map(|hash| u64::from_str_radix(hash, 16).ok()).sorted_unstable().collect()
}

fn from_le_bytes(bytes: &[u8]) -> impl Iterator<Item = u64> {
    bytes.as_chunks().0.iter().copied().map(u64::from_le_bytes)
}

impl Seen {
    /// Records the dataset's training split.
    pub fn of_dataset(dataset: &Dataset) -> Result<Self> {
        let training = dataset.entries.iter().filter(|entry| entry.record.split == Some(Split::Train));
        let materials = dataset.materials(training)?.map_ok(|(_, material)| material).try_collect()?;
        Ok(Self { materials, ..Self::default() })
    }

    pub fn of_corpus(materials: Vec<Material>, corpus: NgramHashes, guarded: Vec<Digest>) -> Self {
        Self { materials, corpus, guarded: Some(guarded), ..Self::default() }
    }

    /// Makes a record that knows only the groups, and nothing of the text of any corpus.
    pub fn of_groups(groups: BTreeSet<String>, guarded: Option<Vec<Digest>>) -> Self {
        let materials = vec![Material { groups: from_hex(&groups), ..Material::default() }];
        Self { materials, is_corpus_unknown: guarded.is_some(), guarded, ..Self::default() }
    }

    /// Adds what the `--init` run has seen.
    pub fn inherit(&mut self, earlier: Self) {
        self.materials.extend(earlier.materials);
        self.media_digests.extend(earlier.media_digests);
        self.corpus.0.extend(earlier.corpus.0);
        self.is_corpus_unknown |= earlier.is_corpus_unknown;
        self.guarded = match (self.guarded.take(), earlier.guarded) {
            (Some(own), Some(theirs)) => Some(own.into_iter().filter(|dataset| theirs.contains(dataset)).collect()),
            (own, theirs) => own.or(theirs),
        };
    }

    /// For each of these entries, whether it was seen. Where that cannot be told, it counts as seen.
    pub fn among(&self, dataset: &Dataset, entries: &[&IndexEntry]) -> Result<Vec<bool>> {
        let is_guarded = self.guarded.as_ref().is_none_or(|all| all.contains(&dataset.manifest.stats.fingerprint));
        let links = if self.media_digests.is_empty() { Vec::new() } else { dataset.links()? };
        let by_media: BTreeSet<&str> = dataset
            .entries
            .iter()
            .zip(&links)
            .filter(|(_, link)| self.media_digests.contains(&digest_of_media(link)))
            .map(|(entry, _)| entry.key())
            .collect();
        let mut is_seen = Vec::new();
        let mut asked = Vec::new();
        for (entry, read) in entries.iter().zip(dataset.materials(entries.iter().copied())?) {
            let (procedure, material) = read?;
            let by_corpus = !is_guarded && (self.is_corpus_unknown || self.corpus.matches(&procedure));
            is_seen.push(by_corpus || by_media.contains(entry.key()));
            asked.push(material);
        }
        let is_duplicate = has_duplicate_among(&asked, &self.materials);
        Ok(is_seen.into_iter().zip(is_duplicate).map(|(is_seen, is_duplicate)| is_seen || is_duplicate).collect())
    }

    pub fn into_bytes(self) -> Result<Vec<u8>> {
        let Self { materials, media_digests, corpus, guarded, is_corpus_unknown } = self;
        let to_hex = |hash: &u64| format!("{hash:016x}");
        let signatures = materials.iter().filter_map(|material| material.signature.as_ref()).collect_vec();
        let keys =
            materials.iter().flat_map(|material| &material.keys).copied().sorted_unstable().dedup().collect_vec();
        let header = Header {
            groups: materials.iter().flat_map(|material| &material.groups).map(to_hex).collect(),
            ids: materials.iter().flat_map(|material| &material.ids).map(to_hex).collect(),
            media_digests,
            media_sets: materials
                .iter()
                .map(|material| &material.media)
                .filter(|set| !set.is_empty())
                .cloned()
                .collect(),
            guarded,
            is_corpus_unknown,
            signature_count: signatures.len(),
            key_count: keys.len(),
        };
        let mut bytes = serde_json::to_vec(&header)?;
        bytes.push(b'\n');
        bytes.extend(signatures.into_iter().flat_map(MinHash::to_bytes));
        bytes.extend(keys.into_iter().chain(corpus.0.into_iter().sorted_unstable()).flat_map(u64::to_le_bytes));
        Ok(bytes)
    }

    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let (header, mut rest) = bytes.split_at(memchr::memchr(b'\n', bytes).context("it has no header")? + 1);
        let header: Header = serde_json::from_slice(header)?;
        let mut take = |count: usize, size| rest.split_off(..count.saturating_mul(size)).context("it is cut short");
        let signatures = take(header.signature_count, MinHash::BYTES)?;
        let keys = from_le_bytes(take(header.key_count, size_of::<u64>())?).collect();

        let Header { groups, ids, media_digests, media_sets, guarded, is_corpus_unknown, .. } = header;
        let mut materials =
            vec![Material { groups: from_hex(&groups), ids: from_hex(&ids), keys, ..Material::default() }];
        let signed = |bytes| Material { signature: Some(MinHash::from_bytes(bytes)), ..Material::default() };
        materials.extend(signatures.as_chunks().0.iter().map(signed));
        materials.extend(media_sets.into_iter().map(|media| Material { media, ..Material::default() }));
        let corpus = NgramHashes(from_le_bytes(rest).collect());
        Ok(Self { materials, media_digests, corpus, guarded, is_corpus_unknown })
    }
}
