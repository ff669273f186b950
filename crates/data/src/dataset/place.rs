//! Where a dataset is, in a folder or at an address, and reading its files from either.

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
use super::{Listed, MANIFEST, Manifest};
use crate::remote::{Blocks, CachedFile, Remote, is_address};

#[derive(Clone)]
pub enum Place {
    Folder(PathBuf),
    Remote(Remote, Arc<Blocks>),
}

impl Place {
    /// That of the dataset with this name, path or address.
    pub fn find(workspace: &Workspace, wanted: &Path) -> Result<Self> {
        if !is_address(wanted) {
            return locate(&workspace.datasets, wanted, MANIFEST, "dataset", "run `hvo build` first").map(Self::Folder);
        }
        let remote = current_version(Remote::at(&wanted.to_string_lossy())?)?;
        Ok(Self::Remote(remote, Blocks::new(workspace.remote_cache(), workspace.remote_cache_bytes).into()))
    }

    /// By which it is found again. For a published dataset, that is the address of this version.
    pub fn path(&self) -> &Path {
        match self {
            Self::Folder(folder) => folder,
            Self::Remote(remote, _) => Path::new(&remote.address),
        }
    }

    pub fn manifest(&self) -> Result<Manifest> {
        let Self::Remote(remote, _) = self else { return Manifest::read(self.path()) };
        let absent =
            || format!("there is no dataset at {}, or none that may be read without credentials", remote.address);
        Manifest::parse(&remote.fetch(MANIFEST)?.with_context(absent)?.bytes, &self.path().join(MANIFEST))
    }

    /// Of the file as it is there, whatever the cache holds.
    pub fn digest_of(&self, listed: &Listed) -> io::Result<Digest> {
        if let Self::Folder(folder) = self {
            return Digest::of_file(&folder.join(&listed.path));
        }
        let file = self.open(listed).map_err(io::Error::other)?;
        file.forget(0..listed.bytes);
        Digest::of_reader(file.reader(listed.bytes))
    }

    pub(super) fn open(&self, listed: &Listed) -> Result<Stored> {
        let Listed { path, bytes, sha256 } = listed.clone();
        Ok(match self {
            Self::Folder(folder) => {
                let file = File::open(folder.join(path))?;
                ensure!(file.metadata()?.len() == bytes, "its size has changed");
                Stored::Here(file)
            }
            Self::Remote(remote, blocks) => {
                Stored::Away(CachedFile { remote: remote.clone(), name: path, bytes, sha256, blocks: blocks.clone() })
            }
        })
    }
}

/// A dataset's file, open.
pub enum Stored {
    Here(File),
    Away(CachedFile),
}

impl Stored {
    pub fn read_exact_at(&self, buffer: &mut [u8], offset: u64) -> Result<()> {
        match self {
            Self::Here(file) => Ok(file.read_exact_at(buffer, offset)?),
            Self::Away(file) => file.read_exact_at(buffer, offset),
        }
    }

    /// Its first so many bytes.
    pub fn reader(&self, bytes: u64) -> impl Read {
        Reader { file: self, rest: 0..bytes }
    }

    /// `read` reads and checks these `bytes`. If it fails on those of the cache, they are fetched again.
    pub fn checked<T>(&self, bytes: Range<u64>, read: impl Fn() -> Result<T>) -> Result<T> {
        read().or_else(|error| if self.forget(bytes) { read() } else { Err(error) })
    }

    /// Whether a cache had any of these bytes.
    fn forget(&self, bytes: Range<u64>) -> bool {
        matches!(self, Self::Away(file) if file.forget(bytes))
    }
}

struct Reader<'a> {
    file: &'a Stored,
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
