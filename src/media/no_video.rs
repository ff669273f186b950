//! What stands in the place of `video` in a build without FFmpeg: the same names, and an error that says so.

use std::collections::BTreeSet;
use std::path::Path;

use image::RgbImage;

use super::timeline::Timeline;
use super::{Chapter, Fault};

/// Neither can exist, so their methods cannot be called.
pub enum Video {}
pub enum Frame {}

pub fn read<T>(_: &Path, _: impl FnMut(&mut Video) -> Result<T, Fault>) -> Result<T, Fault> {
    absent()
}

pub fn chapters(_: &Path) -> Result<Vec<Chapter>, Fault> {
    absent()
}

fn absent<T>() -> Result<T, Fault> {
    Err(anyhow::anyhow!("this hvo was built without the `video` feature, so it cannot read videos").into())
}

impl Video {
    pub fn timeline(&self) -> &Timeline {
        match *self {}
    }

    pub fn decode(
        &mut self,
        _: &BTreeSet<usize>,
        _: impl FnMut(usize, &mut Frame) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        match *self {}
    }
}

impl Frame {
    pub fn render(&mut self, _: Option<u32>) -> Result<RgbImage, Fault> {
        match *self {}
    }
}
