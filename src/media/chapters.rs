//! A video's chapters. They are read in a worker, like all else that FFmpeg parses.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::pool::{self, Work};
use super::worker::Task;
use super::{Fault, any_path, default_timeout, video};
use crate::console::Progress;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Chapter {
    /// Seconds from the first frame.
    pub start: f64,
    pub end: f64,
    pub title: String,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct ChaptersOf(#[serde(with = "any_path")] PathBuf);

pub fn read_chapters(video: &Path) -> Result<Vec<Chapter>> {
    let finished =
        pool::run(vec![ChaptersOf(video.to_owned())], 1, default_timeout(), &Progress::new("reading chapters", 1))?;
    finished.into_iter().next().context("the worker gave no answer")?.1.map_err(anyhow::Error::msg)
}

impl Work for ChaptersOf {
    type Reply = Vec<Chapter>;

    fn task(&self) -> Task {
        Task::Chapters(self.clone())
    }

    fn perform(&self) -> Result<Vec<Chapter>, Fault> {
        video::chapters(&self.0)
    }
}
