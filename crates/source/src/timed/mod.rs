//! One video as a procedure, with its steps from its chapters, its subtitles or a tool's labels.

pub mod cues;
pub mod labels;
pub mod narrated;
pub mod sidecars;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use hvo_core::procedure::{Cue, Procedure, Step, base_language};
use hvo_media::video_metadata;
use itertools::Itertools;
use url::Url;

use self::sidecars::{Sidecar, SidecarRole, Videos};
use super::names::{MediaKind, extension_of, file_name, folder_of, is_audio, listed, name_of, visible_files};
use super::text::read_text;
use super::{Source, budget, file_url, json};

pub fn sidecars_of(video: &Path) -> Result<Vec<Sidecar>> {
    let folder = folder_of(video);
    let video = folder.join(video.file_name().unwrap_or_default());
    let files = visible_files(folder)?;
    let owners = if is_audio(&video) { Videos::of([&video].into_iter()) } else { Videos::among(&files) };
    let is_its_own = |file: &&PathBuf| owners.owner_of(file).is_some_and(|(owner, _)| *owner == video);
    let own_files = files.iter().filter(is_its_own).cloned().collect_vec();
    Ok(sidecars::by_video(&owners, &own_files).remove(&video).unwrap_or_default())
}

/// Names the files that are named for a video, and are neither media nor `is_expected`.
fn unread_beside(video: &Path, is_expected: impl Fn(&Path) -> bool) -> Result<Option<String>> {
    let files = visible_files(folder_of(video))?;
    let video = video.to_owned();
    let owners = Videos::of([&video].into_iter());
    let is_unread = |file: &&PathBuf| {
        owners.owner_of(file).is_some() && MediaKind::of(file).is_none() && !is_audio(file) && !is_expected(file)
    };
    let unread = files.iter().filter(is_unread).collect_vec();
    Ok((!unread.is_empty()).then(|| format!("hvo does not read {} as its subtitles", listed(&unread))))
}

/// Returns the video from `--video`, or else from the file's `links`, or else the one that the file is named for.
pub fn video_of(source: &Source, links: &[String]) -> Result<Option<Url>> {
    if let Some(video) = &source.options.video {
        ensure!(video.is_file(), "there is no video {}", video.display());
        return file_url(video).map(Some);
    }
    // A tool's link includes a folder on the machine where it ran, so the bare file name is tried too.
    let names = links.iter().flat_map(|link| [Some(link.as_str()), link.rsplit(['/', '\\', '=']).next()]).flatten();
    let spellings =
        names.flat_map(|name| [name.into(), percent_encoding::percent_decode_str(name).decode_utf8_lossy()]);
    let mut linked = spellings.filter_map(|name| source.media.resolve(&name).ok()?);
    if let Some(video) =
        linked.find(|url| url.scheme() == "file" && url.to_file_path().is_ok_and(|file| file.is_file()))
    {
        return Ok(Some(video));
    }
    if let Some(link) = links.first() {
        let is_remote = link.starts_with("http");
        return source.media.resolve(if is_remote {
            link
        } else {
            link.rsplit(['/', '\\', '=']).next().unwrap_or(link)
        });
    }
    let files: Vec<PathBuf> =
        source.media.folders().iter().flat_map(|folder| visible_files(folder)).flatten().collect();
    Videos::among(&files).owner_of(source.path).map(|(video, _)| source.media.locate(video)).transpose()
}

pub fn procedure_of(source: &mut Source, video: Option<Url>, mut chapters: Vec<Cue>) -> Result<Procedure> {
    if video.is_none() {
        source.remark("its steps have times, but no video; --video FILE names one".into());
    }
    chapters.sort_by(|a, b| a.start.total_cmp(&b.start));
    let step = |Cue { start, end, text }| {
        // A chapter may have only a start, and then lasts until the next one.
        let end = Some(end).filter(|&end| end != start);
        Ok(Step { headline: text, video: video.clone(), start: Some(start), end, ..Step::default() })
    };
    let steps = budget::steps(chapters, step)?;
    Ok(Procedure { id: source.name(), title: name_of(source.path), steps, ..Procedure::default() })
}

fn emit(source: &mut Source, video: Option<Url>, chapters: Vec<Cue>) -> Result<()> {
    let procedure = procedure_of(source, video, chapters);
    source.emit("its steps".into(), procedure)
}

/// Chapters are preferred to subtitles, because they were written as steps.
pub fn read_video(source: &mut Source) -> Result<()> {
    if let Some(cut) = source.options.cut {
        return crate::cut::read(source, cut);
    }
    if let Some(narrated) = source.options.narrated {
        return narrated::read(source, narrated);
    }
    let sidecars = sidecars_of(source.path)?;
    let spoken = sidecars.iter().filter(|one| one.role.is_speech()).collect_vec();
    match chapters_of(source.path, &sidecars) {
        Err(_) if !spoken.is_empty() => read_spoken(source, &sidecars),
        chapters => {
            if !spoken.is_empty() {
                let files = listed(&spoken.iter().map(|one| &one.path).collect_vec());
                source.remark(format!("took its chapters, and not {files}; --format subtitles takes those"));
            }
            emit_chapters(source, chapters?)
        }
    }
}

pub fn read_chapters(source: &mut Source) -> Result<()> {
    emit_chapters(source, chapters_of(source.path, &sidecars_of(source.path)?)?)
}

pub fn own_url(source: &Source) -> Result<Option<Url>> {
    source.media.locate(Path::new(source.path.file_name().unwrap_or_default())).map(Some)
}

fn emit_chapters(source: &mut Source, chapters: Vec<Cue>) -> Result<()> {
    source.read_as = "a video with chapters";
    emit(source, own_url(source)?, chapters)
}

fn chapters_of(video: &Path, sidecars: &[Sidecar]) -> Result<Vec<Cue>> {
    let info = sidecars.iter().find(|one| one.role == SidecarRole::Info).map(|one| json::chapters_in(&one.path));
    let mut chapters = info.transpose()?.unwrap_or_default();
    if chapters.is_empty() {
        let facts = video_metadata(&[video])?.remove(video).context("the worker gave no answer")?;
        chapters = facts.map_err(|reason| anyhow!(reason))?.chapters;
    }
    ensure!(
        !chapters.is_empty(),
        "it has no chapters{}. Put its steps beside it, as {}.vtt or .srt. `hvo import` finds steps in its speech \
         with --align, and cuts it by rule with --cut 5",
        unread_beside(video, |_| false)?.map(|unread| format!(", and {unread}")).unwrap_or_default(),
        name_of(video)
    );
    Ok(chapters)
}

fn read_spoken(source: &mut Source, sidecars: &[Sidecar]) -> Result<()> {
    source.read_as = "a video with subtitles";
    let file = subtitles_among(sidecars, source.options.language.as_deref())?;
    let file = file.context("it has no subtitles beside it, or none in that language")?;
    // The file goes through `locate`, so that a symbolic link cannot bring in text from outside the folder.
    source.media.locate(&std::path::absolute(file)?)?;
    emit_cues(source, own_url(source)?, cues_in(file)?)
}

fn subtitles_among<'a>(sidecars: &'a [Sidecar], language: Option<&str>) -> Result<Option<&'a PathBuf>> {
    let mut spoken = sidecars.iter().filter(|one| one.role.is_speech()).collect_vec();
    if let Some(wanted) = language {
        spoken.retain(|one| one.language.as_deref().is_none_or(|own| base_language(own) == base_language(wanted)));
        spoken.sort_by_key(|one| (one.language != Some(wanted.to_lowercase()), one.language.is_none()));
    } else if !spoken.iter().map(|one| one.language.as_deref().map(base_language)).all_equal() {
        let files = listed(&spoken.iter().map(|one| &one.path).collect_vec());
        bail!("it has subtitles in several languages: {files}. Say which with --language CODE, or name that file");
    }
    Ok(spoken.first().map(|one| &one.path))
}

fn cues_in(file: &Path) -> Result<Vec<Cue>> {
    let read = || match &*extension_of(file) {
        "json" => json::segments_in(file),
        "tsv" => labels::choose(labels::read_table(&read_text(file)?)?, None),
        _ => cues::read(&read_text(file)?),
    };
    read().with_context(|| file_name(file))
}

pub fn read_subtitles(source: &mut Source) -> Result<()> {
    if MediaKind::of(source.path).is_some() {
        return read_spoken(source, &sidecars_of(source.path)?);
    }
    source.read_as = "the timed steps of a video";
    let video = video_of(source, &[])?.with_context(|| {
        format!(
            "its video is not found. Put it beside this file as {}.mp4, or name it with --video",
            name_of(source.path)
        )
    })?;
    emit_cues(source, Some(video), cues::read(&read_text(source.path)?)?)
}

fn emit_cues(source: &mut Source, video: Option<Url>, cues: Vec<Cue>) -> Result<()> {
    let with_text = cues.iter().filter(|cue| cues::is_spoken(cue)).count();
    let steps = cues::as_steps(cues)?;
    if steps.len() < with_text {
        source.remark(format!(
            "merged {with_text} cues into {}, since some have no time or text of their own",
            steps.len()
        ));
    }
    emit(source, video, steps)
}

pub fn read_labels(source: &mut Source) -> Result<()> {
    source.read_as = "timed labels";
    let labels = labels::choose(labels::read_table(&read_text(source.path)?)?, source.options.tier.as_deref())?;
    emit(source, video_of(source, &[])?, labels)
}

pub fn read_elan(source: &mut Source) -> Result<()> {
    source.read_as = "ELAN's labels";
    let labels::Eaf { tiers, video_links } = labels::read_eaf(&read_text(source.path)?)?;
    let labels = labels::choose(tiers, source.options.tier.as_deref())?;
    emit(source, video_of(source, &video_links)?, labels)
}
