//! YouCook2 and COIN: timed steps of videos that the user has obtained.

use std::path::Path;

use anyhow::{Result, ensure};
use hvo_core::procedure::{Procedure, Split, Step};
use serde::Deserialize;

use super::Loose;
use crate::names::MediaKind;
use crate::{Source, budget};

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Video {
    subset: Loose,
    /// COIN's name of the task.
    class: Loose,
    video_url: Loose,
    #[serde(alias = "annotation")]
    annotations: Vec<Segment>,
}

#[derive(Deserialize)]
struct Segment {
    segment: [f64; 2],
    #[serde(default, alias = "label")]
    sentence: Loose,
}

/// `id` is the YouTube id. `video_url` is a page with a player, and is never fetched.
pub fn read(source: &Source, id: &str, mut video: Video) -> Result<Procedure> {
    ensure!(!id.is_empty(), "it stands under no video's id");
    let file = match source.media.find(MediaKind::Video, id, str::is_empty)? {
        // A missing file is still named, so that the import counts it and the build reports it.
        None if source.options.media.is_some() => Some(source.media.locate(Path::new(&format!("{id}.mp4")))?),
        found => found,
    };
    video.annotations.sort_by(|a, b| a.segment[0].total_cmp(&b.segment[0]));
    let step = |Segment { segment: [start, end], sentence }| {
        Ok(Step { headline: sentence.0, video: file.clone(), start: Some(start), end: Some(end), ..Step::default() })
    };
    Ok(Procedure {
        id: id.to_owned(),
        categories: Vec::from_iter(Some(video.class.0.clone()).filter(|class| !class.is_empty())),
        title: video.class.0,
        split: Split::named(&video.subset.0),
        url: video.video_url.0,
        steps: budget::steps(video.annotations, step)?,
        ..Procedure::default()
    })
}
