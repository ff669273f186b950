//! WikiHVO's own release: an element for each section of an article.

use std::path::Path;

use anyhow::{Context, Result};
use hvo_core::procedure::{Procedure, Split, Step};
use percent_encoding::percent_decode_str;
use serde::Deserialize;
use url::Url;

use super::Loose;
use crate::{Source, budget, wikihow};

const VIDEO_ROOT: &str = "https://www.wikihow.com/video";
/// The folder in which the release keeps its clips.
const CLIP_FOLDER: &str = "pure_videos";

#[derive(Deserialize)]
pub struct Task {
    task_name: Loose,
    section: Section,
    /// Only hvo's own export has this key.
    #[serde(default)]
    split: Loose,
}

#[derive(Deserialize)]
struct Section {
    #[serde(default)]
    section_name: Loose,
    steps_all: Vec<TaskStep>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct TaskStep {
    step_full_text: Loose,
    video_url: Loose,
}

pub fn read(source: &mut Source, Task { task_name: Loose(title), section, split }: Task) -> Result<Procedure> {
    let step = |step: TaskStep| {
        Ok(Step { video: clip(source, step.video_url.0.trim())?, text: step.step_full_text.0, ..Step::default() })
    };
    let steps = budget::steps(section.steps_all, step)?;
    let Loose(section) = section.section_name;
    Ok(Procedure {
        id: source.unique_id(format!("{title}{section}")),
        group: title.clone(),
        title,
        section,
        steps,
        split: Split::named(&split.0),
        ..Procedure::default()
    })
}

/// Finds the clip on disk under any encoding of its spaces, or else returns its URL for `hvo crawl` to fetch.
fn clip(source: &Source, link: &str) -> Result<Option<Url>> {
    if link.is_empty() || link.contains("://") {
        return source.media.resolve(link);
    }
    let written = link.trim_start_matches('/');
    let decoded = percent_decode_str(written).decode_utf8_lossy();
    // A plus stands for a space only in a name that has no other spaces.
    let plain = if decoded.contains(' ') {
        decoded.into_owned()
    } else {
        percent_decode_str(&written.replace('+', " ")).decode_utf8_lossy().into_owned()
    };
    for name in [written, &plain, &plain.replace(' ', "%20"), &plain.replace(' ', "+")] {
        for path in [Path::new(name), &Path::new(CLIP_FOLDER).join(name)] {
            let url = source.media.locate(path)?;
            if url.to_file_path().is_ok_and(|file| file.exists()) {
                return Ok(Some(url));
            }
        }
    }
    wikihow::clip_url(VIDEO_ROOT, &plain).map(Some).with_context(|| format!("{link} is not a clip's path"))
}
