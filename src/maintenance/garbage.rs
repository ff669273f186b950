//! Finds what `hvo gc` frees: media that no procedure refers to, their cache entries, and files left by killed
//! commands.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use hvo_core::workspace::digest::Digest;
use hvo_core::workspace::files::is_partial;
use hvo_core::workspace::{Workspace, names_in};
use hvo_data::curate::parts_of;
use hvo_data::dataset::{MANIFEST, Manifest, unused_folders};
use hvo_data::store::Store;
use hvo_media::Cache;
use hvo_run::settings::Settings;
use serde::Serialize;
use url::Url;
use walkdir::WalkDir;

#[derive(Default, Serialize)]
pub struct FileSet {
    pub files: usize,
    pub bytes: u64,
    #[serde(skip)]
    paths: Vec<PathBuf>,
}

#[derive(Default, Serialize)]
pub struct Garbage {
    pub blobs: FileSet,
    pub cache: FileSet,
    pub leftovers: FileSet,
    #[serde(skip)]
    unreferenced_media: Vec<Url>,
}

fn files_below(path: &Path) -> impl Iterator<Item = walkdir::DirEntry> + use<> {
    WalkDir::new(path).into_iter().flatten().filter(|entry| entry.file_type().is_file())
}

impl FileSet {
    fn add(&mut self, path: PathBuf) {
        for file in files_below(&path) {
            self.files += 1;
            self.bytes += file.metadata().map_or(0, |found| found.len());
        }
        self.paths.push(path);
    }

    /// Adds only files that follow hvo's naming scheme, since the folder may also hold the user's files.
    fn add_unless_kept(&mut self, folder: &Path, kept: &HashSet<PathBuf>) {
        let is_own = |file: &PathBuf| {
            let digest = file.file_name().and_then(|name| name.to_str()?.parse::<Digest>().ok());
            is_partial(file) || digest.is_some_and(|digest| digest.path_in(folder) == *file)
        };
        let own = files_below(folder).map(walkdir::DirEntry::into_path).filter(is_own);
        own.filter(|file| !kept.contains(file)).for_each(|file| self.add(file));
    }
}

impl Garbage {
    /// The caller must hold the write locks of the store and the datasets. Cached frames are kept if they match the
    /// current settings or those of any dataset.
    pub async fn find(store: &mut Store, workspace: &Workspace, settings: &Settings) -> Result<Self> {
        let mut caches = vec![Cache::new(&workspace.cache, &settings.media)];
        for name in names_in(&workspace.datasets, MANIFEST) {
            caches.push(Cache::new(&workspace.cache, &Manifest::read(&workspace.datasets.join(name))?.recipe.media));
        }
        let media = store.all_media().await?;
        let mut named = HashSet::new();
        let mut kept = HashSet::new();
        store
            .for_each_procedure(|stored| {
                named.extend(stored.procedure.media().cloned());
                for (row, part) in parts_of(&stored.procedure).filter_map(|(url, part)| Some((media.get(url)?, part))) {
                    kept.extend(caches.iter().map(|cache| cache.path(row.digest, part)));
                }
            })
            .await?;
        kept.extend(named.iter().filter_map(|url| Some(media.get(url)?.digest.path_in(&workspace.blobs))));

        let unreferenced_media = media.into_keys().filter(|url| !named.contains(url)).collect();
        let mut garbage = Self { unreferenced_media, ..Self::default() };
        garbage.blobs.add_unless_kept(&workspace.blobs, &kept);
        garbage.cache.add_unless_kept(&workspace.cache.join("media"), &kept);
        for folder in super::models::unused_features(workspace)? {
            garbage.cache.add_unless_kept(&folder, &HashSet::new());
        }
        unused_folders(&workspace.datasets).into_iter().for_each(|folder| garbage.leftovers.add(folder));
        Ok(garbage)
    }

    /// Deletes rows before their files, so that a kill never leaves a row without its file.
    pub async fn free(&self, store: &mut Store) -> Result<()> {
        let mut change = store.begin().await?;
        for url in &self.unreferenced_media {
            change.forget_media(url).await?;
        }
        change.commit().await?;
        for path in [&self.blobs, &self.cache, &self.leftovers].into_iter().flat_map(|set| &set.paths) {
            let removed = if path.is_dir() { std::fs::remove_dir_all(path) } else { std::fs::remove_file(path) };
            removed.with_context(|| format!("cannot remove {}", path.display()))?;
        }
        for file in &self.cache.paths {
            // This removes the two parent folders if they are now empty.
            file.ancestors().skip(1).take(2).try_for_each(std::fs::remove_dir).ok();
        }
        Ok(())
    }
}
