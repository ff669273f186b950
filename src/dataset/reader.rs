//! Random access to a dataset of either kind. Whatever is read is checked against the manifest.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use anyhow::{Context, Result, ensure};
use serde::de::DeserializeOwned;

use super::manifest::{INDEX, LINKS, Listed, REJECTED};
use super::{IndexEntry, Link, LinkedMedium, MANIFEST, Manifest, RejectedEntry, StepContent, shard};
use crate::procedure::{Contents, Procedure, Step, without_secrets};
use crate::workspace::digest::Digest;
use crate::workspace::{Workspace, locate};

const REMEDY: &str = "run `hvo build` again, or copy the dataset again";

/// Holds its files open, so that a rebuild changes nothing that it reads.
pub struct Dataset {
    pub folder: PathBuf,
    pub manifest: Manifest,
    pub entries: Vec<IndexEntry>,
    shards: Vec<OpenShard>,
    /// A shared lock on the manifest, which tells a rebuild not to delete these files yet.
    _in_use: File,
}

struct OpenShard {
    file: File,
    listed: Listed,
    /// Asked only where the index has no checksums.
    is_sound: OnceLock<bool>,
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

        let mut entries: Vec<IndexEntry> = read_lines(folder, &manifest, INDEX)?;
        // The build of format 1 left passwords in addresses.
        entries.iter_mut().for_each(|entry| entry.record.url = without_secrets(&entry.record.url).into_owned());
        let open = |listed: &Listed| {
            let file = File::open(folder.join(&listed.path)).with_context(|| damaged(folder, &listed.path))?;
            ensure!(file.metadata()?.len() == listed.bytes, damaged(folder, &listed.path));
            Ok(OpenShard { file, listed: listed.clone(), is_sound: OnceLock::new() })
        };
        let shards = manifest.shards.iter().map(|shard| open(&shard.file)).collect::<Result<_>>()?;
        Ok(Self { folder: folder.to_owned(), manifest, entries, shards, _in_use: in_use })
    }

    /// In the order of the index.
    pub fn links(&self) -> Result<Vec<Link>> {
        let mut links: Vec<Link> = read_lines(&self.folder, &self.manifest, LINKS)?;
        for link in &mut links {
            link.url = without_secrets(&link.url).into_owned();
            link.media.iter_mut().for_each(|medium| medium.url = medium.url.as_ref().and_then(LinkedMedium::public));
        }
        Ok(links)
    }

    pub fn rejected(&self) -> Result<Vec<RejectedEntry>> {
        read_lines(&self.folder, &self.manifest, REJECTED)
    }

    /// A procedure's steps in true order, with their text and those of their images that are `wanted`.
    pub fn read(&self, entry: &IndexEntry, wanted: Contents) -> Result<Vec<StepContent>> {
        let read = || {
            let OpenShard { file, listed, is_sound } =
                self.shards.get(entry.shard).context("the index names a shard that the manifest lacks")?;
            let has_its_hash = || Digest::of_reader(file).is_ok_and(|found| found == listed.sha256);
            let mut steps = Vec::new();
            for place in &entry.samples {
                ensure!(place.sizes.iter().all(|&size| size <= listed.bytes), "the index is wrong");
                ensure!(
                    !place.checksums.is_empty() || *is_sound.get_or_init(has_its_hash),
                    "{} has changed",
                    listed.path
                );
                steps.push(shard::read(file, place, &self.manifest.recipe, wanted).context(listed.path.clone())?);
            }
            Ok(steps)
        };
        read().with_context(|| format!("{} is damaged at {}: {REMEDY}", self.folder.display(), entry.record.id))
    }

    /// The record with the text of its steps.
    pub fn text_of(&self, entry: &IndexEntry) -> Result<Procedure> {
        let step = |StepContent { headline, text, .. }| Step { headline, text, ..Step::default() };
        let steps = self.read(entry, Contents::NOTHING)?.into_iter().map(step).collect();
        Ok(Procedure { steps, ..entry.record.clone() })
    }
}

fn damaged(folder: &Path, name: &str) -> String {
    format!("{} is missing or damaged: {REMEDY}", folder.join(name).display())
}

fn read_lines<T: DeserializeOwned>(folder: &Path, manifest: &Manifest, name: &str) -> Result<Vec<T>> {
    let bytes = fs::read(folder.join(name)).with_context(|| damaged(folder, name))?;
    let is_listed = |file: &Listed| file.path == name && file.sha256 == Digest::of(&bytes);
    ensure!(manifest.files.iter().any(is_listed), damaged(folder, name));
    let lines = serde_json::Deserializer::from_slice(&bytes).into_iter();
    lines.collect::<Result<_, _>>().with_context(|| damaged(folder, name))
}
