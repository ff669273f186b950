use std::collections::HashSet;
use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::{Result, anyhow, ensure};
use hvo_core::console::{count, note};
use hvo_core::procedure::MAX_SECONDS;
use hvo_media::{FrameExport, FrameFormat, MAX_SIDE, ShortSide, Span, WrittenFrame, export_frames, workers};
use hvo_source::parse_seconds;
use serde::Serialize;
use serde_json::json;

use super::context::{Context, UsageError};

/// Write the frames of videos that a build would pick into files
#[derive(clap::Args)]
#[command(after_help = "Example:\n  hvo frames whole.mp4 --start 1:05 --end 1:20 --out frames")]
pub struct Args {
    #[arg(required = true, value_name = "VIDEO")]
    videos: Vec<PathBuf>,
    /// The output folder, in which each video gets a folder of its own
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// Frames from each video [default: 16]
    #[arg(long, value_parser = clap::value_parser!(u32).range(1..=10_000))]
    count: Option<u32>,
    /// Where the clip starts: seconds, or M:SS
    #[arg(long, value_name = "S", value_parser = seconds)]
    start: Option<f64>,
    /// Where it ends. The frame that appears at this time is not in it
    #[arg(long, value_name = "S", value_parser = seconds)]
    end: Option<f64>,
    /// The short side in pixels, or `native` [default: 224]
    #[arg(long, value_name = "N|native", value_parser = size)]
    size: Option<ShortSide>,
    #[arg(long, default_value = "jpg")]
    format: FrameFormat,
    /// Worker processes [default: one for each core]
    #[arg(long, value_name = "N")]
    jobs: Option<NonZeroUsize>,
}

fn size(text: &str) -> Result<ShortSide, String> {
    match text.parse() {
        Ok(side @ 1..=MAX_SIDE) => Ok(ShortSide::Exactly(side)),
        _ if text == "native" => Ok(ShortSide::Native),
        _ => Err(format!("expected native, or a number from 1 to {MAX_SIDE}")),
    }
}

fn seconds(text: &str) -> Result<f64> {
    parse_seconds(text).and_then(|seconds| {
        (seconds <= MAX_SECONDS).then_some(seconds).ok_or(anyhow!("the limit is {MAX_SECONDS} seconds"))
    })
}

#[derive(Serialize)]
struct Clip {
    path: String,
    frames: Vec<WrittenFrame>,
}

impl Args {
    pub fn run(self, context: Context) -> Result<()> {
        if self.end.is_some_and(|end| end <= self.start.unwrap_or(0.0)) {
            return Err(UsageError(anyhow!("--end must be after --start")).into());
        }
        let media = &context.settings.media;
        let mut taken = HashSet::new();
        let export = |video: &PathBuf| {
            let stem = video.file_stem().unwrap_or_default().to_string_lossy().trim_start_matches('.').to_owned();
            // Videos from different folders may share a name.
            let mut names = std::iter::once(stem.clone()).chain((2..).map(|number| format!("{stem}-{number}")));
            FrameExport {
                video: video.clone(),
                folder: self.out.join(names.find(|name| taken.insert(name.to_lowercase())).unwrap_or_default()),
                span: Span::from_seconds(self.start, self.end),
                count: self.count.map_or(media.frames, |count| count as usize),
                rule: media.rule,
                short_side: self.size.unwrap_or(ShortSide::Exactly(media.frame_size)),
                format: self.format,
                quality: media.quality,
            }
        };
        let exports: Vec<FrameExport> = self.videos.iter().map(export).collect();

        let mut clips = Vec::new();
        let mut rejected = Vec::new();
        for (video, result) in self.videos.iter().zip(export_frames(&exports, workers(self.jobs), media.timeout)?) {
            let path = video.to_string_lossy().into_owned();
            match result {
                Ok(frames) => clips.push(Clip { path, frames }),
                Err(reason) => {
                    note!("{path}: rejected: {reason}");
                    rejected.push(json!({"path": path, "reason": reason}));
                }
            }
        }
        context.out.result(&json!({"clips": clips, "rejected": rejected}), || {
            let frames = count(clips.iter().map(|clip| clip.frames.len()).sum::<usize>(), "frame");
            format!("Wrote {frames} of {} to {}.", count(clips.len(), "video"), self.out.display())
        })?;
        ensure!(!clips.is_empty(), "no video could be sampled");
        Ok(())
    }
}
