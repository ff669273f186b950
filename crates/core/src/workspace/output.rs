//! Writes into a folder that the user names. hvo replaces or deletes only files that it provably wrote, and never an
//! input.
//!
//! Files are staged in a hidden folder, and then moved into place. A hidden list beside them has the hash of each,
//! which distinguishes earlier output from a file that the user has made or edited.

use std::collections::{BTreeSet, HashSet};
use std::ffi::{OsStr, OsString};
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use walkdir::WalkDir;

use super::digest::Digest;
use super::files::{Durability, Lock, create_folder, paths_in, remove_folder, write_atomically};

/// The extension of the lists.
const LIST: &str = "hvo";

/// Holds each file's relative path and the hash of its content.
type FileList = BTreeSet<(PathBuf, Digest)>;

/// The files that a command reads, by their canonical paths.
#[derive(Default)]
pub struct InputFiles(HashSet<PathBuf>);

impl<P: AsRef<Path>> FromIterator<P> for InputFiles {
    fn from_iter<Paths: IntoIterator<Item = P>>(paths: Paths) -> Self {
        Self(paths.into_iter().flat_map(fs::canonicalize).collect())
    }
}

impl InputFiles {
    fn hold(&self, file: &Path) -> bool {
        file.canonicalize().is_ok_and(|file| self.0.contains(&file))
    }
}

/// A set of files that replaces the earlier output of the same name. Dropping it leaves the folder unchanged.
pub struct Output {
    folder: PathBuf,
    list: PathBuf,
    earlier: FileList,
    partial: PathBuf,
    is_folder_new: bool,
    _lock: Lock,
}

impl Output {
    /// `name` distinguishes it from other outputs in the same folder.
    pub fn new(folder: &Path, name: impl AsRef<OsStr>) -> Result<Self> {
        let list = list_in(folder, name.as_ref());
        let partial = list.with_extension("hvo-partial");
        let is_folder_new = !folder.exists();
        let _lock = Lock::take(&partial.join("lock"), &format!("into {}", folder.display()))?;
        let output = Self { folder: folder.to_owned(), earlier: read_list(&list), list, partial, is_folder_new, _lock };
        remove_folder(&output.staging())?;
        create_folder(&output.staging())?;
        Ok(output)
    }

    /// Callers write their files here, under the relative paths that they will have.
    pub fn staging(&self) -> PathBuf {
        self.partial.join("files")
    }

    /// Changes nothing if any file is in the way.
    pub fn publish(self, inputs: &InputFiles) -> Result<()> {
        let staged = self.staged()?;
        for (path, digest) in &staged {
            ensure_replaceable(&self.folder, path, Some(*digest), &self.earlier, inputs)?;
        }
        let stale = self.stale(&staged, inputs);
        // Both generations are listed while they are mixed, in case of a kill.
        self.write_list(&(&staged | &self.earlier))?;
        for (path, _) in &staged {
            let target = self.folder.join(path);
            create_folder(&target.with_file_name(""))?;
            fs::rename(self.staging().join(path), &target)
                .with_context(|| format!("cannot write {}", target.display()))?;
        }
        for file in stale {
            fs::remove_file(&file).with_context(|| format!("cannot remove {}", file.display()))?;
            file.parent().and_then(|emptied| fs::remove_dir(emptied).ok());
        }
        self.write_list(&staged)
    }

    fn staged(&self) -> Result<FileList> {
        let mut staged = FileList::new();
        for entry in WalkDir::new(self.staging()) {
            let entry = entry?;
            if entry.file_type().is_file() {
                staged.insert((entry.path().strip_prefix(self.staging())?.into(), Digest::of_file(entry.path())?));
            }
        }
        Ok(staged)
    }

    /// Returns the earlier output's files that are unmodified, and that no output or input still uses.
    fn stale(&self, staged: &FileList, inputs: &InputFiles) -> Vec<PathBuf> {
        let mut paths: BTreeSet<&PathBuf> = self.earlier.iter().map(|(path, _)| path).collect();
        paths.retain(|path| !has_path(staged, path));
        if paths.is_empty() {
            return Vec::new();
        }
        let lists = paths_in(&self.folder).filter(|file| *file != self.list && file.extension() == Some(LIST.as_ref()));
        let of_others: FileList = lists.flat_map(|list| read_list(&list)).collect();
        paths.retain(|path| !has_path(&of_others, path) && is_listed(&self.folder, path, &self.earlier));
        paths.into_iter().map(|path| self.folder.join(path)).filter(|file| !inputs.hold(file)).collect()
    }

    /// The list has the format of `sha256sum`.
    fn write_list(&self, written: &FileList) -> Result<()> {
        let lines: String = written.iter().map(|(path, digest)| format!("{digest}  {}\n", path.display())).collect();
        write_atomically(&self.list, lines.as_bytes(), Durability::Disposable)
    }
}

impl Drop for Output {
    fn drop(&mut self) {
        remove_folder(&self.partial).ok();
        if self.is_folder_new {
            // This removes the folder only if it is empty.
            fs::remove_dir(&self.folder).ok();
        }
    }
}

/// An output of one file. It is checked when it is created, so that a refusal comes before any work.
pub struct OutputFile {
    path: PathBuf,
    inputs: InputFiles,
}

impl OutputFile {
    pub fn new(path: &Path, inputs: InputFiles) -> Result<Self> {
        let file = Self { path: path.to_owned(), inputs };
        ensure!(!path.is_dir(), "{} is a folder; name a file", path.display());
        if !file.is_stream() {
            let earlier = read_list(&list_in(file.folder(), file.name()));
            ensure_replaceable(file.folder(), file.name().as_ref(), None, &earlier, &file.inputs)?;
        }
        Ok(file)
    }

    pub fn folder(&self) -> &Path {
        self.path.parent().filter(|folder| *folder != Path::new("")).unwrap_or(Path::new("."))
    }

    pub fn write(&self, bytes: &[u8]) -> Result<()> {
        let cannot = || format!("cannot write {}", self.path.display());
        if self.is_stream() {
            return fs::write(&self.path, bytes).with_context(cannot);
        }
        let output = Output::new(self.folder(), self.name())?;
        fs::write(output.staging().join(self.name()), bytes).with_context(cannot)?;
        output.publish(&self.inputs)
    }

    fn name(&self) -> &OsStr {
        self.path.file_name().unwrap_or_default()
    }

    /// Whether the path is something like a pipe or /dev/stdout.
    fn is_stream(&self) -> bool {
        self.path.metadata().is_ok_and(|found| !found.is_file() || (found.len() == 0 && self.path.is_symlink()))
    }
}

fn list_in(folder: &Path, name: &OsStr) -> PathBuf {
    folder.join(OsString::from_iter([".".as_ref(), name])).with_added_extension(LIST)
}

/// A list may come from anyone, so a path that leads out of its folder is ignored.
fn read_list(list: &Path) -> FileList {
    let entry = |line: &str| {
        let (digest, path) = line.split_once("  ")?;
        let is_within = Path::new(path).components().all(|part| matches!(part, std::path::Component::Normal(_)));
        Some((path.into(), digest.parse().ok()?)).filter(|_| is_within)
    };
    fs::read_to_string(list).unwrap_or_default().lines().filter_map(entry).collect()
}

fn has_path(written: &FileList, path: &Path) -> bool {
    written.range((path.to_owned(), Digest::LOWEST)..).next().is_some_and(|(found, _)| found == path)
}

fn is_listed(folder: &Path, path: &Path, written: &FileList) -> bool {
    has_path(written, path)
        && Digest::of_file(&folder.join(path)).is_ok_and(|digest| written.contains(&(path.to_owned(), digest)))
}

/// A file that is empty or already has the `new` content can always be replaced.
fn ensure_replaceable(
    folder: &Path,
    path: &Path,
    new: Option<Digest>,
    earlier: &FileList,
    inputs: &InputFiles,
) -> Result<()> {
    let file = folder.join(path);
    let Ok(found) = file.symlink_metadata() else {
        let blocking = file.ancestors().skip(1).find(|above| above.is_file());
        ensure!(blocking.is_none(), "{} is in the way of a folder", blocking.unwrap_or(&file).display());
        return Ok(());
    };
    if found.is_file() && (found.len() == 0 || (new.is_some() && Digest::of_file(&file).ok() == new)) {
        return Ok(());
    }
    ensure!(!inputs.hold(&file), "{} is part of the input; name another place for the output", file.display());
    ensure!(
        found.is_file() && is_listed(folder, path, earlier),
        "{} exists, and is not as hvo wrote it. Name another place for the output, or remove it first",
        file.display()
    );
    Ok(())
}
