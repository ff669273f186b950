//! Resolves a file's media links, and confines them to the folders that the user named.

use std::cell::{OnceCell, RefCell};
use std::collections::{BTreeSet, HashMap, HashSet};
use std::ffi::OsStr;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use hvo_core::procedure::Procedure;
use hvo_core::workspace::files::paths_in;
use itertools::Itertools;
use unicode_normalization::UnicodeNormalization;
use url::Url;
use walkdir::WalkDir;

use super::ReadOptions;
use super::names::{MediaKind, folder_of, name_of};
use super::page::web_link;

/// How deep to search for a media file by name. RecipeQA's images are 5 folders down.
const SEARCH_DEPTH: usize = 6;

pub struct MediaFolders {
    /// The canonical paths of the file's own folder, the imported folder that contains it, and `--media`.
    folders: Vec<PathBuf>,
    is_unconfined: bool,
    /// Files that the reader has unpacked, which are allowed although they are outside `folders`.
    admitted: HashSet<PathBuf>,
    /// Every clip and image in the folders, by name without extension. It is built on first use.
    by_name: OnceCell<BTreeSet<(String, PathBuf)>>,
    /// A cache of folder listings, by lower-case name.
    listings: RefCell<HashMap<PathBuf, HashMap<String, Vec<PathBuf>>>>,
}

impl MediaFolders {
    pub fn new(path: &Path, options: &ReadOptions) -> Result<Self> {
        let own = if path.is_dir() { path } else { folder_of(path) };
        let canonical =
            |folder: &Path| folder.canonicalize().with_context(|| format!("cannot read {}", folder.display()));
        let folders = [own].into_iter().chain(options.root.as_deref()).chain(options.media.as_deref());
        let mut folders: Vec<PathBuf> = folders.map(canonical).collect::<Result<_>>()?;
        folders.dedup();
        Ok(Self {
            folders,
            is_unconfined: options.is_unconfined,
            admitted: HashSet::new(),
            by_name: OnceCell::new(),
            listings: RefCell::default(),
        })
    }

    pub fn admit(&mut self, file: &Path) {
        self.admitted.insert(file.to_owned());
    }

    pub fn folders(&self) -> &[PathBuf] {
        &self.folders
    }

    /// Finds the first file in the folders whose name is `prefix` followed by something that `accepts` allows.
    pub fn find(&self, medium: MediaKind, prefix: &str, accepts: impl Fn(&str) -> bool) -> Result<Option<Url>> {
        let named = self.by_name.get_or_init(|| {
            // Downloaders write "Title [id].mp4".
            let key = |name: String| {
                name.strip_suffix(']').and_then(|name| name.rsplit_once('[')).map_or(name.clone(), |(_, id)| id.into())
            };
            self.all_media().map(|path| (key(name_of(&path)), path)).collect()
        });
        let with_prefix = named
            .range((prefix.to_owned(), PathBuf::new())..)
            .map_while(|(name, path)| Some((name.strip_prefix(prefix)?, path)));
        let mut matches = with_prefix.filter(|(rest, path)| accepts(rest) && MediaKind::of(path) == Some(medium));
        matches.next().map(|(_, path)| self.locate(path)).transpose()
    }

    /// Resolves a URL, or a path relative to the folders. The file need not exist, and a blank `link` gives `None`.
    pub fn resolve(&self, link: &str) -> Result<Option<Url>> {
        let link = link.trim();
        let path = match Url::parse(link) {
            _ if link.is_empty() => return Ok(None),
            Ok(url) if url.scheme() == "file" => {
                url.to_file_path().map_err(|()| anyhow!("{link} is not a local file"))?
            }
            _ if link.contains("://") => {
                return web_link(None, link).map(Some).with_context(|| format!("{link} is not an http or https URL"));
            }
            // Paths written on Windows have backslashes.
            _ => PathBuf::from(link.replace('\\', "/")),
        };
        self.locate(&path).map(Some)
    }

    pub fn locate(&self, path: &Path) -> Result<Url> {
        // Canonicalizing resolves `..` and symbolic links. A missing file gets its path in the last folder.
        let mut candidates = self.folders.iter().map(|folder| folder.join(path));
        let existing = candidates.clone().find_map(|candidate| candidate.canonicalize().ok());
        let existing = existing.or_else(|| self.spelt_otherwise(path)?.canonicalize().ok());
        let found = existing.unwrap_or_else(|| without_dots(&candidates.next_back().unwrap_or_default()));
        if !(self.is_unconfined
            || self.admitted.contains(&found)
            || self.folders.iter().any(|folder| found.starts_with(folder)))
        {
            bail!("{} is outside the file's folder; allow its folder with --media", path.display());
        }
        ensure!(found.is_file() || !found.exists(), "{} is not a file", path.display());
        file_url(&found)
    }

    /// Finds the one file whose path differs only in case or Unicode normalization, which Windows and macOS ignore.
    fn spelt_otherwise(&self, path: &Path) -> Option<PathBuf> {
        let within = |folder: &PathBuf| {
            let wanted = without_dots(&folder.join(path));
            wanted.iter().try_fold(PathBuf::new(), |above, name| {
                let same = Some(above.join(name)).filter(|same| same.exists());
                same.or_else(|| self.entry_like(&above, name))
            })
        };
        self.folders.iter().find_map(within)
    }

    /// Each folder is listed once, since a file may name thousands of media that are not there.
    fn entry_like(&self, folder: &Path, name: &OsStr) -> Option<PathBuf> {
        let folded = |name: &OsStr| name.to_string_lossy().nfc().collect::<String>().to_lowercase();
        let list = || paths_in(folder).into_group_map_by(|path| folded(path.file_name().unwrap_or_default()));
        let mut listings = self.listings.borrow_mut();
        listings.entry(folder.to_owned()).or_insert_with(list).get(&folded(name))?.iter().exactly_one().ok().cloned()
    }

    fn all_media(&self) -> impl Iterator<Item = PathBuf> {
        let entries = self.folders.iter().flat_map(|folder| WalkDir::new(folder).max_depth(SEARCH_DEPTH)).flatten();
        entries.map(walkdir::DirEntry::into_path).filter(|path| MediaKind::of(path).is_some())
    }

    /// Returns a media file's path relative to its folder, which stays the same when the folder moves.
    pub fn portable_name(&self, url: &Url) -> String {
        let below = |path: PathBuf| {
            let unpacked = path.file_name().filter(|_| self.admitted.contains(&path)).map(Path::new);
            let relative =
                unpacked.or_else(|| self.folders.iter().find_map(|folder| path.strip_prefix(folder).ok()))?;
            Some(relative.to_string_lossy().into_owned())
        };
        url.to_file_path().ok().filter(|_| url.scheme() == "file").and_then(below).unwrap_or_else(|| url.to_string())
    }
}

pub fn file_url(path: &Path) -> Result<Url> {
    let absolute = path.canonicalize().or_else(|_| std::path::absolute(path))?;
    Url::from_file_path(absolute).map_err(|()| anyhow!("{} is not a usable path", path.display()))
}

pub fn path_from(folder: &Path, medium: &Url) -> Option<PathBuf> {
    let folder = folder.canonicalize().or_else(|_| std::path::absolute(folder)).ok()?;
    pathdiff::diff_paths(medium.to_file_path().ok().filter(|_| medium.scheme() == "file")?, folder)
}

/// Serializes a procedure for a file in `folder`. Media paths are relative, so that the two can move together.
pub fn portable_record(procedure: &Procedure, folder: &Path) -> Result<serde_json::Value> {
    let mut record = serde_json::to_value(procedure)?;
    let of_steps = procedure.steps.iter().enumerate().flat_map(|(at, step)| {
        [(format!("/steps/{at}/image"), &step.image), (format!("/steps/{at}/video"), &step.video)]
    });
    for (field, medium) in of_steps.chain([("/video".into(), &procedure.recording.video)]) {
        let path = medium.as_ref().and_then(|medium| path_from(folder, medium));
        if let (Some(value), Some(path)) = (record.pointer_mut(&field), path.as_deref().and_then(Path::to_str)) {
            *value = path.into();
        }
    }
    Ok(record)
}

fn without_dots(path: &Path) -> PathBuf {
    path.components().fold(PathBuf::new(), |mut plain, component| {
        match component {
            Component::ParentDir => drop(plain.pop()),
            component => plain.push(component),
        }
        plain
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_reaches_its_own_folder_and_the_media_folder_and_nothing_else() {
        let root = tempfile::tempdir().unwrap();
        let root = root.path().canonicalize().unwrap();
        for file in ["own/a b.jpg", "clips/c.mp4", "own-secrets/key.jpg"] {
            std::fs::create_dir_all(root.join(file).parent().unwrap()).unwrap();
            std::fs::write(root.join(file), "").unwrap();
        }
        std::os::unix::fs::symlink(root.join("own-secrets"), root.join("own/link")).unwrap();
        let options = ReadOptions { media: Some(root.join("clips")), ..ReadOptions::default() };
        let folders = MediaFolders::new(&root.join("own/steps.jsonl"), &options).unwrap();
        let resolve = |link: &str| folders.resolve(link).map(|url| url.unwrap().to_file_path().unwrap());

        assert_eq!(resolve(r".\a b.jpg").unwrap(), root.join("own/a b.jpg"));
        assert_eq!(resolve("c.mp4").unwrap(), root.join("clips/c.mp4"));
        assert_eq!(resolve("later.mp4").unwrap(), root.join("clips/later.mp4"));
        let secret = root.join("own-secrets/key.jpg").display().to_string();
        for link in [
            "../own-secrets/key.jpg",
            "link/key.jpg",
            "no/../../own-secrets/key.jpg",
            &secret,
            &format!("file://{secret}"),
        ] {
            assert!(resolve(link).unwrap_err().to_string().contains("outside"), "{link}");
        }
        assert!(resolve("ftp://howto.example/a.jpg").is_err());
    }
}
