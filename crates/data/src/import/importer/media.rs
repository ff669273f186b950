//! Imports the media that a file refers to.

use std::collections::HashSet;
use std::path::PathBuf;

use anyhow::{Context, Result};
use hvo_core::console::note;
use hvo_core::procedure::{Procedure, TimedBy};
use hvo_core::workspace::digest::Digest;
use url::Url;

use super::{Importer, InputFile, REJECTIONS_SHOWN};
use crate::crawl::is_plainly_private;
use crate::store::{MediaRow, RequestKind, Transaction};

impl InputFile<'_> {
    /// Returns a media file whose only copy is in the store, and which this import no longer refers to. That happens
    /// when `--media` has changed, and `hvo gc` would then delete the copy.
    pub(super) fn orphaned_copy(&self) -> Option<PathBuf> {
        self.media.values().find(|stored| stored.is_none())?;
        let named: HashSet<&Url> = self.media.values().flatten().collect();
        let unnamed = self.copied_before.iter().filter(|(_, (url, _))| !named.contains(url));
        unnamed.map(|(original, _)| original).filter(|original| !original.exists()).min().cloned()
    }
}

impl Importer<'_> {
    /// Hashes or copies local media, and queues for `hvo crawl` the remote ones that a dataset can use.
    pub(super) async fn take_media(
        &mut self,
        tx: &mut Transaction<'_>,
        file: &mut InputFile<'_>,
        procedure: &mut Procedure,
    ) -> Result<()> {
        let is_local = |url: &&mut Url| url.scheme() == "file";
        for url in
            procedure.steps.iter_mut().flat_map(|step| step.image.iter_mut().chain(&mut step.video)).filter(is_local)
        {
            if !file.media.contains_key(url) {
                let stored = self.store_local_medium(tx, file, url).await?;
                file.media.insert(url.clone(), stored);
            }
            if let Some(stored) = &file.media[&*url] {
                url.clone_from(stored);
            }
        }
        let remote = self.policy.downloads(file.collection, procedure);
        self.summary.queued_media += tx.queue(&remote, RequestKind::Media, None, 0).await?;
        for url in remote.into_iter().filter(is_plainly_private) {
            if self.private_urls.iter().all(|known| known.host() != url.host()) {
                self.private_urls.push(url);
            }
        }

        let is_there = |medium: &Option<Url>| medium.as_ref().is_some_and(|url| file.media.get(url) != Some(&None));
        let steps = || procedure.steps.iter().filter(|step| procedure.timed_by.is_none() || step.is_timed());
        self.summary.imported += 1;
        self.summary.cut += usize::from(procedure.timed_by == Some(TimedBy::Rule));
        self.summary.steps += procedure.steps.len();
        if steps().all(|step| is_there(&step.video)) {
            self.summary.with_clips += 1;
        }
        if steps().all(|step| is_there(&step.video) || is_there(&step.image)) {
            self.summary.with_pictures += 1;
        }
        Ok(())
    }

    /// Returns the URL under which the file is stored. If the path held other content before, whose copy other
    /// procedures may still use, this file's hash is added to the URL.
    async fn store_local_medium(
        &mut self,
        tx: &mut Transaction<'_>,
        file: &InputFile<'_>,
        url: &Url,
    ) -> Result<Option<Url>> {
        let copy = url.to_file_path().ok().and_then(|path| file.copied_before.get(&path));
        let Some(row) = self.local_medium(url, copy.is_some())? else {
            return Ok(copy.map(|(stored, _)| stored.clone()));
        };
        let mut stored = copy.filter(|(_, digest)| *digest == row.digest).map_or(url, |(stored, _)| stored).clone();
        if tx.has_another_copy(&stored, row.digest).await? {
            stored.set_fragment(Some(&row.digest.short()));
        }
        tx.put_media(&stored, row).await?;
        Ok(Some(stored))
    }

    /// Returns `None` if the file cannot be read. Unless the store has a copy, the build then rejects the step.
    fn local_medium(&mut self, url: &Url, has_copy: bool) -> Result<Option<MediaRow>> {
        let path = url.to_file_path().unwrap_or_default();
        if let Err(cause) = std::fs::File::open(&path) {
            if !has_copy {
                self.summary.missing_media += 1;
            }
            if !has_copy && (self.is_dry_run || self.summary.missing_media <= REJECTIONS_SHOWN) {
                note!("cannot read {}: {cause}", path.display());
            }
            return Ok(None);
        }
        let copy_to = self.blobs.as_ref().filter(|_| self.copies_media || self.options.unpacked.holds(&path));
        let digest = match copy_to {
            Some(blobs) => blobs.copy(&path)?,
            None => Digest::of_file(&path).with_context(|| format!("cannot read {}", path.display()))?,
        };
        Ok(Some(MediaRow { digest, is_blob: copy_to.is_some() }))
    }
}
