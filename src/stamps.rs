//! What each stage was last done from, so that `hvo run` can tell which are out of date. Stamps are in the cache:
//! without one, a stage runs again, and changes nothing.

use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::Serialize;

use crate::dataset::Manifest;
use crate::digest::Digest;
use crate::files::{Durability, write_atomically};
use crate::pipeline::Settings;
use crate::release::Release;
use crate::store::Store;
use crate::workspace::Workspace;

pub struct Stamp {
    file: PathBuf,
    state: String,
}

impl Stamp {
    /// `state` is all that the stage reads, and all that shows whether its result is still there.
    pub fn new(workspace: &Workspace, stage: &str, state: &impl Serialize) -> Self {
        let state = Digest::of_json(&(env!("CARGO_PKG_VERSION"), state)).to_string();
        Self { file: workspace.cache.join("stamps").join(stage), state }
    }

    pub fn of_build(workspace: &Workspace, settings: &Settings, inputs: Digest) -> Self {
        let built = |name: &String| Manifest::read(&workspace.datasets.join(name)).ok();
        Self::new(workspace, "build", &(inputs, settings.datasets.keys().map(built).collect::<Vec<_>>()))
    }

    pub fn is_current(&self) -> bool {
        std::fs::read_to_string(&self.file).is_ok_and(|earlier| earlier == self.state)
    }

    pub fn put(&self) -> Result<()> {
        write_atomically(&self.file, self.state.as_bytes(), Durability::Disposable)
    }
}

pub async fn inputs_of_build(store: &mut Store, workspace: &Workspace, settings: &Settings) -> Result<Digest> {
    let releases = Release::pipelines(&workspace.root).into_iter().map(|file| file.with_extension("json"));
    let files: Vec<_> =
        releases.chain([settings.split.table.clone()]).map(|file| Digest::of_file(&file).ok()).collect();
    Ok(Digest::of_json(&(store.digest().await?, &settings.media, &settings.split, &settings.datasets, files)))
}

/// The names, sizes and times of change of these files, and of all below these folders.
pub fn state_of_files<'a>(paths: impl IntoIterator<Item = &'a Path>) -> Digest {
    let walk = |path| walkdir::WalkDir::new(path).sort_by_file_name().into_iter().flatten();
    let state = |entry: walkdir::DirEntry| {
        let file = entry.path().metadata().ok().filter(|found| found.is_file())?;
        Some((entry.into_path().into_os_string(), file.len(), file.modified().ok()))
    };
    Digest::of(format!("{:?}", paths.into_iter().flat_map(walk).filter_map(state).collect::<Vec<_>>()))
}
