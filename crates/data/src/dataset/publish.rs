//! Replaces a dataset's folder with a newly built one, without disturbing processes that read the old one.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use anyhow::{Context, Result, ensure};
use hvo_core::console::note;
use hvo_core::workspace::digest::Digest;
use hvo_core::workspace::files::{create_folder, paths_in, remove_folder};
use regex::Regex;
use rustix::fs::{CWD, RenameFlags, renameat_with};
use walkdir::WalkDir;

use super::manifest::{CARD, CROISSANT, INDEX, LINKS, MANIFEST, Manifest, PAIRS, REJECTED, STEPS};

/// Where replaced datasets wait until no trainer has them open. On NFS, deleting an open file breaks its readers.
const RETIRED: &str = ".hvo-retired";
/// The folder in which a dataset is written before it is complete.
pub const PARTIAL: &str = ".hvo-partial";

/// Fails if `target` holds other data. File names count too, so that a damaged manifest does not block a rebuild.
pub fn ensure_replaceable(target: &Path) -> Result<()> {
    let is_dataset =
        Manifest::read(target).is_ok() || [INDEX, LINKS, REJECTED].iter().all(|name| target.join(name).exists());
    ensure!(
        is_dataset || paths_in(target).next().is_none(),
        "{} is not a dataset, and hvo will not replace it: move it away",
        target.display()
    );
    Ok(())
}

/// Hard-links into `new` the files that the user added to `old`, and the card and metadata if the user edited them.
fn carry_over_the_users_files(old: &Path, new: &Path) -> Result<()> {
    static SHARD: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"^data/(train|validation|test)-\d+-of-\d+\.tar$").expect("the pattern is valid"));
    let listed = Manifest::read(old).map(|manifest| manifest.files).unwrap_or_default();
    for entry in WalkDir::new(old).min_depth(1) {
        let entry = entry?;
        let path = entry.path().strip_prefix(old)?;
        let name = &*path.to_string_lossy();
        let is_unedited =
            || listed.iter().any(|file| Digest::of_file(entry.path()).is_ok_and(|found| found == file.sha256));
        let kept = match name {
            MANIFEST | INDEX | LINKS | STEPS | REJECTED | PAIRS => continue,
            _ if SHARD.is_match(name) => continue,
            CARD | CROISSANT if is_unedited() => continue,
            CARD | CROISSANT => {
                let kept = format!("edited-{}-{name}", Digest::of_file(entry.path())?.short());
                note!("Your {name} in {} is kept as {kept}.", old.display());
                new.join(kept)
            }
            _ => new.join(path),
        };
        if entry.file_type().is_dir() {
            create_folder(&kept)?;
        } else if !kept.exists() {
            fs::hard_link(entry.path(), kept).with_context(|| format!("cannot keep your {name}: move it away"))?;
        }
    }
    Ok(())
}

pub fn publish(finished: &Path, target: &Path) -> Result<()> {
    let retired = target.with_file_name(RETIRED);
    let publish = || {
        for entry in WalkDir::new(finished).contents_first(true) {
            File::open(entry?.path())?.sync_all()?;
        }
        if !target.exists() {
            return Ok(fs::rename(finished, target)?);
        }
        carry_over_the_users_files(target, finished)?;
        create_folder(&retired)?;
        let retired_folder = tempfile::tempdir_in(&retired)?.keep();
        if renameat_with(CWD, finished, CWD, target, RenameFlags::EXCHANGE).is_ok() {
            fs::rename(finished, &retired_folder)?;
        } else {
            // NFS cannot exchange two folders in one step.
            fs::rename(target, &retired_folder)?;
            fs::rename(finished, target)?;
        }
        anyhow::Ok(())
    };
    publish().with_context(|| format!("cannot put the new dataset at {}", target.display()))?;

    unused_folders(target.parent().unwrap_or(target)).iter().try_for_each(|folder| remove_folder(folder))?;
    fs::remove_dir(retired).ok();
    Ok(())
}

/// Lists replaced datasets that no process reads, and any left by a killed build. The caller holds the build's lock.
pub fn unused_folders(datasets: &Path) -> Vec<PathBuf> {
    let is_read = |old: &PathBuf| {
        File::options().write(true).open(old.join(MANIFEST)).is_ok_and(|manifest| manifest.try_lock().is_err())
    };
    let retired = paths_in(&datasets.join(RETIRED));
    retired.filter(|old| !is_read(old)).chain(Some(datasets.join(PARTIAL)).filter(|partial| partial.exists())).collect()
}
