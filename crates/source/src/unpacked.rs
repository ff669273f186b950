//! Media that are embedded in a file, and need files of their own.

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use anyhow::{Context, Result};
use hvo_core::workspace::digest::Digest;
use tempfile::TempDir;

/// A temporary folder for the media that are embedded in a file. It is deleted with the last clone.
#[derive(Clone, Debug, Default)]
pub struct UnpackedMedia(Arc<OnceLock<TempDir>>);

impl UnpackedMedia {
    pub fn holds(&self, file: &Path) -> bool {
        self.0.get().is_some_and(|folder| file.starts_with(folder.path()))
    }

    pub(crate) fn put(&self, bytes: &[u8], extension: &str) -> Result<PathBuf> {
        if self.0.get().is_none() {
            self.0.set(tempfile::tempdir_in(std::env::temp_dir().canonicalize()?)?).ok();
        }
        let folder = self.0.get().context("there is no folder for its media")?;
        let file = folder.path().join(Digest::of(bytes).short()).with_extension(extension);
        std::fs::write(&file, bytes).with_context(|| format!("cannot write {}", file.display()))?;
        Ok(file)
    }
}
