//! Imports files into the store. Each file is imported atomically, and replaces its own earlier procedures.

mod media;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, bail};
use hvo_core::console::{Progress, note};
use hvo_core::procedure::{Procedure, Recording};
use hvo_core::workspace::digest::Digest;
use hvo_media::{MediaError, measure_videos};
use hvo_source::{
    CutRule, MediaKind, ParsedRecord, ReadOptions, ReadSummary, Unit, Units, UsedFiles, file_url, is_folder_of_videos,
};
use itertools::Itertools;
use serde::Serialize;
use tokio::sync::mpsc::{self, Sender};
use url::Url;

use super::{AlignFn, ImportOptions};
use crate::curate::DownloadPolicy;
use crate::store::{Blobs, Store, Transaction};

/// The number of records that the reading thread sends at a time.
const BATCH: usize = 256;
/// Committing after each file of a folder would take longer than reading the files.
const COMMIT_INTERVAL: Duration = Duration::from_secs(2);
/// The most rejections that one import prints. `hvo status --failed` lists them all.
const REJECTIONS_SHOWN: usize = 10;
/// Few procedures have more steps than this.
const USUAL_STEPS: usize = 15;

#[derive(Clone, Debug, Default, Serialize)]
pub struct Summary {
    pub imported: usize,
    pub steps: usize,
    pub rejected: usize,
    pub unreadable_files: usize,
    /// The number of procedures that replace ones imported before the file was moved.
    pub replaced_from_other_files: u64,
    pub missing_media: usize,
    pub queued_media: u64,
    /// The number of procedures in which every step has a clip, and in which every step has a clip or an image.
    pub with_clips: usize,
    pub with_pictures: usize,
    /// The number of procedures that alignment timed, and that have a recording but still no times.
    pub aligned: usize,
    pub untimed: usize,
    /// The number of procedures whose steps were cut by rule.
    pub cut: usize,
    /// A dry run keeps the first procedure, to show it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub first: Option<Procedure>,
}

pub struct Importer<'a> {
    options: ReadOptions,
    policy: DownloadPolicy<'a>,
    blobs: Option<Blobs>,
    /// If this is false, local media stay where they are, except those embedded in the imported file.
    copies_media: bool,
    is_dry_run: bool,
    timer: Option<AlignFn>,
    timeout: u32,
    /// The first folder whose videos may be whole recordings and not steps.
    pub uncut_folder: Option<PathBuf>,
    pub summary: Summary,
    /// One remote media URL for each private host.
    pub private_urls: Vec<Url>,
    /// Where each pair of collection and id first appeared in this import.
    first_use: HashMap<(String, String), FirstUse>,
    used: UsedFiles,
}

struct FirstUse {
    location: String,
    host: Option<String>,
}

struct InputFile<'a> {
    path: &'a Path,
    origin: Url,
    collection: &'a str,
    ids: Vec<String>,
    /// Whether it gave a procedure of a usual length, whose steps have captions of their own.
    looks_like_steps: bool,
    /// Maps each local media file seen so far to its URL in the store, or to `None` if it is missing.
    media: HashMap<Url, Option<Url>>,
    /// The local media that the previous import of this file copied, by path, each with its URL and hash.
    copied_before: HashMap<PathBuf, (Url, Digest)>,
}

impl<'a> Importer<'a> {
    pub fn new(request: &mut ImportOptions, policy: DownloadPolicy<'a>, blobs: Option<Blobs>) -> Self {
        Self {
            options: request.options.clone(),
            policy,
            is_dry_run: blobs.is_none(),
            blobs,
            copies_media: request.copies_media,
            timer: request.timer.take(),
            timeout: request.timeout,
            uncut_folder: None,
            summary: Summary::default(),
            private_urls: Vec::new(),
            first_use: HashMap::new(),
            used: UsedFiles::default(),
        }
    }

    /// An error means that the store failed. An unreadable file is only reported and counted, and the store keeps that
    /// file's earlier procedures.
    pub async fn import(&mut self, store: &mut Store, path: &Path, collection: &str) -> Result<()> {
        let Units { units, others } = hvo_source::units_of(path, &self.options)?;
        self.used.pass_over(others);
        let is_folder = path.is_dir();
        self.options.root = is_folder.then(|| path.to_owned());
        self.measure_videos(&units)?;
        let mut tx = store.begin().await?;
        if units.is_empty() && self.options.cut.is_some() {
            note!("{}: it has no video to cut", path.display());
        } else if units.is_empty() {
            note!("{}: it has no file that hvo reads, and no numbered clips or images", path.display());
        } else if is_folder {
            for origin in tx.origins_below(collection, &file_url(path)?).await? {
                if origin.to_file_path().is_ok_and(|file| !file.exists()) {
                    tx.forget(&origin, Some(collection)).await?;
                }
            }
        }
        let progress = is_folder.then(|| Progress::new(&format!("importing {}", path.display()), units.len()));
        let mut committed = Instant::now();
        for unit in units {
            if self.used.admits(&unit) {
                self.import_unit(&mut tx, &unit, collection).await?;
            }
            progress.iter().for_each(|progress| progress.advance(1));
            if committed.elapsed() > COMMIT_INTERVAL {
                tx.commit().await?;
                tx = store.begin().await?;
                committed = Instant::now();
            }
        }
        self.used.report_unused(path);
        tx.commit().await
    }

    /// Measures all the videos that are to be cut at once, since that can use every core.
    fn measure_videos(&mut self, units: &[Unit]) -> Result<()> {
        let Some(cut) = self.options.cut else { return Ok(()) };
        let (videos, others): (Vec<_>, Vec<_>) =
            units.iter().map(|unit| unit.path.clone()).partition(|path| MediaKind::of(path) == Some(MediaKind::Video));
        others.iter().for_each(|other| note!("{}: it is no video, so it is read without cutting", other.display()));
        self.options.footage = measure_videos(videos, cut.rule == CutRule::Shots, self.timeout)?.into();
        Ok(())
    }

    async fn import_unit(&mut self, outer: &mut Transaction<'_>, unit: &Unit, collection: &str) -> Result<()> {
        let path = &unit.path;
        let origin = file_url(path)?;
        let copies = outer.copies_named_by(&origin, collection).await?.into_iter();
        let copied_before =
            copies.filter_map(|(url, row)| Some((url.to_file_path().ok()?, (url, row.digest)))).collect();
        let mut file = InputFile {
            path,
            origin,
            collection,
            ids: Vec::new(),
            looks_like_steps: false,
            media: HashMap::new(),
            copied_before,
        };
        let before = self.summary.clone();
        let mut tx = outer.savepoint().await?;
        let mut had_procedures = tx.forget(&file.origin, Some(collection)).await? > 0;
        for sidecar in &unit.sidecars {
            had_procedures |= tx.forget(&file_url(sidecar)?, Some(collection)).await? > 0;
        }

        let (sender, mut batches) = mpsc::channel(4);
        let owned_path = path.to_owned();
        let options = self.options.clone();
        let reader = tokio::task::spawn_blocking(move || read_in_batches(owned_path, &options, &sender));
        let progress =
            self.options.root.is_none().then(|| Progress::unbounded(&format!("importing {}", path.display())));
        while let Some(batch) = batches.recv().await {
            progress.iter().for_each(|progress| progress.advance(batch.len()));
            self.take(&mut tx, &mut file, batch).await?;
        }
        drop(progress);
        if !file.looks_like_steps && self.uncut_folder.is_none() && is_folder_of_videos(path) {
            self.uncut_folder = Some(path.clone());
        }

        let cause = match reader.await? {
            Ok(_) if let Some(original) = file.orphaned_copy() => anyhow!(
                "it would lose the only copy of {}. Give the same --media as before, if only as an empty folder",
                original.display()
            ),
            Ok(read) if !file.ids.is_empty() => {
                let ReadSummary { read_as, ignored, .. } = &read;
                if self.is_dry_run {
                    note!("{}: read as {read_as}, into the collection {collection}", path.display());
                }
                if !ignored.is_empty() && (self.is_dry_run || self.options.root.is_none()) {
                    note!("{}: ignored {:?}", path.display(), Vec::from_iter(ignored));
                }
                read.report_remarks(path);
                return tx.commit().await;
            }
            Ok(_) if self.summary.rejected > before.rejected && !had_procedures => return tx.commit().await,
            Ok(read) => {
                read.report_remarks(path);
                anyhow!("it holds no procedure that hvo can read")
            }
            Err(cause) => cause,
        };
        tx.rollback().await?;
        let kept = if had_procedures { "; the store keeps what it gave before" } else { "" };
        if self.is_dry_run || before.unreadable_files < REJECTIONS_SHOWN {
            note!("{}: {cause:#}{kept}", path.display());
        }
        for id in file.ids {
            self.first_use.remove(&(collection.to_owned(), id));
        }
        self.summary = Summary { unreadable_files: before.unreadable_files + 1, ..before };
        outer.put_unreadable(collection, &file.origin, &format!("{cause:#}")).await
    }

    async fn take(
        &mut self,
        tx: &mut Transaction<'_>,
        file: &mut InputFile<'_>,
        batch: Vec<ParsedRecord>,
    ) -> Result<()> {
        let mut procedures = Vec::new();
        for ParsedRecord { location, procedure } in batch {
            let procedure = match procedure {
                Ok(procedure) => self.align(procedure)?,
                unread => unread,
            };
            match procedure.and_then(|procedure| self.claim_id(procedure, file, &location)) {
                Ok(procedure) => procedures.push(procedure),
                Err(cause) => {
                    self.summary.rejected += 1;
                    if self.is_dry_run || self.summary.rejected <= REJECTIONS_SHOWN {
                        note!("{}, {location}: rejected: {cause:#}", file.path.display());
                    }
                    tx.put_rejected(file.collection, &file.origin, &location, &format!("{cause:#}")).await?;
                }
            }
        }
        self.summary.replaced_from_other_files += tx.count_stored(file.collection, &procedures).await?;
        for procedure in &mut procedures {
            self.take_media(tx, file, procedure).await?;
        }
        tx.put_procedures(file.collection, &file.origin, &procedures).await
    }

    /// Aligns the steps if they still need times. The inner error is a rejection.
    fn align(&mut self, mut procedure: Procedure) -> Result<Result<Procedure>> {
        // The video belongs to this procedure even if it is rejected, so it must not be imported by itself.
        self.used.add_media_of(&procedure);
        match self.timer.as_mut().filter(|_| procedure.awaits_times()) {
            // Alignment may download a model or call a server, and those block on their own runtimes.
            Some(timer) => match tokio::task::block_in_place(|| timer(procedure)) {
                Ok(timed) => {
                    procedure = timed;
                    self.summary.aligned += 1;
                }
                Err(MediaError::Unreadable(reason)) => return Ok(Err(anyhow!(reason))),
                Err(MediaError::Fatal(error)) => return Err(error),
            },
            None => self.summary.untimed += usize::from(procedure.awaits_times() && procedure.steps.len() > 1),
        }
        Ok(Ok(Procedure { recording: Recording::default(), ..procedure }))
    }

    fn claim_id(&mut self, mut procedure: Procedure, file: &mut InputFile, location: &str) -> Result<Procedure> {
        let key_of = |procedure: &Procedure| (file.collection.to_owned(), procedure.id.clone());
        let host = Url::parse(&procedure.url).ok().and_then(|url| url.host_str().map(String::from));
        // A page's id is its path, which two sites may share.
        if let (Some(own), Some(FirstUse { host: Some(other), .. })) = (&host, self.first_use.get(&key_of(&procedure)))
            && own != other
        {
            procedure.id = format!("{own}/{}", procedure.id);
            procedure.group = format!("{own}/{}", procedure.group);
        }
        if let Some(first) = self.first_use.get(&key_of(&procedure)) {
            bail!("the id {:?} was already given by {}", procedure.id, first.location);
        }
        let location = format!("{}, {location}", file.path.file_name().unwrap_or_default().display());
        self.first_use.insert(key_of(&procedure), FirstUse { location, host });
        file.ids.push(procedure.id.clone());
        let has_captions = !procedure.steps.iter().map(|step| &step.headline).all_equal();
        file.looks_like_steps |= has_captions && procedure.steps.len() <= USUAL_STEPS;
        if self.is_dry_run && self.summary.first.is_none() {
            self.summary.first = Some(procedure.clone().redacted());
        }
        Ok(procedure)
    }
}

fn read_in_batches(path: PathBuf, options: &ReadOptions, sender: &Sender<Vec<ParsedRecord>>) -> Result<ReadSummary> {
    let mut batch = Vec::new();
    let send = |batch: &mut Vec<ParsedRecord>| {
        sender.blocking_send(std::mem::take(batch)).map_err(|_| anyhow!("the import ended"))
    };
    let read = hvo_source::read(&path, options, &mut |reading| {
        batch.push(reading);
        if batch.len() == BATCH { send(&mut batch) } else { Ok(()) }
    })?;
    send(&mut batch)?;
    Ok(read)
}
