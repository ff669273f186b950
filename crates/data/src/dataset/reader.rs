//! Random access to a dataset's procedures. Everything that is read is verified by checksum.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use hvo_core::procedure::{Contents, Procedure, Step};
use hvo_core::workspace::Workspace;
use hvo_core::workspace::digest::Digest;
use serde::de::DeserializeOwned;

use super::legacy::{ShardCheck, missing_hashes, upgrade_entry, upgrade_link};
use super::location::{Location, OpenFile};
use super::manifest::{FileEntry, INDEX, LINKS, REJECTED};
use super::{IndexEntry, Link, MANIFEST, Manifest, RejectedEntry, StepContent, shard};
use crate::curate::duplicates::Material;

const REMEDY: &str = "run `hvo build` again, or copy the dataset again";
/// The largest text, image or clip. It bounds allocations, since a remote manifest can claim any size.
const MAX_BYTES: u64 = 1 << 32;

/// A dataset keeps its files open, so that a concurrent rebuild cannot change what it reads.
pub struct Dataset {
    pub location: Location,
    pub manifest: Manifest,
    pub entries: Vec<IndexEntry>,
    shards: Vec<OpenShard>,
    /// A shared lock on the manifest, which tells a rebuild not to delete these files yet.
    _in_use: Option<File>,
}

struct OpenShard {
    file: OpenFile,
    listed: FileEntry,
    check: ShardCheck,
}

impl Dataset {
    /// Opens the dataset with this name, path or URL.
    pub fn find(workspace: &Workspace, wanted: &Path) -> Result<Self> {
        Self::at(Location::find(workspace, wanted)?)
    }

    pub fn open(folder: &Path) -> Result<Self> {
        Self::at(Location::Folder(folder.to_owned()))
    }

    pub fn at(location: Location) -> Result<Self> {
        let manifest = location.manifest()?;
        let in_use = File::open(location.path().join(MANIFEST)).ok();
        // A failure is ignored: a read-only file system may lack locks, but nothing can be rebuilt there either.
        in_use.as_ref().map(File::lock_shared);
        let mut dataset = Self { location, manifest, entries: Vec::new(), shards: Vec::new(), _in_use: in_use };

        dataset.entries = dataset.read_lines(INDEX)?.into_iter().map(upgrade_entry).collect();
        let open = |listed: &FileEntry| {
            let file = dataset.location.open(listed).with_context(|| dataset.damaged(&listed.path))?;
            Ok(OpenShard { file, listed: listed.clone(), check: ShardCheck::default() })
        };
        dataset.shards = dataset.manifest.shards.iter().map(|shard| open(&shard.file)).collect::<Result<_>>()?;
        Ok(dataset)
    }

    /// Returns the links in the order of the index.
    pub fn links(&self) -> Result<Vec<Link>> {
        Ok(self.read_lines(LINKS)?.into_iter().map(upgrade_link).collect())
    }

    /// Hashes the titles and sections, which the fingerprint leaves out.
    pub fn titles(&self) -> Digest {
        Digest::of_json(&self.entries.iter().map(|entry| entry.record.full_title()).collect::<Vec<_>>())
    }

    pub fn rejected(&self) -> Result<Vec<RejectedEntry>> {
        self.read_lines(REJECTED)
    }

    /// Reads a procedure's steps in true order, with their text and the `wanted` media.
    pub fn read(&self, entry: &IndexEntry, wanted: Contents) -> Result<Vec<StepContent>> {
        let read = || {
            let OpenShard { file, listed, check } =
                self.shards.get(entry.shard).context("the index names a shard that the manifest lacks")?;
            let mut steps = Vec::new();
            for sample in &entry.samples {
                ensure!(sample.sizes.iter().all(|&size| size <= listed.bytes.min(MAX_BYTES)), "the index is wrong");
                ensure!(sample.offset <= listed.bytes, "the index is wrong");
                ensure!(check.passes(sample, file, listed), "{} has changed", listed.path);
                let end = sample.offset.saturating_add(sample.sizes.iter().copied().map(shard::tar_size).sum());
                let step =
                    file.checked(sample.offset..end, || shard::read(file, sample, &self.manifest.recipe, wanted));
                steps.push(step.context(listed.path.clone())?);
            }
            Ok(steps)
        };
        read().with_context(|| {
            let path = self.location.path().display();
            format!("{path} {} at {}{}", self.fault("is damaged"), entry.record.id, self.remedy())
        })
    }

    /// Reads a procedure with the text of its steps, and no media.
    pub fn text_of(&self, entry: &IndexEntry) -> Result<Procedure> {
        let step = |StepContent { headline, text, .. }| Step { headline, text, ..Step::default() };
        let steps = self.read(entry, Contents::NOTHING)?.into_iter().map(step).collect();
        Ok(Procedure { steps, ..entry.record.clone() })
    }

    /// Reads each of these entries as its text, with the hashes by which its duplicates are recognized.
    pub fn materials<'a>(
        &'a self,
        entries: impl Iterator<Item = &'a IndexEntry>,
    ) -> Result<impl Iterator<Item = Result<(Procedure, Material)>>> {
        let computed = missing_hashes(self)?;
        Ok(entries.map(move |entry| {
            let procedure = self.text_of(entry)?;
            let hashes = entry.hashes.as_ref().or(computed.get(entry.key())).with_context(|| self.damaged(INDEX))?;
            let material = Material::of(&procedure, hashes);
            Ok((procedure, material))
        }))
    }

    pub(super) fn damaged(&self, name: &str) -> String {
        let file = self.location.path().join(name);
        format!("{} {}{}", file.display(), self.fault("is missing or damaged"), self.remedy())
    }

    /// For a remote dataset the network may be at fault, so the message does not claim damage.
    fn fault(&self, in_a_folder: &'static str) -> &'static str {
        if matches!(self.location, Location::Folder(_)) { in_a_folder } else { "cannot be read" }
    }

    fn remedy(&self) -> String {
        if matches!(self.location, Location::Folder(_)) { format!(": {REMEDY}") } else { String::new() }
    }

    fn read_lines<T: DeserializeOwned>(&self, name: &str) -> Result<Vec<T>> {
        let read = || {
            let listed = self.manifest.files.iter().find(|file| file.path == name).context("the manifest lacks it")?;
            let file = self.location.open(listed)?;
            let bytes = file.checked(0..listed.bytes, || {
                let mut bytes = Vec::new();
                file.reader(listed.bytes).read_to_end(&mut bytes)?;
                ensure!(Digest::of(&bytes) == listed.sha256, "its checksum is wrong");
                Ok(bytes)
            })?;
            anyhow::Ok(serde_json::Deserializer::from_slice(&bytes).into_iter().collect::<Result<_, _>>()?)
        };
        read().with_context(|| self.damaged(name))
    }
}
