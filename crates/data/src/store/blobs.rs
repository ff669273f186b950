//! Content-addressed storage for media files.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use hvo_core::workspace::Workspace;
use hvo_core::workspace::digest::{Digest, Hashing};
use hvo_core::workspace::files::{is_partial, partial_file, paths_in, remove_files};
use tempfile::NamedTempFile;

#[derive(Clone)]
pub struct Blobs {
    folder: PathBuf,
}

impl Blobs {
    /// Deletes what a killed writer left unfinished, so only the holder of the store's write lock may call this.
    pub fn for_writing(workspace: &Workspace) -> Result<Self> {
        let blobs = Self { folder: workspace.blobs.clone() };
        remove_files(paths_in(&blobs.incoming()).filter(|file| is_partial(file)), &blobs.incoming())?;
        Ok(blobs)
    }

    fn incoming(&self) -> PathBuf {
        self.folder.join("incoming")
    }

    /// Starts a temporary file, which is deleted unless it is passed to [`Self::keep`].
    pub fn start(&self) -> Result<Hashing<NamedTempFile>> {
        partial_file(&self.incoming()).map(Hashing::new).with_context(|| self.cannot_write())
    }

    /// Returns once the blob would survive a power cut, so that no committed row ever lacks its file.
    pub fn keep(&self, written: Hashing<NamedTempFile>) -> Result<Digest> {
        let (file, digest) = written.finish();
        let path = digest.path_in(&self.folder);
        let keep = || -> io::Result<()> {
            let folder = path.parent().unwrap_or(&self.folder);
            fs::create_dir_all(folder)?;
            file.as_file().sync_all()?;
            file.persist(&path)?;
            File::open(folder)?.sync_all()
        };
        keep().with_context(|| self.cannot_write())?;
        Ok(digest)
    }

    pub fn copy(&self, path: &Path) -> Result<Digest> {
        let mut blob = self.start()?;
        File::open(path).and_then(|mut file| io::copy(&mut file, &mut blob)).with_context(|| self.cannot_write())?;
        self.keep(blob)
    }

    pub fn cannot_write(&self) -> String {
        format!("cannot write to {}", self.folder.display())
    }
}
