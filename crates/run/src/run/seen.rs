//! What a run has learned from, so that it is never scored on that: model/seen.bin. It holds hashes, and no text.
//!
//! Procedures are matched by the rules that keep duplicates in one split. A corpus is matched by the rules that keep
//! test text out of pre-training.

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use hvo_core::procedure::{Procedure, Split};
use hvo_core::workspace::digest::Digest;
use hvo_data::curate::NgramHashes;
use hvo_data::curate::duplicates::{MinHash, has_duplicate_among};
use hvo_data::dataset::{Dataset, IndexEntry, Link};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

/// The file has a line of JSON, then the signatures, then the corpus's fingerprints in little-endian order.
#[derive(Default, Serialize, Deserialize)]
pub struct Seen {
    /// The groups of training procedures.
    groups: BTreeSet<String>,
    /// These are the groups that are only an id, such as "17", which another file may use for anything.
    ids: BTreeSet<String>,
    /// The media of the procedures without text.
    media: BTreeSet<String>,
    /// After pre-training, this lists the datasets whose validation and test text was left out of the corpus.
    guarded: Option<Vec<Digest>>,
    /// Whether it was pre-trained on a corpus of which no fingerprints were kept.
    pub is_corpus_unknown: bool,
    signature_count: usize,
    #[serde(skip)]
    signatures: Vec<MinHash>,
    #[serde(skip)]
    corpus: NgramHashes,
}

fn group_of(procedure: &Procedure) -> String {
    Digest::of(&procedure.group).short()
}

fn media_of(link: &Link) -> String {
    Digest::of_json(&link.media.iter().map(|medium| (medium.sha256, medium.part)).sorted().dedup().collect_vec())
        .short()
}

impl Seen {
    /// Records the dataset's training split.
    pub fn of_dataset(dataset: &Dataset) -> Result<Self> {
        let mut seen = Self::default();
        for (entry, link) in dataset.entries.iter().zip(dataset.links()?) {
            if entry.record.split == Some(Split::Train) {
                let procedure = dataset.text_of(entry)?;
                let names = if procedure.group == procedure.id { &mut seen.ids } else { &mut seen.groups };
                names.insert(group_of(&procedure));
                match MinHash::of_procedure(&procedure) {
                    Some(signature) => seen.signatures.push(signature),
                    None => drop(seen.media.insert(media_of(&link))),
                }
            }
        }
        Ok(seen)
    }

    pub fn of_corpus(corpus: NgramHashes, guarded: Vec<Digest>) -> Self {
        Self { corpus, guarded: Some(guarded), ..Self::default() }
    }

    /// Makes a record that knows only the groups, and nothing of the text of any corpus.
    pub fn of_groups(groups: BTreeSet<String>, guarded: Option<Vec<Digest>>) -> Self {
        Self { groups, is_corpus_unknown: guarded.is_some(), guarded, ..Self::default() }
    }

    /// Adds what the `--init` run has seen.
    pub fn inherit(&mut self, earlier: Self) {
        self.groups.extend(earlier.groups);
        self.ids.extend(earlier.ids);
        self.media.extend(earlier.media);
        self.signatures.extend(earlier.signatures);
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
        let links = if self.media.is_empty() { Vec::new() } else { dataset.links()? };
        let by_media: BTreeSet<&str> = dataset
            .entries
            .iter()
            .zip(&links)
            .filter(|(_, link)| self.media.contains(&media_of(link)))
            .map(|(entry, _)| entry.key())
            .collect();
        let mut is_seen = Vec::new();
        let mut signed = Vec::new();
        for (at, entry) in entries.iter().enumerate() {
            let procedure = dataset.text_of(entry)?;
            let group = group_of(&procedure);
            let by_name =
                self.groups.contains(&group) || (procedure.group != procedure.id && self.ids.contains(&group));
            let by_corpus = !is_guarded && (self.is_corpus_unknown || self.corpus.matches(&procedure));
            is_seen.push(by_name || by_corpus || by_media.contains(entry.key()));
            signed.extend(MinHash::of_procedure(&procedure).map(|signature| (at, signature)));
        }
        let (places, signatures): (Vec<usize>, Vec<MinHash>) = signed.into_iter().unzip();
        for (at, is_known) in places.into_iter().zip(has_duplicate_among(&signatures, &self.signatures)) {
            is_seen[at] |= is_known;
        }
        Ok(is_seen)
    }

    pub fn into_bytes(mut self) -> Result<Vec<u8>> {
        self.signature_count = self.signatures.len();
        let mut bytes = serde_json::to_vec(&self)?;
        bytes.push(b'\n');
        bytes.extend(self.signatures.iter().flat_map(MinHash::to_bytes));
        bytes.extend(self.corpus.0.into_iter().sorted_unstable().flat_map(u64::to_le_bytes));
        Ok(bytes)
    }

    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let (header, rest) = bytes.split_at(memchr::memchr(b'\n', bytes).context("it has no header")? + 1);
        let seen: Self = serde_json::from_slice(header)?;
        let (signatures, marks) =
            rest.split_at_checked(seen.signature_count.saturating_mul(MinHash::BYTES)).context("it is cut short")?;
        let signatures = signatures.as_chunks().0.iter().map(MinHash::from_bytes).collect();
        let corpus = NgramHashes(marks.as_chunks().0.iter().copied().map(u64::from_le_bytes).collect());
        Ok(Self { signatures, corpus, ..seen })
    }
}
