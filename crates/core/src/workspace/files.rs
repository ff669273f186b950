//! Files that survive a kill: atomic writes, locks that die with their process, and versioned JSON.

use std::fs::{self, File, Permissions, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;

const PARTIAL_PREFIX: &str = ".hvo-partial-";

pub fn create_folder(path: &Path) -> Result<()> {
    fs::create_dir_all(path).with_context(|| format!("cannot create {}", path.display()))
}

/// Does nothing if there is no such folder.
pub fn remove_folder(path: &Path) -> Result<()> {
    match fs::remove_dir_all(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        result => result.with_context(|| format!("cannot remove {}", path.display())),
    }
}

/// Removes those of the files that exist, and then their `folder` if nothing else is in it.
pub fn remove_files(files: impl IntoIterator<Item = impl AsRef<Path>>, folder: &Path) -> Result<()> {
    for file in files.into_iter().filter(|file| file.as_ref().exists()) {
        fs::remove_file(&file).with_context(|| format!("cannot remove {}", file.as_ref().display()))?;
    }
    fs::remove_dir(folder).ok();
    Ok(())
}

/// Lists the entries of `folder`, or nothing if it cannot be read.
pub fn paths_in(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path())
}

/// Whether [`partial_file`] named it.
pub fn is_partial(file: &Path) -> bool {
    file.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(PARTIAL_PREFIX.as_bytes()))
}

/// Returns the free space in bytes.
pub fn free_space(folder: &Path) -> Result<u64> {
    let disk =
        rustix::fs::statvfs(folder).with_context(|| format!("cannot tell the free space in {}", folder.display()))?;
    Ok(disk.f_bavail.saturating_mul(disk.f_frsize))
}

/// A file to be renamed into place. It has the usual permissions, not a temporary file's private ones.
pub fn partial_file(folder: &Path) -> io::Result<NamedTempFile> {
    fs::create_dir_all(folder)?;
    tempfile::Builder::new().prefix(PARTIAL_PREFIX).permissions(Permissions::from_mode(0o666)).tempfile_in(folder)
}

/// Whether a write must outlast a power cut. A cache's need not.
#[derive(Clone, Copy, PartialEq)]
pub enum Durability {
    Synced,
    Disposable,
}

/// Readers see the old content or the new, never a part.
pub fn write_atomically(path: &Path, bytes: &[u8], durability: Durability) -> Result<()> {
    let write = || -> io::Result<()> {
        let mut file = partial_file(path.parent().unwrap_or(Path::new(".")))?;
        file.write_all(bytes)?;
        if durability == Durability::Synced {
            file.as_file().sync_all()?;
        }
        file.persist(path).map(drop).map_err(|failure| failure.error)
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}

pub fn write_json(path: &Path, value: &impl Serialize) -> Result<()> {
    write_atomically(path, (serde_json::to_string_pretty(value)? + "\n").as_bytes(), Durability::Synced)
}

/// Reads JSON whose `format` field must be at most `newest`.
pub fn read_versioned<T: DeserializeOwned>(path: &Path, newest: u32) -> Result<T> {
    parse_versioned(&fs::read(path).with_context(|| format!("cannot read {}", path.display()))?, path, newest)
}

/// Does what [`read_versioned`] does, for `bytes` that were already read from `path`.
pub fn parse_versioned<T: DeserializeOwned>(bytes: &[u8], path: &Path, newest: u32) -> Result<T> {
    #[derive(Deserialize)]
    struct Versioned {
        format: u32,
    }
    let damaged = || format!("{} is damaged", path.display());
    ensure_format(path, serde_json::from_slice::<Versioned>(bytes).with_context(damaged)?.format, newest)?;
    serde_json::from_slice(bytes).with_context(damaged)
}

pub fn ensure_format(path: &Path, found: u32, newest: u32) -> Result<()> {
    ensure!(found <= newest, "{} has format {found}, and this hvo reads up to {newest}: upgrade hvo", path.display());
    Ok(())
}

/// An exclusive file lock. The kernel releases it when the process ends, however it ends.
pub struct Lock(#[expect(dead_code, reason = "held for its lock")] File);

impl Lock {
    /// `what` names the thing guarded, for the message that a second writer gets.
    pub fn take(path: &Path, what: &str) -> Result<Self> {
        Self::acquire(path, |_| bail!("another hvo is writing {what}; wait for it to end, or stop it"))
    }

    /// Blocks while another process holds the lock in order to do `task`.
    pub fn wait(path: &Path, task: &str) -> Result<Self> {
        Self::acquire(path, |file| {
            crate::note!("Waiting for another hvo to {task}.");
            Ok(file.lock()?)
        })
    }

    fn acquire(path: &Path, when_held: impl FnOnce(&File) -> Result<()>) -> Result<Self> {
        let cannot = || format!("cannot lock {}", path.display());
        create_folder(path.parent().unwrap_or(Path::new(".")))?;
        let file = File::options().create(true).append(true).open(path).with_context(cannot)?;
        match file.try_lock() {
            Ok(()) => {}
            Err(TryLockError::WouldBlock) => when_held(&file)?,
            Err(TryLockError::Error(cause)) => return Err(cause).with_context(cannot),
        }
        Ok(Self(file))
    }
}
