//! A worker process, which reads one task from each line of stdin and replies on a line of stdout.

use std::io::Write;
use std::sync::mpsc;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::MediaError;
use super::decoders::DecodersTask;
use super::footage::FootageTask;
use super::frames::FrameExport;
use super::metadata::MetadataTask;
use super::pool::Work;
use super::recording::RecordingTask;
use super::sample::SampleTask;

#[derive(Serialize, Deserialize)]
pub enum Task {
    Sample(SampleTask),
    Export(FrameExport),
    Metadata(MetadataTask),
    Footage(FootageTask),
    Recording(RecordingTask),
    Decoders,
}

#[derive(Serialize, Deserialize)]
pub enum Reply<T> {
    Done(T),
    Unreadable(String),
    Fatal(String),
}

pub fn serve() -> Result<()> {
    let (sender, lines) = mpsc::channel();
    std::thread::spawn(move || {
        std::io::stdin().lines().map_while(Result::ok).for_each(|line| drop(sender.send(line)));
        // The parent has finished or died. Exiting from this thread also ends a decoder that hangs.
        signal_hook::low_level::exit(0)
    });
    for line in lines {
        let reply = match serde_json::from_str(&line)? {
            Task::Sample(task) => reply_to(&task),
            Task::Metadata(video) => reply_to(&video),
            Task::Footage(task) => reply_to(&task),
            Task::Recording(task) => reply_to(&task),
            Task::Decoders => reply_to(&DecodersTask),
            Task::Export(export) => reply_to(&export),
        };
        writeln!(std::io::stdout(), "{}", reply?)?;
    }
    Ok(())
}

fn reply_to(work: &impl Work) -> serde_json::Result<String> {
    serde_json::to_string(&match work.perform() {
        Ok(reply) => Reply::Done(reply),
        Err(MediaError::Unreadable(reason)) => Reply::Unreadable(reason),
        Err(MediaError::Fatal(error)) => Reply::Fatal(format!("{error:#}")),
    })
}
