//! The files in which media, features, transcripts, predictions and scores are cached.

use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::digest::Digest;
use super::files::{Durability, write_atomically};

/// A file that is named by the hash of all its inputs, so it is never stale and can be deleted at any time.
pub struct CacheEntry {
    pub path: PathBuf,
}

impl CacheEntry {
    /// Names an entry directly in `folder`, for a cache with few entries.
    pub fn flat(folder: &Path, key: Digest) -> Self {
        Self { path: folder.join(key.short()) }
    }

    /// Names an entry in one of 256 subfolders, for a cache with many entries.
    pub fn nested(folder: &Path, key: Digest) -> Self {
        Self { path: key.path_in(folder) }
    }

    pub fn read(&self) -> Option<Vec<u8>> {
        std::fs::read(&self.path).ok()
    }

    /// A damaged entry counts as missing.
    pub fn read_json<T: DeserializeOwned>(&self) -> Option<T> {
        serde_json::from_slice(&self.read()?).ok()
    }

    pub fn write(&self, bytes: &[u8]) -> Result<()> {
        write_atomically(&self.path, bytes, Durability::Disposable)
    }

    pub fn write_json(&self, value: &impl Serialize) -> Result<()> {
        self.write(&serde_json::to_vec(value)?)
    }
}
