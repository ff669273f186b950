//! One video as a procedure, with its steps from its chapters or from a WebVTT or SRT file.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;
use url::Url;

use super::names::{MediaKind, extension_of, name_of};
use super::text::read_text;
use super::{Source, html, parse_seconds};
use crate::media::{Chapter, read_chapters as chapters_in};
use crate::procedure::{Procedure, Step, ensure_step_count};
use crate::workspace::files::paths_in;

const ARROW: &str = "-->";

fn files_in(folder: &Path) -> Vec<PathBuf> {
    paths_in(folder).sorted().collect()
}

/// Whether `subtitles` is named for `video`, as `tea.vtt`, `tea.en.vtt` and `tea.mp4.vtt` are for `tea.mp4`.
pub fn belong_together(subtitles: &Path, video: &Path) -> bool {
    let is_pair = is_subtitles(subtitles) && MediaKind::of(video) == Some(MediaKind::Video);
    let is_named_for = || {
        let own = name_of(subtitles);
        let name = name_of(video);
        own == name || own.rsplit_once('.').is_some_and(|(stem, _)| stem == name)
    };
    is_pair && is_named_for()
}

pub fn is_subtitles(path: &Path) -> bool {
    matches!(&*extension_of(path), "vtt" | "srt")
}

/// The file of cues that stands beside `video`.
pub fn subtitles_of(video: &Path) -> Option<PathBuf> {
    let folder = video.parent().filter(|folder| *folder != Path::new("")).unwrap_or(Path::new("."));
    let found = files_in(folder).into_iter().find(|file| belong_together(file, video))?;
    Some(video.with_file_name(found.file_name()?))
}

pub fn read_chapters(source: &mut Source) -> Result<()> {
    source.read_as = "a video with chapters";
    let video = source.media.locate(Path::new(source.path.file_name().unwrap_or_default()))?;
    let chapters = chapters_in(source.path)?;
    ensure!(
        !chapters.is_empty(),
        "it has no chapters. Put its steps beside it, as {}.vtt or .srt",
        name_of(source.path)
    );
    give(source, &video, chapters, "its chapters".into())
}

pub fn read_subtitles(source: &mut Source) -> Result<()> {
    source.read_as = "the timed steps of a video";
    let files = source.media.folders().iter().flat_map(|folder| files_in(folder));
    let videos: Vec<PathBuf> = files.filter(|file| MediaKind::of(file) == Some(MediaKind::Video)).collect();
    let video = match (videos.iter().find(|video| belong_together(source.path, video)), &videos[..]) {
        (Some(video), _) | (None, [video]) => source.media.locate(video)?,
        _ => bail!(
            "its video is not found. Put it beside this file as {}.mp4, or name its folder with --media",
            name_of(source.path)
        ),
    };
    give(source, &video, cues(&read_text(source.path)?)?, "its cues".into())
}

fn give(source: &mut Source, video: &Url, mut chapters: Vec<Chapter>, place: String) -> Result<()> {
    chapters.sort_by(|a, b| a.start.total_cmp(&b.start));
    let step = |Chapter { start, end, title }| {
        // A chapter may be a mere mark, which lasts until the next.
        let end = Some(end).filter(|&end| end != start);
        Step { headline: title, video: Some(video.clone()), start: Some(start), end, ..Step::default() }
    };
    let steps = chapters.into_iter().map(step).collect();
    source.give(place, Ok(Procedure { id: source.name(), title: name_of(source.path), steps, ..Procedure::default() }))
}

/// WebVTT and SRT differ only in what surrounds a cue: a line of two times, then text up to a blank line.
fn cues(text: &str) -> Result<Vec<Chapter>> {
    ensure_step_count(text.matches(ARROW).count())?;
    let text = text.replace("\r\n", "\n");
    let lines: Vec<&str> = text.split(['\n', '\r']).map(str::trim).collect();
    let mut cues = Vec::new();
    for (at, (start, rest)) in lines.iter().enumerate().filter_map(|(at, line)| Some((at, line.split_once(ARROW)?))) {
        let time = |written: &str| parse_seconds(written).with_context(|| format!("line {}", at + 1));
        let mut body: Vec<&str> =
            lines[at + 1..].iter().copied().take_while(|line| !line.is_empty() && !line.contains(ARROW)).collect();
        // Where the blank line is missing, the next cue's number comes right before its times.
        let is_run_on = lines.get(at + 1 + body.len()).is_some_and(|next| next.contains(ARROW));
        body.pop_if(|last| is_run_on && last.parse::<u32>().is_ok());
        // What follows the end time is where on the screen the cue goes.
        let start = time(start)?;
        let end = time(rest.split_whitespace().next().unwrap_or_default())?;
        cues.push(Chapter { start, end, title: without_markup(&body.join(" "))? });
    }
    ensure!(!cues.is_empty(), "it has no cue, which is a line such as 00:01:05.000 {ARROW} 00:01:20.000 and then text");
    Ok(cues)
}

fn without_markup(text: &str) -> Result<String> {
    static NOT_HTML: std::sync::LazyLock<regex::Regex> =
        std::sync::LazyLock::new(|| regex::Regex::new(r"<[\d:.]+>|\{\\[^}]*\}").expect("the pattern is valid"));
    Ok(html::text_of(html::parse(&NOT_HTML.replace_all(text, ""))?.root_element()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn webvtt_and_srt_give_the_same_cues() {
        let vtt = "WEBVTT\n\nNOTE made by hand\n\nmix\n00:01.500 --> 01:05.000 align:start\n<v Cook>Mix <00:02.000><b>salt</b> &amp;\nflour\n\n01:05.000 --> 01:06.000\nWait 2\n";
        let srt = "1\r\n00:00:01,500 --> 00:01:05,000\r\n{\\an8}<i>Mix salt</i> & flour\r\n2\r\n00:01:05,000 --> 00:01:06,000\r\nWait 2";
        for text in [vtt, srt] {
            let cues: Vec<_> = cues(text).unwrap().into_iter().map(|cue| (cue.start, cue.end, cue.title)).collect();
            assert_eq!(cues, [(1.5, 65.0, "Mix salt & flour".into()), (65.0, 66.0, "Wait 2".into())]);
        }
        assert!(format!("{:#}", cues("1\nsoon --> 00:02,000\nMix").unwrap_err()).starts_with("line 2: "));
    }
}
