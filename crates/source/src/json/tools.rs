//! Timed steps in the JSON of other tools: Whisper, yt-dlp and Label Studio.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use hvo_core::procedure::{Cue, Procedure, tidy};
use serde::Deserialize;
use serde_json::Value;

use super::{Loose, ensure_few_values};
use crate::text::{parse_json, read_text};
use crate::timed::labels::{self, Tiers};
use crate::timed::{self, cues};
use crate::{Source, parse_seconds};

/// A transcript of Whisper, transformers or whisper.cpp, or yt-dlp's info.json.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Transcript {
    title: Loose,
    text: Loose,
    chapters: Option<Vec<TimedText>>,
    #[serde(alias = "speech", alias = "chunks", alias = "transcription")]
    segments: Vec<TimedText>,
    /// `hvo transcribe --json` prints its results under this key.
    recordings: Vec<Transcript>,
}

#[derive(Deserialize)]
struct TimedText {
    #[serde(alias = "start_time")]
    start: Option<Loose>,
    #[serde(default, alias = "end_time")]
    end: Loose,
    /// transformers has the first of these instead, and whisper.cpp the second.
    timestamp: Option<[Loose; 2]>,
    timestamps: Option<FromTo>,
    #[serde(default, alias = "text")]
    title: Loose,
}

#[derive(Deserialize)]
struct FromTo {
    from: Loose,
    to: Loose,
}

fn as_chapters(spans: Vec<TimedText>) -> Result<Vec<Cue>> {
    let chapter = |TimedText { start, end, timestamp, timestamps, title }| {
        let times = start.map(|start| [start, end]).or(timestamp).or(timestamps.map(|times| [times.from, times.to]));
        let [start, end] = times.context("a segment has no start")?;
        let start = parse_seconds(&start.0)?;
        let end = if end.0.is_empty() { start } else { parse_seconds(&end.0)? };
        Ok(Cue { start, end, text: tidy(&title.0) })
    };
    spans.into_iter().map(chapter).collect()
}

pub fn speech_of(list: Value) -> Result<Vec<Cue>> {
    Ok(as_chapters(Vec::deserialize(list)?)?.into_iter().filter(cues::is_spoken).collect())
}

fn spans_in(path: &Path) -> Result<Transcript> {
    let text = read_text(path)?;
    ensure_few_values(&text)?;
    parse_json(&text)
}

pub fn chapters_in(path: &Path) -> Result<Vec<Cue>> {
    as_chapters(spans_in(path)?.chapters.unwrap_or_default())
}

pub fn segments_in(path: &Path) -> Result<Vec<Cue>> {
    let mut spans = spans_in(path)?;
    ensure!(spans.recordings.len() <= 1, "it has the speech of several recordings");
    let has_recordings = !spans.recordings.is_empty();
    ensure!(has_recordings || !spans.segments.is_empty() || spans.text.0.is_empty(), "its text has no timestamps");
    as_chapters(spans.recordings.pop().unwrap_or(spans).segments)
}

pub fn read_spans(source: &mut Source, Transcript { title, chapters, segments, .. }: Transcript) -> Result<Procedure> {
    let steps = if segments.is_empty() {
        as_chapters(chapters.unwrap_or_default())?
    } else {
        cues::as_steps(as_chapters(segments)?)?
    };
    ensure!(!steps.is_empty(), "it has no chapters");
    let mut procedure = timed::procedure_of(source, timed::video_of(source, &[])?, steps)?;
    procedure.id = source.unique_id(procedure.id);
    Ok(if title.0.is_empty() { procedure } else { Procedure { title: title.0, ..procedure } })
}

#[derive(Deserialize)]
pub struct Task {
    #[serde(default)]
    id: Loose,
    data: BTreeMap<String, Value>,
    annotations: Vec<Annotation>,
}

#[derive(Deserialize)]
struct Annotation {
    #[serde(default)]
    was_cancelled: bool,
    #[serde(default)]
    ground_truth: bool,
    result: Vec<Region>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Region {
    from_name: String,
    value: RegionValue,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct RegionValue {
    start: Loose,
    end: Loose,
    /// A timeline label's ranges, in frames from 1.
    ranges: Vec<Frames>,
    #[serde(alias = "timelinelabels", alias = "text", alias = "choices")]
    labels: Vec<String>,
}

#[derive(Deserialize)]
struct Frames {
    start: f64,
    end: f64,
}

pub fn read_task(source: &mut Source, Task { id, data, mut annotations }: Task) -> Result<Procedure> {
    annotations.retain(|annotation| !annotation.was_cancelled);
    annotations.sort_by_key(|annotation| !annotation.ground_truth);
    if annotations.len() > 1 {
        source.remark("where a task has several annotations, its ground truth or else the first is taken".into());
    }
    let mut tiers = Tiers::default();
    for Region { from_name, value } in annotations.into_iter().next().context("the task has no annotation")?.result {
        let mut spans = Vec::new();
        if !value.start.0.is_empty() {
            spans.push((parse_seconds(&value.start.0)?, parse_seconds(&value.end.0)?));
        }
        for Frames { start, end } in value.ranges {
            let rate = source
                .options
                .frame_rate
                .context("its times are frames. Give the rate that they were labelled at with --fps")?;
            spans.push(((start - 1.0) / rate, end / rate));
        }
        let text = value.labels.join(", ");
        for (start, end) in spans {
            tiers.add(&from_name, Cue { start, end, text: text.clone() })?;
        }
    }
    let steps = labels::choose(tiers, source.options.tier.as_deref())?;
    let link = ["video", "video_url", "url", "audio"].into_iter().find_map(|key| data.get(key)?.as_str());
    let video = timed::video_of(source, &Vec::from_iter(link.map(String::from)))?;
    let procedure = timed::procedure_of(source, video, steps)?;
    Ok(Procedure { id: source.unique_id(format!("{}-{}", procedure.id, id.0)), title: String::new(), ..procedure })
}
