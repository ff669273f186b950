//! The procedures of one build, in a temporary file.
//!
//! A build goes over them several times. On disk they cost no memory, and a crawl that runs beside the build changes
//! nothing under it.

use std::collections::HashMap;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use url::Url;

use crate::files::create_folder;
use crate::media::MediaFile;
use crate::procedure::Procedure;
use crate::store::{Store, Stored};
use crate::workspace::Workspace;

#[derive(Serialize, Deserialize)]
pub struct Item {
    pub collection: String,
    pub procedure: Procedure,
    /// Those of its media that are at hand.
    pub files: HashMap<Url, MediaFile>,
}

pub struct Spool {
    file: File,
    /// Where each item starts, and where the last ends.
    offsets: Vec<u64>,
}

impl Spool {
    pub fn new(folder: &Path) -> Result<Self> {
        create_folder(folder)?;
        let file = tempfile::tempfile_in(folder).with_context(|| format!("cannot write to {}", folder.display()))?;
        Ok(Self { file, offsets: vec![0] })
    }

    /// Everything in the store, by collection and id.
    pub async fn of_store(store: &mut Store, workspace: &Workspace) -> Result<Self> {
        let (mut spool, mut cursor) = (Self::new(&workspace.cache)?, None);
        loop {
            let batch = store.next_procedures(&mut cursor).await?;
            if batch.is_empty() {
                return Ok(spool);
            }
            let rows =
                store.media(&batch.iter().flat_map(|stored| stored.procedure.media()).collect::<Vec<_>>()).await?;
            for Stored { collection, procedure } in batch {
                let file = |url: &Url| {
                    let row = rows.get(url)?;
                    Some((url.clone(), MediaFile { path: row.path(url, workspace)?, digest: row.digest }))
                };
                spool.push(&Item { files: procedure.media().filter_map(file).collect(), collection, procedure })?;
            }
        }
    }

    pub fn push(&mut self, item: &Item) -> Result<()> {
        let (bytes, end) = (serde_json::to_vec(item)?, self.offsets[self.count()]);
        self.file.write_all_at(&bytes, end).context("cannot write a temporary file in the cache")?;
        self.offsets.push(end + bytes.len() as u64);
        Ok(())
    }

    pub fn count(&self) -> usize {
        self.offsets.len() - 1
    }

    pub fn get(&self, number: usize) -> Result<Item> {
        let mut bytes = vec![0; (self.offsets[number + 1] - self.offsets[number]) as usize];
        self.file.read_exact_at(&mut bytes, self.offsets[number])?;
        Ok(serde_json::from_slice(&bytes)?)
    }
}
