//! Random access to a dataset of either kind.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::manifest::{INDEX, Listed};
use super::{IndexEntry, MANIFEST, Manifest, StepContent, shard};
use crate::procedure::Contents;
use crate::workspace::digest::Digest;
use crate::workspace::{Workspace, locate};

const REMEDY: &str = "run `hvo build` again, or copy the dataset again";

/// Holds its files open, so that a rebuild changes nothing that it reads.
pub struct Dataset {
    pub folder: PathBuf,
    pub manifest: Manifest,
    pub entries: Vec<IndexEntry>,
    shards: Vec<File>,
    /// A shared lock on the manifest, which tells a rebuild not to delete these files yet.
    _in_use: File,
}

impl Dataset {
    /// The folder of the dataset with this name or path.
    pub fn locate(workspace: &Workspace, wanted: &Path) -> Result<PathBuf> {
        locate(&workspace.datasets, wanted, MANIFEST, "dataset", "run `hvo build` first")
    }

    pub fn open(folder: &Path) -> Result<Self> {
        let manifest = Manifest::read(folder)?;
        let in_use = File::open(folder.join(MANIFEST))?;
        // A read-only copy may be on a file system without locks, where no rebuild can come either.
        in_use.lock_shared().ok();

        let damaged = |name: &str| format!("{} is missing or damaged: {REMEDY}", folder.join(name).display());
        let index = fs::read(folder.join(INDEX)).with_context(|| damaged(INDEX))?;
        let is_listed = |file: &Listed| file.path == INDEX && file.sha256 == Digest::of(&index);
        ensure!(manifest.files.iter().any(is_listed), damaged(INDEX));
        let entries = serde_json::Deserializer::from_slice(&index)
            .into_iter()
            .collect::<Result<_, _>>()
            .with_context(|| damaged(INDEX))?;

        let open = |Listed { path, bytes, .. }: &Listed| {
            let file = File::open(folder.join(path)).with_context(|| damaged(path))?;
            ensure!(file.metadata()?.len() == *bytes, damaged(path));
            Ok(file)
        };
        let shards = manifest.shards.iter().map(|shard| open(&shard.file)).collect::<Result<_>>()?;
        Ok(Self { folder: folder.to_owned(), manifest, entries, shards, _in_use: in_use })
    }

    /// A procedure's steps in true order, with their text and those of their images that are `wanted`.
    pub fn read(&self, entry: &IndexEntry, wanted: Contents) -> Result<Vec<StepContent>> {
        let read = || {
            let shard = self.shards.get(entry.shard).context("the index names a shard that the manifest lacks")?;
            entry
                .samples
                .iter()
                .map(|place| shard::read(shard, place, &self.manifest.recipe, wanted))
                .collect::<Result<_>>()
        };
        read().with_context(|| format!("{} is damaged at {}: {REMEDY}", self.folder.display(), entry.record.id))
    }
}
