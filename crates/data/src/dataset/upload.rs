//! Publishes a dataset in an S3 bucket.
//!
//! Each version is an ordinary dataset in its own immutable folder. One small file names the current version, and is
//! written last. A reader therefore sees the old dataset or the new, and a training run keeps the one it started on.

use std::io::{self, Read, Write};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use hvo_core::console::Progress;
use hvo_core::workspace::digest::{Digest, Hashing};
use hvo_core::workspace::files::parse_versioned;
use serde::{Deserialize, Serialize};

use super::{CARD, CROISSANT, Dataset, FileEntry, Location, MANIFEST};
use crate::remote::{Remote, is_url};

const CURRENT: &str = "current.json";
const VERSIONS: &str = "versions";
const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Current {
    format: u32,
    path: String,
}

/// Follows current.json to the current version. Without that file, the URL is the dataset's own folder.
pub fn current_version(remote: Remote) -> Result<Remote> {
    let Some(fetched) = remote.fetch_optional(CURRENT)? else { return Ok(remote) };
    let current: Current = parse_versioned(&fetched.bytes, Path::new(&remote.url_of(CURRENT)), FORMAT)?;
    Ok(remote.subfolder(&current.path))
}

pub fn is_version_of(version: &Path, published: &Path) -> bool {
    is_url(published) && version.parent() == Some(&published.join(VERSIONS))
}

/// Returns the URL of the new version. Files that an earlier attempt uploaded are not sent again.
pub fn upload(dataset: &Dataset, target: &Remote) -> Result<String> {
    ensure!(target.is_bucket(), "hvo publishes to s3:// alone. For a web server, copy the dataset's folder there");
    let before = target.fetch_optional(CURRENT)?;
    if let Some(before) = &before {
        parse_versioned::<Current>(&before.bytes, Path::new(&target.url_of(CURRENT)), FORMAT)
            .context("hvo will not replace a file that it did not write")?;
    }
    let mut manifest = dataset.manifest.clone();
    if let Location::Folder(folder) = &dataset.location {
        // The user may have edited these two files, so they are hashed again.
        for file in manifest.files.iter_mut().filter(|file| [CARD, CROISSANT].contains(&&*file.path)) {
            let bytes = std::fs::read(folder.join(&file.path)).with_context(|| dataset.damaged(&file.path))?;
            (file.bytes, file.sha256) = (bytes.len() as u64, Digest::of(bytes));
        }
    }
    let manifest_bytes = serde_json::to_vec_pretty(&manifest)?;
    let path = format!("{VERSIONS}/{}", Digest::of(&manifest_bytes).short());
    let version = target.subfolder(&path);

    let progress = Progress::new("uploading files", manifest.listed().count());
    for listed in manifest.listed() {
        if !version.has(&listed.path, listed.bytes) {
            let file = dataset.location.open(listed).with_context(|| dataset.damaged(&listed.path))?;
            let seen = Some(Hashing::new(io::sink()));
            let content = VerifyingReader { content: file.reader(listed.bytes), seen, listed, dataset };
            version.upload(&listed.path, content)?;
        }
        progress.advance(1);
    }
    version.upload(MANIFEST, &manifest_bytes[..])?;
    target.replace(CURRENT, before, serde_json::to_vec(&Current { format: FORMAT, path })?)?;
    Ok(version.url)
}

/// A reader that fails at the end of the file if the content does not match the manifest's hash.
struct VerifyingReader<'a, R> {
    content: R,
    seen: Option<Hashing<io::Sink>>,
    listed: &'a FileEntry,
    dataset: &'a Dataset,
}

impl<R: Read> Read for VerifyingReader<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.content.read(buffer)?;
        self.seen.iter_mut().try_for_each(|seen| seen.write_all(&buffer[..length]))?;
        match self.seen.take_if(|_| length == 0).map(|seen| seen.finish().1) {
            Some(found) if found != self.listed.sha256 => {
                Err(io::Error::other(self.dataset.damaged(&self.listed.path)))
            }
            _ => Ok(length),
        }
    }
}
