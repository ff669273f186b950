//! A stamp hashes a stage's inputs, so that `hvo run` can tell whether it is out of date. Stamps are in the cache,
//! because a stage that lacks one only runs again with the same result.

use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::Serialize;

use super::Workspace;
use super::digest::Digest;
use super::files::{Durability, write_atomically};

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

    pub fn is_current(&self) -> bool {
        std::fs::read_to_string(&self.file).is_ok_and(|earlier| earlier == self.state)
    }

    pub fn put(&self) -> Result<()> {
        write_atomically(&self.file, self.state.as_bytes(), Durability::Disposable)
    }
}

/// Hashes the names, sizes and modification times of these files, and of all files below these folders.
pub fn state_of_files<'a>(paths: impl IntoIterator<Item = &'a Path>) -> Digest {
    let walk = |path| walkdir::WalkDir::new(path).sort_by_file_name().into_iter().flatten();
    let state = |entry: walkdir::DirEntry| {
        let file = entry.path().metadata().ok().filter(|found| found.is_file())?;
        Some((entry.into_path().into_os_string(), file.len(), file.modified().ok()))
    };
    Digest::of(format!("{:?}", paths.into_iter().flat_map(walk).filter_map(state).collect::<Vec<_>>()))
}
