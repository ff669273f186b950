//! Expands a path on the command line into *units*, which are the files and folders that are each read separately.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use hvo_core::console::note;
use hvo_core::procedure::{Procedure, Split};
use itertools::Itertools;
use walkdir::{DirEntry, WalkDir};

use super::ReadOptions;
use super::folder::has_a_number;
use super::names::{
    MediaKind, extension_of, is_among, is_hidden, is_unread_medium, listed_from, name_of, visible_files,
};
use super::timed::sidecars::{self, Videos};
use super::timed::{narrated, sidecars_of};

pub const MAX_FOLDER_DEPTH: usize = 16;

const DATA_EXTENSIONS: &str = "json jsonl ndjson csv tsv xlsx xlsm parquet html htm xhtml vtt srt eaf md markdown mdx";

pub struct Unit {
    pub path: PathBuf,
    /// Whether it is a video or a folder of media found by walking. It is skipped if another imported file refers to
    /// it.
    pub is_loose_media: bool,
    /// The files that are read along with it, such as a video's subtitles.
    pub sidecars: Vec<PathBuf>,
}

#[derive(Default)]
pub struct Units {
    /// Loose media come last.
    pub units: Vec<Unit>,
    /// The files that are not units, and that no unit is known to use.
    pub others: Vec<PathBuf>,
}

impl Unit {
    fn file(path: PathBuf) -> Self {
        Self { path, is_loose_media: false, sidecars: Vec::new() }
    }

    fn video(path: PathBuf, sidecars: Vec<sidecars::Sidecar>) -> Self {
        Self { sidecars: sidecars.into_iter().map(|sidecar| sidecar.path).collect(), ..Self::file(path) }
    }

    /// Makes a unit of each video among `files`, with all the files that are named for it.
    fn narrated_videos(files: &[PathBuf]) -> Vec<Self> {
        let named = narrated::named_for_videos(files).map(|(video, file)| (video, file.clone())).into_group_map();
        let unit = |video: &PathBuf| Self {
            path: video.clone(),
            is_loose_media: true,
            sidecars: named.get(video).cloned().unwrap_or_default(),
        };
        files.iter().filter(|file| MediaKind::of(file) == Some(MediaKind::Video)).map(unit).collect()
    }
}

pub fn units_of(path: &Path, options: &ReadOptions) -> Result<Units> {
    let mut found = Units::default();
    if !path.is_dir() {
        let has_sidecars = MediaKind::of(path) == Some(MediaKind::Video) && options.cut.is_none();
        found.units.push(Unit::video(path.to_owned(), if has_sidecars { sidecars_of(path)? } else { Vec::new() }));
        return Ok(found);
    }
    let root = path.canonicalize()?;
    for entry in WalkDir::new(path).sort_by_file_name().into_iter().filter_entry(is_entered) {
        let entry = entry.with_context(|| format!("cannot read {}", path.display()))?;
        let folder = entry.path();
        ensure!(
            entry.depth() <= MAX_FOLDER_DEPTH,
            "{} is over the limit of {MAX_FOLDER_DEPTH} folders deep",
            folder.display()
        );
        found.add_folder(folder, &root, options)?;
    }
    if options.cut.is_some() {
        return Ok(found);
    }
    // A README is imported only among other Markdown files. Beside other material, it just describes that.
    if found.units.iter().all(|unit| unit.is_loose_media || is_markdown(&unit.path))
        && !found.units.iter().any(|unit| unit.path == path)
    {
        let is_a_doc = |file: &mut PathBuf| {
            is_markdown(file) && name_of(file).eq_ignore_ascii_case("readme") && is_within(file, &root)
        };
        found.units.extend(found.others.extract_if(.., is_a_doc).map(Unit::file));
    }
    // A folder of unnumbered media is still a unit, so that the folder's reader can explain what they lack.
    if found.units.is_empty()
        && found.others.iter().filter(|file| MediaKind::of(file).is_some() && file.parent() == Some(path)).count() > 1
    {
        return Ok(Units { units: vec![Unit::file(path.to_owned())], others: Vec::new() });
    }
    found.units.sort_by_key(|unit| unit.is_loose_media);
    Ok(found)
}

/// Tracks which files an import has used, so that it reads none twice and reports those that it skips.
#[derive(Default)]
pub struct UsedFiles {
    /// Both sets hold canonical paths.
    units: HashSet<PathBuf>,
    /// The local media that procedures refer to, and their folders.
    media: HashSet<PathBuf>,
    passed_over: Vec<PathBuf>,
}

impl UsedFiles {
    pub fn pass_over(&mut self, files: Vec<PathBuf>) {
        self.passed_over.extend(files);
    }

    /// Whether to read the unit, which is false if it was read already or another file refers to its media.
    pub fn admits(&mut self, unit: &Unit) -> bool {
        let canonical = unit.path.canonicalize().unwrap_or(unit.path.clone());
        if unit.is_loose_media && self.media.contains(&canonical) {
            self.pass_over(visible_files(&unit.path).unwrap_or_default());
            return false;
        }
        self.units.insert(canonical)
    }

    pub fn add_media_of(&mut self, procedure: &Procedure) {
        let media = procedure.media().chain(&procedure.recording.video);
        for path in media.filter(|url| url.scheme() == "file").flat_map(|url| url.to_file_path()) {
            self.media.extend(path.ancestors().take(2).map(Path::to_owned));
        }
    }

    /// Prints the files in `folder` that were neither read nor referred to.
    pub fn report_unused(&mut self, folder: &Path) {
        let is_used = |file: &PathBuf| {
            file.canonicalize().is_ok_and(|file| self.units.contains(&file) || self.media.contains(&file))
        };
        let others: Vec<PathBuf> = self.passed_over.iter().filter(|file| !is_used(file)).cloned().collect();
        self.passed_over.clear();
        if !others.is_empty() {
            note!("{}: did not use {}", folder.display(), listed_from(folder, &others));
        }
    }
}

/// Whether to walk into a folder. Browsers save a page's images and frames in NAME_files, so that is skipped.
fn is_entered(entry: &DirEntry) -> bool {
    let page = entry.path().to_str().and_then(|name| name.strip_suffix("_files"));
    let is_of_a_page =
        page.is_some_and(|page| ["html", "htm"].iter().any(|end| Path::new(&format!("{page}.{end}")).exists()));
    entry.depth() == 0 || (entry.file_type().is_dir() && !is_hidden(entry.path()) && !is_of_a_page)
}

fn is_within(file: &Path, root: &Path) -> bool {
    file.canonicalize().is_ok_and(|target| target.starts_with(root))
}

fn is_markdown(file: &Path) -> bool {
    is_among(file, "md markdown mdx")
}

impl Units {
    fn add_folder(&mut self, folder: &Path, root: &Path, options: &ReadOptions) -> Result<()> {
        let mut files = visible_files(folder)?;
        if options.cut.is_some() {
            let videos = files.extract_if(.., |file| MediaKind::of(file) == Some(MediaKind::Video));
            self.units.extend(videos.map(Unit::file));
            self.others.extend(files);
            return Ok(());
        }
        let videos: Vec<Unit> = match options.narrated {
            Some(_) => Unit::narrated_videos(&files),
            None => sidecars::by_video(&Videos::among(&files), &files)
                .into_iter()
                .map(|(video, all)| Unit::video(video, all))
                .collect(),
        };
        let taken: HashSet<&PathBuf> =
            videos.iter().flat_map(|unit| unit.sidecars.iter().chain([&unit.path])).collect();
        files.retain(|file| !taken.contains(file));
        self.units.extend(videos);

        let media = files.iter().filter(|file| MediaKind::of(file).is_some() || is_unread_medium(file));
        let is_procedure = media.filter(|file| has_a_number(file) || options.order_by.is_some()).count() > 1;
        for file in files {
            if is_data(&file, is_procedure) && is_within(&file, root) {
                self.units.push(Unit::file(file));
            } else if is_data(&file, is_procedure) {
                note!("{} links to outside the folder, and is left out; name it to import it", file.display());
            } else if is_procedure {
                // The folder's reader handles this file.
            } else if MediaKind::of(&file) == Some(MediaKind::Video) {
                self.units.push(Unit { is_loose_media: true, ..Unit::file(file) });
            } else {
                self.others.push(file);
            }
        }
        if is_procedure {
            self.units.push(Unit { is_loose_media: true, ..Unit::file(folder.to_owned()) });
        }
        Ok(())
    }
}

/// Whether the file may hold procedures. Text files beside numbered media do not, since they are captions.
pub fn is_data(file: &Path, is_beside_numbered_media: bool) -> bool {
    let extension = extension_of(file);
    let name = name_of(file).to_lowercase();
    let is_about_the_data = ["readme", "license", "licence", "copying", "notice", "croissant", "changelog"]
        .iter()
        .any(|word| name.starts_with(word));
    // Sentence-ordering sets have names such as train.lower.
    let is_named_for_a_split = [&name, &extension].iter().any(|part| Split::named(part).is_some());
    let is_text = extension == "txt" || (is_named_for_a_split && MediaKind::of(file).is_none());
    !is_about_the_data && (is_among(file, DATA_EXTENSIONS) || (is_text && !is_beside_numbered_media))
}
