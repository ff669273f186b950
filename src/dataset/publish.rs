//! Puts a finished dataset in the place of the old one, without disturbing those who read that.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use rustix::fs::{CWD, RenameFlags, renameat_with};

use super::MANIFEST;
use crate::workspace::files::{create_folder, remove_folder};

/// Where replaced datasets wait until no trainer has them open. On NFS, deleting an open file breaks its readers.
const RETIRED: &str = ".retired";
/// Where a dataset is written.
pub const PARTIAL: &str = ".partial";

pub fn publish(finished: &Path, target: &Path) -> Result<()> {
    let retired = target.with_file_name(RETIRED);
    let publish = || {
        if !target.exists() {
            return Ok(fs::rename(finished, target)?);
        }
        create_folder(&retired)?;
        let resting_place = tempfile::tempdir_in(&retired)?.keep();
        if renameat_with(CWD, finished, CWD, target, RenameFlags::EXCHANGE).is_ok() {
            fs::rename(finished, &resting_place)?;
        } else {
            // NFS cannot exchange two folders in one step.
            fs::rename(target, &resting_place)?;
            fs::rename(finished, target)?;
        }
        anyhow::Ok(())
    };
    publish().with_context(|| format!("cannot put the new dataset at {}", target.display()))?;

    unused_folders(target.parent().unwrap_or(target)).iter().try_for_each(|folder| remove_folder(folder))?;
    fs::remove_dir(retired).ok();
    Ok(())
}

/// Replaced datasets that nobody reads any more, and one that a killed build left. The caller holds the build's lock.
pub fn unused_folders(datasets: &Path) -> Vec<PathBuf> {
    let is_read = |old: &PathBuf| {
        File::options().write(true).open(old.join(MANIFEST)).is_ok_and(|manifest| manifest.try_lock().is_err())
    };
    let retired = datasets.join(RETIRED).read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    retired.filter(|old| !is_read(old)).chain(Some(datasets.join(PARTIAL)).filter(|partial| partial.exists())).collect()
}
