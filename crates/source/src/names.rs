//! Classifies files by their names.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use hvo_core::procedure::Split;
use itertools::Itertools;

use super::text::is_gzipped;

const VIDEO_EXTENSIONS: &str = "mp4 m4v mov qt 3gp 3g2 f4v mkv webm avi ts mts m2ts mpg mpeg flv ogv wmv gif";
const IMAGE_EXTENSIONS: &str = "jpg jpeg jpe jfif pjpeg png apng webp heic heif hif bmp tif tiff";
const UNREAD_MEDIA_EXTENSIONS: &str = "avif jxl jp2 psd svg dng cr2 cr3 nef arw raf orf rw2 mxf vob rm";
const LISTED: usize = 5;

pub fn is_among(path: &Path, extensions: &str) -> bool {
    let own = extension_of(path);
    extensions.split(' ').any(|extension| extension == own)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MediaKind {
    Video,
    Image,
}

impl MediaKind {
    /// Decides by extension. A GIF counts as a clip, since an image can always be taken from a clip.
    pub fn of(path: &Path) -> Option<Self> {
        let is_video = is_among(path, VIDEO_EXTENSIONS);
        is_video.then_some(Self::Video).or(is_among(path, IMAGE_EXTENSIONS).then_some(Self::Image))
    }
}

pub fn is_audio(path: &Path) -> bool {
    is_among(path, "wav w64 mp3 m4a m4b aac ac3 flac ogg oga opus mka wma aif aiff caf amr au wv")
}

pub fn is_unread_medium(path: &Path) -> bool {
    is_among(path, UNREAD_MEDIA_EXTENSIONS)
}

pub fn visible_files(folder: &Path) -> Result<Vec<PathBuf>> {
    let entries = folder.read_dir().and_then(Iterator::collect::<Result<Vec<_>, _>>);
    let entries = entries.with_context(|| format!("cannot read {}", folder.display()))?;
    Ok(entries
        .into_iter()
        .map(|entry| entry.path())
        .filter(|path| path.is_file() && !is_hidden(path))
        .sorted()
        .collect())
}

/// Whether it is a dotfile, or one of the files that macOS, Windows and Office leave behind.
pub fn is_hidden(path: &Path) -> bool {
    let name = file_name(path);
    [".", "~$", "__MACOSX", "Thumbs.db", "desktop.ini"].iter().any(|mark| name.starts_with(mark))
}

pub fn folder_of(file: &Path) -> &Path {
    file.parent().filter(|folder| *folder != Path::new("")).unwrap_or(Path::new("."))
}

pub fn file_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

pub fn listed(files: &[impl AsRef<Path>]) -> String {
    listed_as(files, file_name)
}

/// Lists files by their paths from `folder`, since files in different folders often have one name.
pub fn listed_from(folder: &Path, files: &[PathBuf]) -> String {
    listed_as(files, |file| file.strip_prefix(folder).unwrap_or(file).display().to_string())
}

fn listed_as(files: &[impl AsRef<Path>], name: impl Fn(&Path) -> String) -> String {
    let names = files.iter().take(LISTED).map(|file| name(file.as_ref())).join(", ");
    if files.len() > LISTED { format!("{names} and {} more", files.len() - LISTED) } else { names }
}

fn unzipped_name(path: &Path) -> &Path {
    Path::new(if is_gzipped(path) { path.file_stem() } else { path.file_name() }.unwrap_or_default())
}

/// Returns the extension in lower case, ignoring a final `.gz`.
pub fn extension_of(path: &Path) -> String {
    unzipped_name(path).extension().unwrap_or_default().to_string_lossy().to_lowercase()
}

/// A folder's name, or a file's without its extensions.
pub fn name_of(path: &Path) -> String {
    let folder = path.is_dir().then(|| path.canonicalize().ok()).flatten();
    let name = folder.as_deref().map_or_else(|| unzipped_name(path).file_stem(), Path::file_name);
    name.unwrap_or(path.as_os_str()).to_string_lossy().into_owned()
}

/// The split that a name such as `val.lower` or `train-human_annot.json` gives.
pub fn split_in_name(path: &Path) -> Option<Split> {
    path.file_name()?.to_string_lossy().split(|c: char| !c.is_alphabetic()).filter_map(Split::named).next_back()
}

/// Like [`split_in_name`], but only for unambiguous names: `train.csv`, `recipes_test.jsonl` or
/// `train-00001-of-00004.jsonl`, and not `train-a-dog.csv`.
pub fn named_for_a_split(path: &Path) -> Option<Split> {
    let name = name_of(path);
    let mut words = name.split(|c: char| !c.is_alphabetic()).rev();
    Split::named(words.find(|word| !["", "of", "v", "set", "split", "data"].contains(&&*word.to_lowercase()))?)
}
