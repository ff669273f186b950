//! Holds the procedures of one build in a temporary JSON Lines file.
//!
//! A build makes several passes over them. On disk they cost no memory, and a concurrent crawl cannot change them.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs::File;
use std::io::{BufRead, BufReader, Seek};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use hvo_core::console::{count, note};
use hvo_core::procedure::Procedure;
use hvo_core::workspace::Workspace;
use hvo_core::workspace::digest::Digest;
use hvo_core::workspace::files::{create_folder, partial_file};
use hvo_media::MediaFile;
use serde::{Deserialize, Serialize};
use url::Url;

use crate::curate::LeaveOutList;
use crate::store::{Store, StoredProcedure};

#[derive(Serialize, Deserialize)]
pub struct Item {
    pub collection: String,
    pub procedure: Procedure,
    /// The procedure's media that are on disk.
    pub files: HashMap<Url, MediaFile>,
    /// The `filters.leave_out` files that list this procedure.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub marked_in: Vec<PathBuf>,
    /// The `filters.leave_out` files that list a procedure of which this is a copy, each with that procedure's name.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub copy_of: Vec<(PathBuf, String)>,
}

impl Item {
    pub fn digest_of(&self, url: &Url) -> Option<Digest> {
        Some(self.files.get(url)?.digest)
    }
}

pub struct Spool {
    file: File,
    /// The byte offset of each item, followed by the length of the file.
    offsets: Vec<u64>,
}

/// Selects part `number`, counted from 0, when the spool is cut into `of` equal parts.
#[derive(Clone, Copy)]
pub struct Share {
    pub number: usize,
    pub of: usize,
}

impl Spool {
    pub fn new(folder: &Path) -> Result<Self> {
        create_folder(folder)?;
        let file = tempfile::tempfile_in(folder).with_context(|| format!("cannot write to {}", folder.display()))?;
        Ok(Self { file, offsets: vec![0] })
    }

    /// Copies every procedure in the store, ordered by collection and id.
    pub async fn of_store(
        store: &mut Store,
        workspace: &Workspace,
        marks: &BTreeMap<&Path, LeaveOutList>,
    ) -> Result<Self> {
        let mut spool = Self::new(&workspace.cache)?;
        let mut unmatched: HashSet<&str> = marks.values().flat_map(LeaveOutList::lines).collect();
        let mut cursor = None;
        loop {
            let batch = store.next_procedures(&mut cursor).await?;
            if batch.is_empty() {
                break;
            }
            let rows =
                store.media(&batch.iter().flat_map(|stored| stored.procedure.media()).collect::<Vec<_>>()).await?;
            for StoredProcedure { collection, procedure } in batch {
                let file = |url: &Url| {
                    let row = rows.get(url)?;
                    Some((url.clone(), MediaFile { path: row.path(url, workspace)?, digest: row.digest }))
                };
                let procedure = procedure.without_secrets();
                let mut marked_in = Vec::new();
                for (&path, marked) in marks {
                    for line in marked.lines_of(&collection, &procedure.id) {
                        unmatched.remove(line);
                        marked_in.push(path.to_owned());
                    }
                }
                let files = procedure.media().filter_map(file).collect();
                spool.push(&Item { files, collection, procedure, marked_in, copy_of: Vec::new() })?;
            }
        }
        if let Some(line) = unmatched.iter().min() {
            note!("The store has no procedure for {}, such as {line}", count(unmatched.len(), "mark"));
        }
        Ok(spool)
    }

    /// Copies the spool to `path`, for processes on other machines.
    pub fn save(&self, path: &Path) -> Result<()> {
        let save = || {
            let mut own = &self.file;
            let mut copy = partial_file(&path.with_file_name(""))?;
            own.rewind()?;
            std::io::copy(&mut own, &mut copy)?;
            copy.as_file().sync_all()?;
            anyhow::Ok(copy.persist(path).map(drop)?)
        };
        save().with_context(|| format!("cannot write {}", path.display()))
    }

    pub fn open(path: &Path, Share { number, of }: Share) -> Result<Self> {
        let open = || {
            let file = File::open(path)?;
            let mut offsets = vec![0];
            let mut reader = BufReader::with_capacity(1 << 20, &file);
            while let length @ 1.. = reader.skip_until(b'\n')? {
                offsets.push(offsets[offsets.len() - 1] + length as u64);
            }
            let [first, end] = [number, number + 1].map(|shares| shares * (offsets.len() - 1) / of);
            anyhow::Ok(Self { offsets: offsets[first..=end].to_vec(), file })
        };
        open().with_context(|| format!("cannot read {}", path.display()))
    }

    pub fn push(&mut self, item: &Item) -> Result<()> {
        let bytes = [serde_json::to_vec(item)?, vec![b'\n']].concat();
        let end = self.offsets[self.count()];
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
