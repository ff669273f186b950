//! What a file's name says.

use std::path::{Path, PathBuf};

use super::text::is_gzipped;
use crate::procedure::Split;

const VIDEO_EXTENSIONS: [&str; 13] =
    ["mp4", "m4v", "mov", "mkv", "webm", "avi", "ts", "mts", "mpg", "mpeg", "flv", "ogv", "wmv"];
const PICTURE_EXTENSIONS: [&str; 4] = ["jpg", "jpeg", "png", "webp"];
const UNREAD_PICTURE_EXTENSIONS: [&str; 7] = ["heic", "heif", "avif", "bmp", "tif", "tiff", "dng"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MediaKind {
    Video,
    Picture,
}

impl MediaKind {
    /// By extension. A GIF counts as a clip, from which a picture can always be taken.
    pub fn of(path: &Path) -> Option<Self> {
        let extension = &*extension_of(path);
        let is_video = VIDEO_EXTENSIONS.contains(&extension) || extension == "gif";
        is_video.then_some(Self::Video).or(PICTURE_EXTENSIONS.contains(&extension).then_some(Self::Picture))
    }
}

/// A picture in a format that hvo does not read, without a converted one of the same name among `files`.
pub fn is_unread_picture(path: &Path, files: &[PathBuf]) -> bool {
    let is_its_conversion = |other: &PathBuf| MediaKind::of(other).is_some() && other.file_stem() == path.file_stem();
    UNREAD_PICTURE_EXTENSIONS.contains(&&*extension_of(path)) && !files.iter().any(is_its_conversion)
}

fn unzipped_name(path: &Path) -> &Path {
    Path::new(if is_gzipped(path) { path.file_stem() } else { path.file_name() }.unwrap_or_default())
}

/// In lower case, and without a final `.gz`.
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

/// The same where the name can mean nothing else: `train.csv`, `recipes_test.jsonl` or `train-00001-of-00004.jsonl`, and
/// not `train-a-dog.csv`.
pub fn named_for_a_split(path: &Path) -> Option<Split> {
    let name = name_of(path);
    let mut words = name.split(|c: char| !c.is_alphabetic()).rev();
    Split::named(words.find(|word| !["", "of", "v", "set", "split", "data"].contains(&&*word.to_lowercase()))?)
}
