//! Measures whole videos, so that they can be cut into clips.

use std::collections::HashMap;
use std::path::PathBuf;

use anyhow::Result;
use hvo_core::console::Progress;
use serde::{Deserialize, Serialize};

use super::pool::{self, Work};
use super::shots::shot_cuts;
use super::worker::Task;
use super::{MediaError, SamplingRule, Span, any_path, video, workers};

/// Every frame may have to be decoded, so a task gets one more timeout for each of this many bytes.
const BYTES_PER_TIMEOUT: u64 = 1 << 20;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Footage {
    /// The seconds at which each shot starts, and then those at which the last one ends.
    pub edges: Vec<f64>,
    pub frames: usize,
}

/// Each video's footage, or the reason that it cannot be read.
pub type MeasuredVideos = HashMap<PathBuf, Result<Footage, String>>;

#[derive(Clone, Serialize, Deserialize)]
pub struct FootageTask {
    #[serde(with = "any_path")]
    video: PathBuf,
    finds_shots: bool,
}

/// Unless it `finds_shots`, each video counts as one shot, and most formats need no decoding.
pub fn measure_videos(videos: Vec<PathBuf>, finds_shots: bool, timeout: u32) -> Result<MeasuredVideos> {
    let tasks: Vec<FootageTask> = videos.into_iter().map(|video| FootageTask { video, finds_shots }).collect();
    let progress = Progress::new("megabytes of video read", tasks.iter().map(Work::size).sum());
    let finished = pool::run(tasks, workers(None), timeout, &progress)?;
    Ok(finished.into_iter().map(|(task, footage)| (task.video, footage)).collect())
}

impl Work for FootageTask {
    type Reply = Footage;

    fn task(&self) -> Task {
        Task::Footage(self.clone())
    }

    fn size(&self) -> usize {
        1 + self.video.metadata().map_or(0, |file| file.len() / BYTES_PER_TIMEOUT) as usize
    }

    fn perform(&self) -> Result<Footage, MediaError> {
        video::read(&self.video, |video| {
            let whole = video.timeline().choose(Span::default(), 1, SamplingRule::Middles);
            let whole = whole.map_err(MediaError::Unreadable)?;
            let cuts = if self.finds_shots { shot_cuts(video, &[Span::default()])? } else { Vec::new() };
            let edges = [vec![whole.start_seconds], cuts, vec![whole.start_seconds + whole.seconds]].concat();
            Ok(Footage { edges, frames: whole.shown.count() })
        })
    }
}
