//! Where things are kept, and the one way to write, lock and identify a file.

pub mod cache;
pub mod digest;
pub mod files;
pub mod output;
pub mod stamps;

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};

/// The large folders. Relative paths start at the workspace.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Folders {
    blobs: PathBuf,
    cache: PathBuf,
    datasets: PathBuf,
    runs: PathBuf,
    remote_cache_megabytes: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Workspace {
    pub root: PathBuf,
    pub blobs: PathBuf,
    pub cache: PathBuf,
    pub datasets: PathBuf,
    pub runs: PathBuf,
    /// This limits the size of [`Self::remote_cache`].
    pub remote_cache_bytes: u64,
}

impl Workspace {
    /// Creates nothing: each stage makes the folders that it writes.
    pub fn new(root: &Path, folders: &Folders) -> Self {
        Self {
            root: root.to_owned(),
            blobs: root.join(&folders.blobs),
            cache: root.join(&folders.cache),
            datasets: root.join(&folders.datasets),
            runs: root.join(&folders.runs),
            remote_cache_bytes: folders.remote_cache_megabytes.saturating_mul(1 << 20),
        }
    }

    /// A workspace with all its folders inside it, whatever the settings say.
    pub fn within(root: &Path) -> Self {
        let [blobs, cache, datasets, runs] = ["blobs", "cache", "datasets", "runs"].map(PathBuf::from);
        Self::new(root, &Folders { blobs, cache, datasets, runs, remote_cache_megabytes: 0 })
    }

    /// This folder caches blocks of remote datasets.
    pub fn remote_cache(&self) -> PathBuf {
        self.cache.join("remote")
    }

    pub fn splits(&self) -> PathBuf {
        self.root.join("splits")
    }

    pub fn tables(&self) -> PathBuf {
        self.root.join("tables")
    }

    pub fn report(&self) -> PathBuf {
        self.root.join("report")
    }
}

/// Whether `text` can name a dataset or a run: one plain path component that is not hidden.
pub fn is_name(text: &str) -> bool {
    text.len() <= 100
        && text.starts_with(char::is_alphanumeric)
        && text.chars().all(|c| c.is_alphanumeric() || matches!(c, '-' | '_' | '.' | '+' | '=' | '@'))
}

/// The visible subfolders of `folder` that hold `marker`, sorted.
pub fn names_in(folder: &Path, marker: &str) -> Vec<String> {
    let entries = folder.read_dir().into_iter().flatten().flatten();
    let names =
        entries.filter(|entry| entry.path().join(marker).exists()).flat_map(|entry| entry.file_name().into_string());
    let mut names: Vec<String> = names.filter(|name| is_name(name)).collect();
    names.sort();
    names
}

/// Finds a dataset or a run by its name in `folder`, or else as a path. Its folder must hold `marker`.
pub fn locate(folder: &Path, wanted: &Path, marker: &str, noun: &str, remedy: &str) -> Result<PathBuf> {
    if let Some(found) = [folder.join(wanted), wanted.to_owned()].into_iter().find(|path| path.join(marker).exists()) {
        return Ok(found);
    }
    let wanted = wanted.display();
    match &names_in(folder, marker)[..] {
        [] => bail!("there is no {noun} {wanted}, and none in {}: {remedy}", folder.display()),
        names => bail!("there is no {noun} {wanted}; {} has {}", folder.display(), names.join(", ")),
    }
}

/// Returns `None` if `work` panics, as some parsers do on a damaged file. The panic is not printed.
pub fn without_panics<T>(work: impl FnOnce() -> T) -> Option<T> {
    use std::cell::Cell;
    use std::panic::{AssertUnwindSafe, catch_unwind, set_hook, take_hook};
    thread_local!(static IS_EXPECTED: Cell<bool> = const { Cell::new(false) });
    static HOOKED: std::sync::Once = std::sync::Once::new();
    HOOKED.call_once(|| {
        let print = take_hook();
        set_hook(Box::new(move |panic| {
            if !IS_EXPECTED.get() {
                print(panic)
            }
        }));
    });
    IS_EXPECTED.set(true);
    let result = catch_unwind(AssertUnwindSafe(work)).ok();
    IS_EXPECTED.set(false);
    result
}
