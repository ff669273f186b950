//! Replaces the `video` module in a build without FFmpeg. It has the same names, and returns an error.

use std::collections::BTreeSet;
use std::io::{Read, Write};
use std::path::Path;

use image::RgbImage;

use super::timeline::Timeline;
use super::{AudioFormat, MediaError, Metadata, ShortSide, Tracks};

const ABSENT: &str = "this hvo was built without the `video` feature, so it cannot read videos";

/// These types have no values, so their methods cannot be called.
pub enum Video {}
pub enum Frame {}
pub enum Mp4Writer {}

pub fn decoders() -> Option<crate::Decoders> {
    None
}

pub fn read<T>(_: &Path, _: impl FnMut(&mut Video) -> Result<T, MediaError>) -> Result<T, MediaError> {
    Err(anyhow::anyhow!(ABSENT).into())
}

pub fn metadata(_: &Path) -> Result<Metadata, MediaError> {
    Err(anyhow::anyhow!(ABSENT).into())
}

pub fn tracks(_: &Path) -> Result<Tracks, MediaError> {
    Err(anyhow::anyhow!(ABSENT).into())
}

pub fn decode_audio(_: &Path, _: usize, _: AudioFormat, _: &mut dyn Write) -> Result<(), MediaError> {
    Err(anyhow::anyhow!(ABSENT).into())
}

impl Video {
    pub fn timeline(&self) -> &Timeline {
        match *self {}
    }

    pub fn decode(
        &mut self,
        _: &BTreeSet<usize>,
        _: impl FnMut(usize, &mut Frame) -> Result<(), MediaError>,
    ) -> Result<(), MediaError> {
        match *self {}
    }
}

impl Frame {
    pub fn render(&mut self, _: ShortSide) -> Result<RgbImage, MediaError> {
        match *self {}
    }
}

impl Mp4Writer {
    pub fn new(_: &RgbImage, _: Option<Box<dyn Read>>) -> anyhow::Result<Self> {
        Err(anyhow::anyhow!(ABSENT))
    }

    pub fn push(&mut self, _: &RgbImage, _: f64) -> anyhow::Result<()> {
        match *self {}
    }

    pub fn finish(self) -> anyhow::Result<Vec<u8>> {
        match self {}
    }
}
