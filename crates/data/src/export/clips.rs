//! Exports playable clips: the dataset's own MP4s, or else the same MP4s, cut from the source videos now.
//!
//! A source is never copied, because it holds the unlabelled time, the sound, and metadata such as a GPS position.

use std::collections::{BTreeMap, HashMap};
use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, anyhow};
use hvo_core::workspace::Workspace;
use hvo_core::workspace::digest::Digest;
use hvo_core::workspace::files::create_folder;
use hvo_core::workspace::output::InputFiles;
use hvo_media::{Cache, MediaFile, MediaPart, MediaSettings, Span, sample_all, workers};
use url::Url;

use crate::dataset::{Dataset, Link};
use crate::store::Store;

#[derive(Default)]
pub struct SourceFiles {
    /// The path of each of the workspace's media files.
    by_hash: HashMap<Digest, PathBuf>,
    /// The imported files, which an export must not overwrite. They may come from an earlier export.
    pub(super) inputs: InputFiles,
    cache: PathBuf,
}

impl SourceFiles {
    pub async fn of(workspace: &Workspace) -> Result<Self> {
        let mut files = Self { cache: workspace.cache.clone(), ..Self::default() };
        if Store::path(workspace).exists() {
            let mut store = Store::read(workspace).await?;
            let media = store.all_media().await?;
            let origins = store.imported_files().await?;
            let in_place = media.iter().filter(|(_, row)| !row.is_blob).map(|(url, _)| url);
            files.inputs = origins.iter().chain(in_place).flat_map(Url::to_file_path).collect();
            for (url, row) in media {
                let file = row.path(&url, workspace).filter(|path| path.exists());
                files.by_hash.extend(file.map(|path| (row.digest, path)));
            }
        }
        Ok(files)
    }

    /// Returns `None` if the workspace lacks the file, or its content has changed.
    pub fn read(&self, digest: Digest) -> Option<Vec<u8>> {
        fs::read(self.by_hash.get(&digest)?).ok().filter(|bytes| Digest::of(bytes) == digest)
    }
}

pub struct MediaFolder(pub PathBuf);

impl MediaFolder {
    /// Writes a file named by its hash, which does not reveal the step's position. Returns `None` for no bytes.
    pub fn put(&self, bytes: &[u8], extension: &str) -> Result<Option<String>> {
        (!bytes.is_empty()).then(|| self.put_as(Digest::of(bytes), bytes, extension)).transpose()
    }

    /// Writes JPEGs, and returns their paths from the export's folder.
    pub fn put_jpegs<'a>(&self, jpegs: impl IntoIterator<Item = &'a [u8]>) -> Result<Vec<String>> {
        jpegs.into_iter().map(|jpeg| Ok(format!("media/{}", self.put_as(Digest::of(jpeg), jpeg, "jpg")?))).collect()
    }

    fn put_as(&self, hash: Digest, bytes: &[u8], extension: &str) -> Result<String> {
        let name = format!("{}.{extension}", hash.key());
        create_folder(&self.0)?;
        fs::write(self.0.join(&name), bytes)?;
        Ok(name)
    }
}

/// The MP4s that a dataset lacks. They are kept in the workspace's cache, so that an interrupted export resumes.
pub struct Clips(Cache);

impl Clips {
    pub fn cut(dataset: &Dataset, sources: &SourceFiles) -> Result<Self> {
        let recipe = &dataset.manifest.recipe;
        let cache = Cache::new(&sources.cache, &MediaSettings { mp4: true, ..recipe.media.clone() });
        let links = if recipe.has_mp4() { Vec::new() } else { dataset.links()? };
        let clips = links.iter().flat_map(|link| link.clips().map(move |(medium, _)| (&link.id, medium)));
        let lacking = |id| {
            format!(
                "the dataset has frames and no MP4s, and the workspace lacks the clip of {id}: build with --mp4, or export as parquet"
            )
        };
        let mut wanted = BTreeMap::new();
        for (id, medium) in clips.clone() {
            let path = sources.by_hash.get(&medium.sha256).with_context(|| lacking(id))?.clone();
            wanted.insert((medium.sha256, medium.part), MediaFile { path, digest: medium.sha256 });
        }
        let results = sample_all(wanted, &cache, workers(None))?;
        for (id, medium) in clips {
            results[&(medium.sha256, medium.part)].as_ref().map_err(|reason| anyhow!("the clip of {id}: {reason}"))?;
        }
        Ok(Self(cache))
    }

    /// Writes a step's clip and returns the file's name, or `None` without a clip. `mp4` is what the dataset stores.
    pub fn put(&self, folder: &MediaFolder, mp4: &[u8], link: &Link, step: usize) -> Result<Option<String>> {
        let Some((medium, span)) = link.clips().find(|(medium, _)| medium.step == step && mp4.is_empty()) else {
            return folder.put(mp4, "mp4");
        };
        // The name derives from the source and the span, so that it is the same with every encoder.
        let hash = if span == Span::default() { medium.sha256 } else { Digest::of_json(&(medium.sha256, span)) };
        folder.put_as(hash, &self.0.images(medium.sha256, MediaPart::Clip(span))?.mp4, "mp4").map(Some)
    }
}
