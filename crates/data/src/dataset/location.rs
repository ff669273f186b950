//! Reads a dataset's files from a local folder or a URL.

use std::fs::File;
use std::io::{self, Read};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use hvo_core::workspace::digest::Digest;
use hvo_core::workspace::{Workspace, locate};

use super::upload::current_version;
use super::{FileEntry, MANIFEST, Manifest};
use crate::remote::{BlockCache, CachedFile, Remote, is_url};

#[derive(Clone)]
pub enum Location {
    Folder(PathBuf),
    Remote(Remote, Arc<BlockCache>),
}

impl Location {
    pub fn find(workspace: &Workspace, wanted: &Path) -> Result<Self> {
        if !is_url(wanted) {
            return locate(&workspace.datasets, wanted, MANIFEST, "dataset", "run `hvo build` first").map(Self::Folder);
        }
        let remote = current_version(Remote::at(&wanted.to_string_lossy())?)?;
        Ok(Self::Remote(remote, BlockCache::new(workspace.remote_cache(), workspace.remote_cache_bytes).into()))
    }

    /// Returns the path or URL by which it can be found again. A published dataset's URL names this version.
    pub fn path(&self) -> &Path {
        match self {
            Self::Folder(folder) => folder,
            Self::Remote(remote, _) => Path::new(&remote.url),
        }
    }

    pub fn manifest(&self) -> Result<Manifest> {
        let Self::Remote(remote, _) = self else { return Manifest::read(self.path()) };
        let absent = || format!("there is no dataset at {}, or none that may be read without credentials", remote.url);
        Manifest::parse(&remote.fetch(MANIFEST)?.with_context(absent)?.bytes, &self.path().join(MANIFEST))
    }

    /// Hashes the file at its source, bypassing the cache.
    pub fn digest_of(&self, listed: &FileEntry) -> io::Result<Digest> {
        if let Self::Folder(folder) = self {
            return Digest::of_file(&folder.join(&listed.path));
        }
        let file = self.open(listed).map_err(io::Error::other)?;
        file.evict(0..listed.bytes);
        Digest::of_reader(file.reader(listed.bytes))
    }

    pub(super) fn open(&self, listed: &FileEntry) -> Result<OpenFile> {
        let FileEntry { path, bytes, sha256 } = listed.clone();
        Ok(match self {
            Self::Folder(folder) => {
                let file = File::open(folder.join(path))?;
                ensure!(file.metadata()?.len() == bytes, "its size has changed");
                OpenFile::Local(file)
            }
            Self::Remote(remote, blocks) => {
                let (remote, blocks) = (remote.clone(), blocks.clone());
                OpenFile::Remote(CachedFile { remote, name: path, bytes, sha256, blocks })
            }
        })
    }
}

pub enum OpenFile {
    Local(File),
    Remote(CachedFile),
}

impl OpenFile {
    pub fn read_exact_at(&self, buffer: &mut [u8], offset: u64) -> Result<()> {
        match self {
            Self::Local(file) => Ok(file.read_exact_at(buffer, offset)?),
            Self::Remote(file) => file.read_exact_at(buffer, offset),
        }
    }

    /// Returns a reader of the first `bytes` bytes.
    pub fn reader(&self, bytes: u64) -> impl Read {
        Reader { file: self, rest: 0..bytes }
    }

    /// Calls `read`, which must read and verify `bytes`. If it fails on cached bytes, they are fetched again.
    pub fn checked<T>(&self, bytes: Range<u64>, read: impl Fn() -> Result<T>) -> Result<T> {
        read().or_else(|error| if self.evict(bytes) { read() } else { Err(error) })
    }

    /// Drops these bytes from the cache, and returns whether it had any.
    fn evict(&self, bytes: Range<u64>) -> bool {
        matches!(self, Self::Remote(file) if file.evict(bytes))
    }
}

struct Reader<'a> {
    file: &'a OpenFile,
    rest: Range<u64>,
}

impl Read for Reader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = (self.rest.end - self.rest.start).min(buffer.len() as u64);
        self.file.read_exact_at(&mut buffer[..length as usize], self.rest.start).map_err(io::Error::other)?;
        self.rest.start += length;
        Ok(length as usize)
    }
}
