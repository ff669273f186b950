//! Finds a video's sidecar files: its subtitles, and what Whisper and yt-dlp write beside it.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

use hvo_core::procedure::base_language;
use isolang::Language;
use unicode_normalization::UnicodeNormalization;

use crate::names::{MediaKind, extension_of, file_name, name_of};
use crate::text::head_of;

/// These tags, or a language code, may come between a video's name and a sidecar's extension.
const TAGS: [&str; 7] = ["info", "forced", "sdh", "cc", "auto", "default", "und"];

/// The variants are in order of preference as a source of steps.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum SidecarRole {
    Info,
    Subtitles,
    Transcript,
    /// It repeats another sidecar, or holds nothing of use.
    Spare,
}

impl SidecarRole {
    pub fn is_speech(self) -> bool {
        matches!(self, Self::Subtitles | Self::Transcript)
    }
}

#[derive(Clone, Debug)]
pub struct Sidecar {
    pub path: PathBuf,
    pub role: SidecarRole,
    /// The language code in its name, such as `en` or `pt-br`.
    pub language: Option<String>,
}

fn is_language(tag: &str) -> bool {
    Language::from_639_1(&base_language(tag)).is_some()
}

fn folded(name: &str) -> String {
    name.nfc().collect::<String>().to_lowercase()
}

pub struct Videos<'a>(HashMap<String, &'a PathBuf>);

impl<'a> Videos<'a> {
    pub fn among(files: &'a [PathBuf]) -> Self {
        Self::of(files.iter().rev().filter(|file| MediaKind::of(file) == Some(MediaKind::Video)))
    }

    pub fn of(videos: impl Iterator<Item = &'a PathBuf>) -> Self {
        Self(videos.flat_map(|video| [name_of(video), file_name(video)].map(|name| (folded(&name), video))).collect())
    }

    /// Returns the video that `file` is named for, and its language. tea.en.vtt and tea.mp4.vtt both belong to tea.mp4.
    pub fn owner_of(&self, file: &Path) -> Option<(&'a PathBuf, Option<String>)> {
        let name = folded(&name_of(file));
        let mut name = name.as_str();
        let mut language = None;
        loop {
            if let Some(video) = self.0.get(name) {
                return Some((video, language));
            }
            let (shorter, tag) = name.rsplit_once('.').filter(|(_, tag)| is_language(tag) || TAGS.contains(tag))?;
            language = language.or(is_language(tag).then(|| tag.to_owned()));
            name = shorter;
        }
    }
}

/// The content is checked too, since a table or records that merely share a video's name are not sidecars.
fn role_of(file: &Path) -> Option<SidecarRole> {
    let head = || head_of(file).unwrap_or_default();
    let is_whispers = |head: String| {
        let keys = ["\"segments\"", "\"chunks\"", "\"transcription\""];
        keys.iter().any(|key| head.contains(key)) || head.starts_with("{\"text\":")
    };
    let is_hvos =
        |head: String| head.contains("\"speech\"") && !head.contains("\"steps\"") && head.contains("\"path\"");
    match &*extension_of(file) {
        "vtt" | "srt" | "ass" | "ssa" => Some(SidecarRole::Subtitles),
        "json" if name_of(file).ends_with(".info") => Some(SidecarRole::Info),
        "json" => (is_whispers(head()) || is_hvos(head())).then_some(SidecarRole::Transcript),
        "tsv" => head().starts_with("start\tend\ttext").then_some(SidecarRole::Transcript),
        "csv" => head().starts_with("start,end,text").then_some(SidecarRole::Spare),
        "txt" | "lrc" | "description" => Some(SidecarRole::Spare),
        _ => None,
    }
}

/// Returns the sidecars of each video that has steps in one of `files`.
pub fn by_video(videos: &Videos, files: &[PathBuf]) -> BTreeMap<PathBuf, Vec<Sidecar>> {
    let mut found = BTreeMap::<PathBuf, Vec<Sidecar>>::new();
    for file in files {
        if let Some((video, language)) = videos.owner_of(file)
            && let Some(role) = role_of(file)
        {
            found.entry(video.clone()).or_default().push(Sidecar { path: file.clone(), role, language });
        }
    }
    found.values_mut().for_each(|sidecars| sidecars.sort_by_key(|sidecar| sidecar.role));
    // A clip's info.json has no chapters, and its .txt is a caption.
    let has_steps = |sidecar: &Sidecar| match sidecar.role {
        SidecarRole::Info => crate::json::chapters_in(&sidecar.path).is_ok_and(|chapters| !chapters.is_empty()),
        role => role != SidecarRole::Spare,
    };
    found.retain(|_, sidecars| sidecars.iter().any(has_steps));
    found
}
