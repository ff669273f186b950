//! Exports playable clips: the dataset's own MP4s, or else copies of the source videos.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use hvo_core::workspace::Workspace;
use hvo_core::workspace::digest::Digest;
use hvo_core::workspace::files::create_folder;
use hvo_core::workspace::output::InputFiles;
use hvo_media::Span;
use url::Url;

use crate::dataset::Link;
use crate::store::Store;

#[derive(Default)]
pub struct SourceFiles {
    /// The path of each of the workspace's media files, and the extension of its URL.
    by_hash: HashMap<Digest, (PathBuf, String)>,
    /// The imported files, which an export must not overwrite. They may come from an earlier export.
    pub(super) inputs: InputFiles,
}

impl SourceFiles {
    pub async fn of(workspace: &Workspace) -> Result<Self> {
        let mut files = Self::default();
        if Store::path(workspace).exists() {
            let mut store = Store::read(workspace).await?;
            let media = store.all_media().await?;
            let origins = store.imported_files().await?;
            let in_place = media.iter().filter(|(_, row)| !row.is_blob).map(|(url, _)| url);
            files.inputs = origins.iter().chain(in_place).flat_map(Url::to_file_path).collect();
            for (url, row) in media {
                let extension = Path::new(url.path()).extension().and_then(|extension| extension.to_str());
                let extension = extension.filter(|text| text.len() <= 4 && text.chars().all(char::is_alphanumeric));
                let file = row.path(&url, workspace).filter(|path| path.exists());
                files.by_hash.extend(file.map(|path| (row.digest, (path, extension.unwrap_or("mp4").to_owned()))));
            }
        }
        Ok(files)
    }

    /// Returns `None` if the workspace lacks the file, or its content has changed.
    pub fn read(&self, digest: Digest) -> Option<Vec<u8>> {
        fs::read(&self.by_hash.get(&digest)?.0).ok().filter(|bytes| Digest::of(bytes) == digest)
    }
}

pub struct MediaFolder<'a> {
    folder: PathBuf,
    sources: &'a SourceFiles,
    copied: HashSet<Digest>,
}

impl<'a> MediaFolder<'a> {
    pub fn new(folder: PathBuf, sources: &'a SourceFiles) -> Self {
        Self { folder, sources, copied: HashSet::new() }
    }

    /// Writes a file named by its hash, which does not reveal the step's position. Returns `None` for no bytes.
    pub fn put(&self, bytes: &[u8], extension: &str) -> Result<Option<String>> {
        if bytes.is_empty() {
            return Ok(None);
        }
        let name = format!("{}.{extension}", Digest::of(bytes).key());
        create_folder(&self.folder)?;
        fs::write(self.folder.join(&name), bytes)?;
        Ok(Some(name))
    }

    /// Writes a step's clip, and returns the file's name and the step's span in it. Returns `None` without a clip.
    pub fn put_clip(&mut self, mp4: &[u8], link: &Link, step: usize) -> Result<Option<(String, Span)>> {
        let Some((medium, span)) = link.clip_of(step).filter(|_| mp4.is_empty()) else {
            return Ok(self.put(mp4, "mp4")?.map(|name| (name, Span::default())));
        };
        let is_new = self.copied.insert(medium.sha256);
        let is_unchanged = |(path, _): &&(PathBuf, _)| !is_new || Digest::of_file(path).ok() == Some(medium.sha256);
        let (source, extension) = self.sources.by_hash.get(&medium.sha256).filter(is_unchanged).with_context(|| {
            format!("the dataset has frames and no MP4s, and the workspace lacks the clip of {}: build with --mp4, or export as parquet", link.id)
        })?;
        let name = format!("{}.{extension}", medium.sha256.key());
        if is_new {
            create_folder(&self.folder)?;
            std::io::copy(&mut fs::File::open(source)?, &mut fs::File::create(self.folder.join(&name))?)?;
        }
        Ok(Some((name, span)))
    }
}
