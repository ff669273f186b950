//! What a path on the command line stands for: the files and folders that are each read by themselves.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use walkdir::WalkDir;

use super::media_folder::{is_hidden, numbered, visible_files};
use super::names::{MediaKind, extension_of, is_unread_picture, name_of};
use super::timed::{belong_together, is_subtitles, subtitles_of};
use crate::procedure::Split;

/// Levels of folders below an imported one.
pub const MAX_FOLDER_DEPTH: usize = 16;

const DATA_EXTENSIONS: [&str; 11] =
    ["json", "jsonl", "ndjson", "csv", "tsv", "xlsx", "html", "htm", "xhtml", "vtt", "srt"];

pub struct Unit {
    pub path: PathBuf,
    /// A folder of media, or a video, found by walking. If a file of the same import names those media, they are that
    /// file's, and no procedure of their own.
    pub is_loose_media: bool,
}

/// Loose media come last.
pub fn units_of(path: &Path) -> Result<Vec<Unit>> {
    if !path.is_dir() {
        let subtitles = (MediaKind::of(path) == Some(MediaKind::Video)).then(|| subtitles_of(path)).flatten();
        return Ok(vec![Unit { path: subtitles.unwrap_or(path.to_owned()), is_loose_media: false }]);
    }
    let mut units = Vec::new();
    let root = path.canonicalize()?;
    // Browsers save a page's pictures and frames in NAME_files.
    let is_entered = |entry: &walkdir::DirEntry| {
        let is_of_a_page = entry.path().to_str().and_then(|name| name.strip_suffix("_files"));
        let is_of_a_page = is_of_a_page
            .is_some_and(|page| ["html", "htm"].iter().any(|end| Path::new(&format!("{page}.{end}")).exists()));
        entry.depth() == 0 || (entry.file_type().is_dir() && !is_hidden(entry.path()) && !is_of_a_page)
    };
    for entry in WalkDir::new(path).sort_by_file_name().into_iter().filter_entry(is_entered) {
        let entry = entry.with_context(|| format!("cannot read {}", path.display()))?;
        anyhow::ensure!(
            entry.depth() <= MAX_FOLDER_DEPTH,
            "{} is over the limit of {MAX_FOLDER_DEPTH} folders deep",
            entry.path().display()
        );
        let files = visible_files(entry.path())?;
        let subtitles: Vec<&PathBuf> = files.iter().filter(|file| is_subtitles(file)).collect();
        let is_timed = |video: &Path| subtitles.iter().any(|cues| belong_together(cues, video));
        let media: Vec<&PathBuf> =
            files.iter().filter(|file| MediaKind::of(file).is_some() && !is_timed(file)).collect();
        let unread = files.iter().filter(|file| is_unread_picture(file, &files));
        let is_procedure = media.iter().copied().chain(unread).filter(|file| numbered(file).is_some()).count() > 1;

        for file in files.iter().filter(|file| is_data(file, is_procedure)) {
            if file.canonicalize().is_ok_and(|target| target.starts_with(&root)) {
                units.push(Unit { path: file.clone(), is_loose_media: false });
            } else {
                crate::console::note!(
                    "{} links to outside the folder, and is left out; name it to import it",
                    file.display()
                );
            }
        }
        let videos = media.into_iter().filter(|file| MediaKind::of(file) == Some(MediaKind::Video)).cloned();
        let loose = if is_procedure { vec![entry.into_path()] } else { videos.collect() };
        units.extend(loose.into_iter().map(|path| Unit { path, is_loose_media: true }));
    }
    units.sort_by_key(|unit| unit.is_loose_media);
    Ok(units)
}

/// Text files beside numbered media are their captions.
fn is_data(file: &Path, is_beside_numbered_media: bool) -> bool {
    let extension = extension_of(file);
    let name = name_of(file).to_lowercase();
    let is_about_the_data =
        ["readme", "license", "licence", "copying", "notice"].iter().any(|word| name.starts_with(word));
    // Sentence-ordering sets have names such as train.lower.
    let is_named_for_a_split = [&name, &extension].iter().any(|part| Split::named(part).is_some());
    let is_text = extension == "txt" || (is_named_for_a_split && MediaKind::of(file).is_none());
    !is_about_the_data && (DATA_EXTENSIONS.contains(&&*extension) || (is_text && !is_beside_numbered_media))
}
