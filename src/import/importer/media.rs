//! The media that an imported file names.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use url::Url;

use super::{Importer, Incoming, REJECTIONS_SHOWN};
use crate::console::note;
use crate::crawl::is_plainly_private;
use crate::procedure::Procedure;
use crate::store::{Change, MediaRow, RequestKind};
use crate::workspace::digest::Digest;

impl Incoming<'_> {
    /// A medium of which the store has the only copy, and which the file, now that it lacks media, no longer names.
    /// That comes of another `--media` than before, and would leave the copy to `hvo gc`.
    pub(super) fn stranded_copy(&self) -> Option<PathBuf> {
        let lacks_media = self.media.values().any(|is_there| !is_there);
        let unnamed = self.copied_before.iter().filter(|url| lacks_media && !self.media.contains_key(url));
        unnamed.flat_map(Url::to_file_path).filter(|original| !original.exists()).min()
    }
}

impl Importer<'_> {
    /// Hashes or copies local media, and queues for `hvo crawl` the remote ones that a dataset can use.
    pub(super) async fn take_media(
        &mut self,
        change: &mut Change<'_>,
        file: &mut Incoming<'_>,
        procedure: &Procedure,
    ) -> Result<()> {
        for url in procedure.media().filter(|url| url.scheme() == "file") {
            if !file.media.contains_key(url) {
                let has_copy = file.copied_before.contains(url);
                let row = self.local_medium(url, has_copy)?;
                if let Some(row) = row {
                    change.put_media(url, row).await?;
                }
                file.media.insert(url.clone(), has_copy || row.is_some());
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
        if steps().all(|step| is_there(&step.video)) {
            self.summary.with_clips += 1;
        }
        if steps().all(|step| is_there(&step.video) || is_there(&step.image)) {
            self.summary.with_pictures += 1;
        }
        Ok(())
    }

    /// `None` if the file cannot be read. Unless the store has a copy, the build turns that into a rejection.
    fn local_medium(&mut self, url: &Url, has_copy: bool) -> Result<Option<MediaRow>> {
        let path = url.to_file_path().unwrap_or_default();
        self.named_media.extend(path.ancestors().take(2).map(Path::to_owned));
        if let Err(cause) = std::fs::File::open(&path) {
            if !has_copy {
                self.summary.missing_media += 1;
            }
            if !has_copy && (self.is_dry_run || self.summary.missing_media <= REJECTIONS_SHOWN) {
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
