//! A snapshot of what a build reads, and the stamp that tells whether any of it has changed since.

use anyhow::{Result, ensure};
use hvo_core::workspace::Workspace;
use hvo_core::workspace::digest::Digest;
use hvo_core::workspace::files::Lock;
use hvo_core::workspace::stamps::Stamp;

use super::marks::with_copies_marked;
use super::{DataSettings, Spool, lock};
use crate::dataset::Manifest;
use crate::release::Release;
use crate::store::{Store, block_on};

/// A copy of the store's procedures, and the lock that allows writing the datasets.
pub struct Snapshot {
    pub spool: Spool,
    /// The result of [`hash_inputs`] when the snapshot was taken.
    pub inputs: Digest,
    pub _lock: Lock,
}

impl Snapshot {
    pub fn take(workspace: &Workspace, settings: DataSettings) -> Result<Self> {
        block_on(async {
            let mut store = Store::read(workspace).await?;
            ensure_collections_exist(&mut store, workspace, settings).await?;
            let _lock = lock(workspace)?;
            let inputs = hash_inputs(&mut store, workspace, settings).await?;
            let marks = settings.marks()?;
            let mut spool = Spool::of_store(&mut store, workspace, &marks).await?;
            if !marks.is_empty() {
                spool = with_copies_marked(spool, settings.split, &workspace.cache)?;
            }
            Ok(Self { spool, inputs, _lock })
        })
    }
}

async fn ensure_collections_exist(store: &mut Store, workspace: &Workspace, settings: DataSettings<'_>) -> Result<()> {
    let stored: Vec<String> = store.collections().await?.into_iter().map(|(name, _)| name).collect();
    let is_rebuilding = !Release::pipelines(&workspace.root).is_empty();
    ensure!(is_rebuilding || !stored.is_empty(), "the store has no procedures: start with `hvo crawl` or `hvo import`");
    for (name, dataset) in settings.datasets.iter().filter(|(_, dataset)| dataset.enabled) {
        for collection in &dataset.collections {
            ensure!(
                stored.contains(collection),
                "dataset.{name} names the collection {collection}, but the store has {}",
                stored.join(", ")
            );
        }
    }
    Ok(())
}

pub async fn hash_inputs(store: &mut Store, workspace: &Workspace, settings: DataSettings<'_>) -> Result<Digest> {
    let releases = Release::pipelines(&workspace.root).into_iter().map(|file| file.with_extension("json"));
    let marks = settings.datasets.values().map(|dataset| dataset.filters.leave_out.clone());
    let marks = marks.filter(|file| !file.as_os_str().is_empty());
    let files: Vec<_> =
        releases.chain([settings.split.table.clone()]).chain(marks).map(|file| Digest::of_file(&file).ok()).collect();
    Ok(Digest::of_json(&(store.digest().await?, settings.media, settings.split, settings.datasets, files)))
}

pub fn stamp(workspace: &Workspace, settings: DataSettings, inputs: Digest) -> Stamp {
    let built = |name: &String| Manifest::read(&workspace.datasets.join(name)).ok();
    Stamp::new(workspace, "build", &(inputs, settings.datasets.keys().map(built).collect::<Vec<_>>()))
}
