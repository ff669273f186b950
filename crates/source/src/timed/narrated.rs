//! Reads a video for alignment. Its subtitles are speech and not steps, and any steps are in a file beside it.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use hvo_core::procedure::{Cue, Procedure, Recording, letters_of};
use itertools::Itertools;

use super::sidecars::{Sidecar, SidecarRole, Videos};
use super::{chapters_of, cues, cues_in, own_url, read_chapters, sidecars_of, subtitles_among, unread_beside};
use crate::names::{MediaKind, folder_of, is_among, listed, name_of, visible_files};
use crate::text::{head_of, read_text};
use crate::{ReadOptions, Source, read_whole};

const EXTENSIONS_OF_STEPS: &str = "txt md markdown html htm json jsonl csv tsv xlsx";
/// Nobody expects these beside a video to be its subtitles. A WebVTT file that is not taken holds chapters or another
/// language.
const NO_SUBTITLES: &str = "txt md markdown html htm jsonl xlsx description vtt srt";

/// Marks a WebVTT file whose cues are steps and not speech.
pub const CHAPTERS_HEADER: &str = "WEBVTT - chapters";

/// Marks the HTML page that alignment writes, so that it is not mistaken for the video's steps.
pub const PAGE_GENERATOR: &str = "hvo align";

#[derive(Clone, Copy, Debug)]
pub struct NarrationOptions {
    /// Whether to take a video's steps from its chapters, or else from the file that is named for it.
    pub takes_steps: bool,
    /// Whether to take the video's speech from the subtitles beside it.
    pub takes_subtitles: bool,
}

impl NarrationOptions {
    pub const FOR_ALIGN: Self = Self { takes_steps: false, takes_subtitles: true };
    pub const FOR_IMPORT: Self = Self { takes_steps: true, takes_subtitles: true };

    /// If existing steps are used, a procedure needs subtitles only when it has no times yet.
    pub fn wants_subtitles_for(self, procedure: &Procedure) -> bool {
        self.takes_subtitles && (!self.takes_steps || procedure.awaits_times())
    }
}

pub fn read(source: &mut Source, narrated: NarrationOptions) -> Result<()> {
    let sidecars = sidecars_of(source.path)?;
    if narrated.takes_steps && chapters_of(source.path, &sidecars).is_ok() {
        return read_chapters(source);
    }
    source.read_as = "a narrated video";
    let recording = Recording { video: own_url(source)?, ..Recording::default() };
    let mut procedure = Procedure { id: source.name(), title: name_of(source.path), recording, ..Procedure::default() };
    if narrated.takes_steps
        && let Some(written) = steps_beside(source, &sidecars)?
    {
        procedure = procedure.with_steps_of(written);
    }
    source.emit("the video".into(), Ok(procedure))
}

/// Pairs each video among `files` with the files that are named for it.
pub fn named_for_videos(files: &[PathBuf]) -> impl Iterator<Item = (&PathBuf, &PathBuf)> {
    let videos = Videos::among(files);
    let others = files.iter().filter(|file| MediaKind::of(file).is_none());
    others.filter_map(move |file| Some((videos.owner_of(file)?.0, file)))
}

fn steps_beside(source: &Source, sidecars: &[Sidecar]) -> Result<Option<Procedure>> {
    let speech = spoken_among(sidecars, source).ok().flatten();
    let said = speech.and_then(|file| speech_in(&file).ok()).unwrap_or_default();
    // Whisper writes its transcript as plain text too.
    let said = letters_of(&said.iter().map(|cue| &cue.text).join(""));
    let is_a_transcript = |file: &Path| {
        let role = sidecars.iter().find(|one| one.path == file).map(|one| one.role);
        role.is_some_and(|role| role != SidecarRole::Spare || !is_among(file, "txt"))
            || (!said.is_empty() && read_text(file).is_ok_and(|text| letters_of(&text) == said))
    };
    let files = visible_files(folder_of(source.path))?;
    let own = named_for_videos(&files).filter(|(video, _)| video.file_name() == source.path.file_name());
    let is_a_result =
        |file: &Path| head_of(file).is_ok_and(|head| head.contains(&format!("content=\"{PAGE_GENERATOR}\"")));
    let is_of_steps = |file: &&PathBuf| {
        is_among(file, EXTENSIONS_OF_STEPS)
            && !name_of(file).ends_with(".info")
            && !is_a_transcript(file)
            && !is_a_result(file)
    };
    // JSON Lines is preferred, because that is what alignment writes and a person then corrects.
    let candidates = own.map(|(_, file)| file).filter(is_of_steps).max_set_by_key(|file| is_among(file, "jsonl"));
    ensure!(candidates.len() <= 1, "its steps could be those of {}: keep one beside it", listed(&candidates));
    let Some(file) = candidates.first() else { return Ok(None) };
    // The file goes through `locate`, so that a symbolic link cannot bring in text from outside the folder.
    source.media.locate(&std::path::absolute(file)?)?;
    steps_for(Some(source.path), file, &ReadOptions { format: None, ..source.options.clone() }).map(Some)
}

/// Reads a file's steps as one procedure. The sections of one article are concatenated.
pub fn steps_for(video: Option<&Path>, file: &Path, options: &ReadOptions) -> Result<Procedure> {
    let options = ReadOptions { narrated: None, video: video.map(PathBuf::from), ..options.clone() };
    let sections = read_whole(file, &ReadOptions { root: None, ..options })?;
    let count = sections.len();
    let is_one_article = sections.iter().map(|section| &section.group).all_equal();
    ensure!(is_one_article, "{} holds {count} procedures, and not the steps of one video", file.display());
    let join = |mut whole: Procedure, next: Procedure| {
        whole.steps.extend(next.steps);
        Procedure { section: String::new(), kind: None, ..whole.without_other_orders() }
    };
    let whole = sections.into_iter().reduce(join).unwrap_or_default();
    whole.validate().with_context(|| file.display().to_string())?;
    Ok(whole)
}

/// Fills in a procedure's speech from the subtitles beside its local video, if it has no speech yet.
pub fn add_subtitles(source: &mut Source, procedure: &mut Procedure) -> Result<()> {
    let video = procedure.whole_video().and_then(|url| url.to_file_path().ok()).filter(|video| video.is_file());
    let Some(video) = video.filter(|_| procedure.recording.speech.is_empty()) else { return Ok(()) };
    if let Some(file) = spoken_among(&sidecars_of(&video)?, source)? {
        source.media.locate(&std::path::absolute(&file)?)?;
        procedure.recording.speech = speech_in(&file)?;
    } else if let Some(unread) =
        unread_beside(&video, |file| is_among(file, NO_SUBTITLES) || name_of(file).ends_with(".info"))?
    {
        source.remark(unread);
    }
    Ok(())
}

fn spoken_among(sidecars: &[Sidecar], source: &Source) -> Result<Option<PathBuf>> {
    let has_chapters = |one: &&Sidecar| head_of(&one.path).is_ok_and(|head| head.starts_with(CHAPTERS_HEADER));
    let others = sidecars.iter().filter(|one| !has_chapters(one)).cloned().collect_vec();
    Ok(subtitles_among(&others, source.options.language.as_deref())?.cloned())
}

/// Reads the spoken cues of a subtitle file or a transcript.
pub fn speech_in(file: &Path) -> Result<Vec<Cue>> {
    Ok(cues_in(file)?.into_iter().filter(cues::is_spoken).collect())
}
