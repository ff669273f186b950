//! Caches remote files in blocks.
//!
//! Training reads in random order, so a small cache of whole shards would fetch a shard for nearly every procedure. The
//! cache verifies nothing: the reader checks what it gets, and evicts what is wrong.

use std::fs::{self, File};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Result, ensure};
use hvo_core::workspace::digest::Digest;
use hvo_core::workspace::files::{Durability, paths_in, write_atomically};

use super::Remote;

const BLOCK_BYTES: u64 = 1 << 20;
/// A process scans the cache each time it has added `max_bytes / SCANS_PER_LIMIT` bytes.
const SCANS_PER_LIMIT: u64 = 16;

pub struct BlockCache {
    folder: PathBuf,
    max_bytes: u64,
    /// The bytes that this process may add before it scans the cache again.
    allowance: Mutex<u64>,
}

impl BlockCache {
    pub fn new(folder: PathBuf, max_bytes: u64) -> Self {
        Self { folder, max_bytes, allowance: Mutex::new(0) }
    }

    fn keep(&self, name: &str, bytes: &[u8]) -> Result<()> {
        let size = bytes.len() as u64;
        let mut allowance = self.allowance.lock().unwrap_or_else(PoisonError::into_inner);
        if size > *allowance {
            *allowance = size.max(self.max_bytes / SCANS_PER_LIMIT);
            self.shrink_to(self.max_bytes.saturating_sub(*allowance));
        }
        *allowance -= size;
        write_atomically(&self.folder.join(name), bytes, Durability::Disposable)
    }

    /// Evicts the oldest blocks first. LRU would gain nothing, because reads are random.
    fn shrink_to(&self, max_bytes: u64) {
        let measured = |path: PathBuf| {
            let found = path.metadata().ok()?;
            Some((std::cmp::Reverse(found.modified().ok()?), found.len(), path))
        };
        let mut newest_first: Vec<_> = paths_in(&self.folder).filter_map(measured).collect();
        newest_first.sort();
        let mut bytes = 0;
        for (_, size, path) in newest_first {
            bytes += size;
            if bytes > max_bytes {
                fs::remove_file(path).ok();
            }
        }
    }
}

/// A remote file of known size and hash. Its blocks are named by that hash, so datasets share identical files.
pub struct CachedFile {
    pub remote: Remote,
    pub name: String,
    pub bytes: u64,
    pub sha256: Digest,
    pub blocks: Arc<BlockCache>,
}

impl CachedFile {
    pub fn read_exact_at(&self, mut buffer: &mut [u8], mut offset: u64) -> Result<()> {
        ensure!(offset.saturating_add(buffer.len() as u64) <= self.bytes, "{} is too short", self.name);
        while !buffer.is_empty() {
            let within = (offset % BLOCK_BYTES) as usize;
            let (part, rest) = buffer.split_at_mut(buffer.len().min(BLOCK_BYTES as usize - within));
            let name = self.name_of(offset / BLOCK_BYTES);
            let cached =
                File::open(self.blocks.folder.join(&name)).and_then(|block| block.read_exact_at(part, within as u64));
            if cached.is_err() {
                let block = self.fetch(offset / BLOCK_BYTES)?;
                part.copy_from_slice(&block[within..within + part.len()]);
                self.blocks.keep(&name, &block)?;
            }
            offset += part.len() as u64;
            buffer = rest;
        }
        Ok(())
    }

    /// Drops the blocks that hold these bytes, and returns whether any was cached.
    pub fn evict(&self, bytes: Range<u64>) -> bool {
        let numbers = bytes.start / BLOCK_BYTES..bytes.end.min(self.bytes).div_ceil(BLOCK_BYTES);
        numbers.filter(|&number| fs::remove_file(self.blocks.folder.join(self.name_of(number))).is_ok()).count() > 0
    }

    fn name_of(&self, number: u64) -> String {
        format!("{}-{number}", self.sha256.key())
    }

    fn fetch(&self, number: u64) -> Result<Vec<u8>> {
        let start = number * BLOCK_BYTES;
        let length = BLOCK_BYTES.min(self.bytes - start);
        let block = self.remote.fetch_range(&self.name, start..start + length)?;
        ensure!(block.len() as u64 == length, "{} is too short", self.remote.url_of(&self.name));
        Ok(block)
    }
}
