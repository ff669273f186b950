//! Asks a worker which FFmpeg it has, so that no other process needs to load it.

use anyhow::{Context, Result};
use hvo_core::console::Progress;
use serde::{Deserialize, Serialize};

use super::pool::{self, Work};
use super::worker::Task;
use super::{MediaError, default_timeout, video};

#[derive(Serialize, Deserialize)]
pub struct Decoders {
    pub version: String,
    /// The common codecs that it cannot decode.
    pub missing: Vec<String>,
}

pub struct DecodersTask;

/// Returns `None` in a build without FFmpeg.
pub fn decoders() -> Result<Option<Decoders>> {
    let mut finished = pool::run(vec![DecodersTask], 1, default_timeout(), &Progress::new("starting FFmpeg", 1))?;
    let (_, reply) = finished.pop().context("the worker gave no reply")?;
    reply.map_err(anyhow::Error::msg)
}

impl Work for DecodersTask {
    type Reply = Option<Decoders>;

    fn task(&self) -> Task {
        Task::Decoders
    }

    fn perform(&self) -> Result<Self::Reply, MediaError> {
        Ok(video::decoders())
    }
}
