//! Files into the store. Each file goes in whole or not at all, and replaces what it gave before.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail};
use serde::Serialize;
use tokio::sync::mpsc;
use url::Url;

use crate::console::{Progress, note};
use crate::crawl::is_plainly_private;
use crate::curate::Wants;
use crate::digest::Digest;
use crate::procedure::Procedure;
use crate::source::{self, Format, ReadOptions, Reading, file_url};
use crate::store::{Blobs, Change, MediaRow, RequestKind, Store};

/// Records passed from the reading thread at a time.
const BATCH: usize = 256;
/// Rejections printed for one import; `hvo status --failed` has them all.
const REJECTIONS_SHOWN: usize = 10;

#[derive(Clone, Debug, Default, Serialize)]
pub struct Summary {
    pub imported: usize,
    pub steps: usize,
    pub rejected: usize,
    pub unreadable_files: usize,
    /// Procedures that another file had given under the same ids.
    pub replaced_from_other_files: u64,
    pub missing_media: usize,
    pub queued_media: u64,
    /// Procedures in which every step has a clip, and in which every step has a clip or a picture.
    pub with_clips: usize,
    pub with_pictures: usize,
}

pub struct Importer<'a> {
    options: &'a ReadOptions,
    wants: Wants<'a>,
    /// Where to copy local media; `None` leaves them in place.
    copy_to: Option<Blobs>,
    /// A dry run shows what it understood, and every rejection.
    is_dry_run: bool,
    pub summary: Summary,
    /// The file and place at which each collection and id was first given in this import.
    first_given: HashMap<(String, String), String>,
}

/// The file being imported.
struct Incoming<'a> {
    path: &'a Path,
    origin: Url,
    collection: &'a str,
    ids: Vec<String>,
    /// Whether each local medium met so far is there.
    media: HashMap<Url, bool>,
}

impl<'a> Importer<'a> {
    pub fn new(options: &'a ReadOptions, wants: Wants<'a>, copy_to: Option<Blobs>, is_dry_run: bool) -> Self {
        Self { options, wants, copy_to, is_dry_run, summary: Summary::default(), first_given: HashMap::new() }
    }

    /// An error means that the store failed. A file that cannot be read is reported and counted, and the store keeps
    /// what that file gave before.
    pub async fn import(&mut self, store: &mut Store, path: &Path, collection: &str) -> Result<()> {
        let mut file = Incoming { path, origin: file_url(path)?, collection, ids: Vec::new(), media: HashMap::new() };
        let (before, mut change) = (self.summary.clone(), store.change().await?);
        let had_procedures = change.forget(&file.origin, Some(collection)).await? > 0;

        let (sender, mut batches) = mpsc::channel(4);
        let (owned_path, options) = (path.to_owned(), self.options.clone());
        let reader = tokio::task::spawn_blocking(move || read_in_batches(owned_path, &options, &sender));
        let progress = Progress::unbounded(&format!("importing {}", path.display()));
        while let Some(batch) = batches.recv().await {
            progress.advance(batch.len());
            self.take(&mut change, &mut file, batch).await?;
        }
        drop(progress);

        let cause = match reader.await? {
            Ok(format) if !file.ids.is_empty() => {
                if self.is_dry_run {
                    note!("{}: read as {format}, into the collection {collection}", path.display());
                }
                return change.commit().await;
            }
            Ok(_) if self.summary.rejected > before.rejected && !had_procedures => return change.commit().await,
            Ok(_) => anyhow!("it holds no procedure that hvo can read"),
            Err(cause) => cause,
        };
        drop(change);
        let kept = if had_procedures { "; the store keeps what it gave before" } else { "" };
        note!("{}: {cause:#}{kept}", path.display());
        file.ids.into_iter().for_each(|id| drop(self.first_given.remove(&(collection.to_owned(), id))));
        self.summary = Summary { unreadable_files: before.unreadable_files + 1, ..before };
        let mut change = store.change().await?;
        change.put_unreadable(collection, &file.origin, &format!("{cause:#}")).await?;
        change.commit().await
    }

    async fn take(&mut self, change: &mut Change<'_>, file: &mut Incoming<'_>, batch: Vec<Reading>) -> Result<()> {
        let mut procedures = Vec::new();
        for Reading { place, procedure } in batch {
            match procedure.and_then(|procedure| self.claim_id(procedure, file, &place)) {
                Ok(procedure) => procedures.push(procedure),
                Err(cause) => {
                    self.summary.rejected += 1;
                    if self.is_dry_run || self.summary.rejected <= REJECTIONS_SHOWN {
                        note!("{}, {place}: rejected: {cause:#}", file.path.display());
                    }
                    change.put_rejected(file.collection, &file.origin, &place, &format!("{cause:#}")).await?;
                }
            }
        }
        self.summary.replaced_from_other_files += change.count_stored(file.collection, &procedures).await?;
        change.put_procedures(file.collection, &file.origin, &procedures).await?;
        for procedure in &procedures {
            self.take_media(change, file, procedure).await?;
        }
        Ok(())
    }

    fn claim_id(&mut self, procedure: Procedure, file: &mut Incoming, place: &str) -> Result<Procedure> {
        let key = (file.collection.to_owned(), procedure.id.clone());
        if let Some(first) = self.first_given.get(&key) {
            bail!("the id {:?} was already given by {first}", procedure.id);
        }
        self.first_given.insert(key, format!("{}, {place}", file.path.file_name().unwrap_or_default().display()));
        file.ids.push(procedure.id.clone());
        if self.is_dry_run && file.ids.len() == 1 {
            note!("{}: the first procedure is {}", file.path.display(), serde_json::to_string(&procedure)?);
        }
        Ok(procedure)
    }

    /// Hashes or copies local media, and queues for `hvo crawl` the remote ones that a dataset can use.
    async fn take_media(
        &mut self,
        change: &mut Change<'_>,
        file: &mut Incoming<'_>,
        procedure: &Procedure,
    ) -> Result<()> {
        for url in procedure.media().filter(|url| url.scheme() == "file") {
            if !file.media.contains_key(url) {
                let row = self.local_medium(url)?;
                if let Some(row) = row {
                    change.put_media(url, row).await?;
                }
                file.media.insert(url.clone(), row.is_some());
            }
        }
        let remote = self.wants.downloads(file.collection, procedure);
        self.summary.queued_media += change.queue(&remote, RequestKind::Media, None, 0).await?;
        let private: HashSet<&str> =
            procedure.media().filter(|url| is_plainly_private(url)).flat_map(Url::host_str).collect();
        for host in private {
            change.name_host(host).await?;
        }

        let is_there = |medium: &Option<Url>| medium.as_ref().is_some_and(|url| file.media.get(url) != Some(&false));
        let steps = || procedure.steps.iter();
        self.summary.imported += 1;
        self.summary.steps += procedure.steps.len();
        self.summary.with_clips += usize::from(steps().all(|step| is_there(&step.video)));
        self.summary.with_pictures += usize::from(steps().all(|step| is_there(&step.video) || is_there(&step.image)));
        Ok(())
    }

    /// `None` if the file cannot be read, which the build turns into a rejection.
    fn local_medium(&mut self, url: &Url) -> Result<Option<MediaRow>> {
        let path = url.to_file_path().unwrap_or_default();
        if let Err(cause) = std::fs::File::open(&path) {
            self.summary.missing_media += 1;
            if self.is_dry_run || self.summary.missing_media <= REJECTIONS_SHOWN {
                note!("cannot read {}: {cause}", path.display());
            }
            return Ok(None);
        }
        let digest = match &self.copy_to {
            Some(blobs) => blobs.copy(&path)?,
            None => Digest::of_file(&path).with_context(|| format!("cannot read {}", path.display()))?,
        };
        Ok(Some(MediaRow { digest, is_blob: self.copy_to.is_some() }))
    }
}

fn read_in_batches(path: PathBuf, options: &ReadOptions, sender: &mpsc::Sender<Vec<Reading>>) -> Result<Format> {
    let mut batch = Vec::new();
    let send =
        |batch: &mut Vec<Reading>| sender.blocking_send(std::mem::take(batch)).map_err(|_| anyhow!("the import ended"));
    let format = source::read(&path, options, &mut |reading| {
        batch.push(reading);
        if batch.len() == BATCH { send(&mut batch) } else { Ok(()) }
    })?;
    send(&mut batch).map(|()| format)
}
