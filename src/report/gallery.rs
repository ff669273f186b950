//! The report's pictures and clips. Each file is named by its content, so that all who show it share it.

use std::collections::HashMap;
use std::fs;
use std::path::Path;

use anyhow::Result;
use hvo_core::workspace::digest::Digest;
use hvo_data::dataset::{Link, Role, StepContent};
use hvo_data::export::SourceFiles;
use hvo_media::{MediaPart, images};
use image::{RgbImage, imageops};
use serde::Serialize;

const QUALITY: u8 = 75;
/// In pixels: the boxes that a still and a frame fit, and the short side of a picture at which a screenshot can be read.
const STILL: (u32, u32) = (480, 480);
const FRAME: (u32, u32) = (400, 400);
const LARGE: u32 = 1_200;
const MOST_FRAMES: usize = 32;

/// A picture, or a clip.
#[derive(Clone, Serialize)]
pub struct Medium {
    /// For a clip, its middle frame.
    pub still: String,
    size: (u32, u32),
    /// A picture as its source has it.
    #[serde(skip_serializing_if = "Option::is_none")]
    large: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    film: Option<Film>,
}

/// Frames side by side, which the style sheet plays by sliding them.
#[derive(Clone, Serialize)]
struct Film {
    strip: String,
    frames: usize,
    seconds: f64,
}

pub struct Gallery<'a> {
    folder: &'a Path,
    sources: SourceFiles,
    /// How many more pictures may be large.
    large_left: usize,
    stills: HashMap<Digest, Medium>,
    large: HashMap<Digest, Option<String>>,
}

impl<'a> Gallery<'a> {
    pub fn new(folder: &'a Path, sources: SourceFiles, most_large: usize) -> Self {
        Self { folder, sources, large_left: most_large, stills: HashMap::new(), large: HashMap::new() }
    }

    /// Those of the step at `position` in the procedure that `link` is of: its own picture, and its clip.
    pub fn media_of(&mut self, step: &StepContent, link: &Link, position: usize) -> Result<Vec<Medium>> {
        let frames = &step.images.frames;
        let own = link
            .media
            .iter()
            .find(|one| (one.step, one.role, one.part) == (position, Role::Picture, MediaPart::Picture));
        let mut media = Vec::new();
        if !step.images.image.is_empty() && (own.is_some() || frames.is_empty()) {
            let large = own.map(|own| self.large(own.sha256)).transpose()?.flatten();
            media.push(Medium { large, ..self.still(&step.images.image)? });
        }
        if !frames.is_empty() {
            // A picture that is not the step's own is this same frame, and larger.
            let is_picture_the_frame = own.is_none() && !step.images.image.is_empty();
            let middle = if is_picture_the_frame { &step.images.image } else { &frames[frames.len() / 2] };
            media.push(Medium { film: Some(self.film(frames, step.seconds)?), ..self.still(middle)? });
        }
        Ok(media)
    }

    pub fn still(&mut self, jpeg: &[u8]) -> Result<Medium> {
        let digest = Digest::of(jpeg);
        if let Some(known) = self.stills.get(&digest) {
            return Ok(known.clone());
        }
        let picture = within(jpeg, STILL)?;
        let still = Medium { still: self.put(&picture)?, size: picture.dimensions(), large: None, film: None };
        Ok(self.stills.entry(digest).or_insert(still).clone())
    }

    /// It is encoded anew, so that it carries nothing of its file but pixels.
    fn large(&mut self, source: Digest) -> Result<Option<String>> {
        if !self.large.contains_key(&source) && self.large_left > 0 {
            self.large_left -= 1;
            let picture =
                self.sources.read(source).and_then(|bytes| images::read_at(&bytes, |own| own.min(LARGE)).ok());
            self.large.insert(source, picture.map(|picture| self.put(&picture)).transpose()?);
        }
        Ok(self.large.get(&source).cloned().flatten())
    }

    fn film(&self, jpegs: &[Vec<u8>], seconds: f64) -> Result<Film> {
        let shown = jpegs.iter().step_by(jpegs.len().div_ceil(MOST_FRAMES));
        let frames: Vec<RgbImage> = shown.map(|jpeg| within(jpeg, FRAME)).collect::<Result<_>>()?;
        let (width, height) = frames[0].dimensions();
        let mut strip = RgbImage::new(width * frames.len() as u32, height);
        for (at, frame) in (0..).zip(&frames) {
            imageops::replace(&mut strip, frame, (at * width).into(), 0);
        }
        Ok(Film { strip: self.put(&strip)?, frames: frames.len(), seconds })
    }

    fn put(&self, picture: &RgbImage) -> Result<String> {
        let jpeg = images::to_jpeg(picture, QUALITY)?;
        let name = format!("{}.jpg", Digest::of(&jpeg).short());
        fs::write(self.folder.join(&name), jpeg)?;
        Ok(name)
    }
}

/// Made smaller, if it does not fit the box.
fn within(jpeg: &[u8], (width, height): (u32, u32)) -> Result<RgbImage> {
    let picture = images::from_jpeg(jpeg)?;
    if picture.width() <= width && picture.height() <= height {
        Ok(picture)
    } else {
        images::fit_within(&picture, (width, height))
    }
}
