//! The report's images and clips. Each file is named by its hash, so that it is stored once.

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
/// These are in pixels: the bounds of a still and of a frame, and a short side at which a screenshot is legible.
const STILL: (u32, u32) = (480, 480);
const FRAME: (u32, u32) = (400, 400);
const LARGE: u32 = 1_200;
const MAX_FRAMES: usize = 32;

/// The preview of an image or a clip.
#[derive(Clone, Serialize)]
pub struct Preview {
    /// For a clip, this is its middle frame.
    pub still: String,
    size: (u32, u32),
    /// The image at up to full size, read from its source file.
    #[serde(skip_serializing_if = "Option::is_none")]
    large: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    film: Option<FrameStrip>,
}

/// Frames side by side, which the style sheet plays by sliding them.
#[derive(Clone, Serialize)]
struct FrameStrip {
    strip: String,
    frames: usize,
    seconds: f64,
}

pub struct Gallery<'a> {
    folder: &'a Path,
    sources: SourceFiles,
    /// How many more images may be large.
    large_left: usize,
    stills: HashMap<Digest, Preview>,
    large: HashMap<Digest, Option<String>>,
}

impl<'a> Gallery<'a> {
    pub fn new(folder: &'a Path, sources: SourceFiles, max_large: usize) -> Self {
        Self { folder, sources, large_left: max_large, stills: HashMap::new(), large: HashMap::new() }
    }

    /// Returns previews of a step's own image and its clip. `link` belongs to the procedure, and `position` to the
    /// step.
    pub fn media_of(&mut self, step: &StepContent, link: &Link, position: usize) -> Result<Vec<Preview>> {
        let frames = &step.images.frames;
        let own = link
            .media
            .iter()
            .find(|one| (one.step, one.role, one.part) == (position, Role::Picture, MediaPart::Picture));
        let mut media = Vec::new();
        if !step.images.image.is_empty() && (own.is_some() || frames.is_empty()) {
            let large = own.map(|own| self.large(own.sha256)).transpose()?.flatten();
            media.push(Preview { large, ..self.still(&step.images.image)? });
        }
        if !frames.is_empty() {
            // If the step has no image of its own, the stored image is the middle frame at a larger size.
            let is_image_the_frame = own.is_none() && !step.images.image.is_empty();
            let middle = if is_image_the_frame { &step.images.image } else { &frames[frames.len() / 2] };
            media.push(Preview { film: Some(self.film(frames, step.seconds)?), ..self.still(middle)? });
        }
        Ok(media)
    }

    pub fn still(&mut self, jpeg: &[u8]) -> Result<Preview> {
        let digest = Digest::of(jpeg);
        if let Some(known) = self.stills.get(&digest) {
            return Ok(known.clone());
        }
        let image = within(jpeg, STILL)?;
        let still = Preview { still: self.put(&image)?, size: image.dimensions(), large: None, film: None };
        Ok(self.stills.entry(digest).or_insert(still).clone())
    }

    /// Re-encodes the image, so that no metadata of its file is published.
    fn large(&mut self, source: Digest) -> Result<Option<String>> {
        if !self.large.contains_key(&source) && self.large_left > 0 {
            self.large_left -= 1;
            let image = self.sources.read(source).and_then(|bytes| images::read(&bytes, LARGE).ok());
            self.large.insert(source, image.map(|image| self.put(&image)).transpose()?);
        }
        Ok(self.large.get(&source).cloned().flatten())
    }

    fn film(&self, jpegs: &[Vec<u8>], seconds: f64) -> Result<FrameStrip> {
        let shown = jpegs.iter().step_by(jpegs.len().div_ceil(MAX_FRAMES));
        let frames: Vec<RgbImage> = shown.map(|jpeg| within(jpeg, FRAME)).collect::<Result<_>>()?;
        let (width, height) = frames[0].dimensions();
        let mut strip = RgbImage::new(width * frames.len() as u32, height);
        for (at, frame) in (0..).zip(&frames) {
            imageops::replace(&mut strip, frame, (at * width).into(), 0);
        }
        Ok(FrameStrip { strip: self.put(&strip)?, frames: frames.len(), seconds })
    }

    fn put(&self, image: &RgbImage) -> Result<String> {
        let jpeg = images::to_jpeg(image, QUALITY)?;
        let name = format!("{}.jpg", Digest::of(&jpeg).short());
        fs::write(self.folder.join(&name), jpeg)?;
        Ok(name)
    }
}

/// Decodes an image, and shrinks it if it exceeds the bounds.
fn within(jpeg: &[u8], (width, height): (u32, u32)) -> Result<RgbImage> {
    let image = images::from_jpeg(jpeg)?;
    if image.width() <= width && image.height() <= height {
        Ok(image)
    } else {
        images::fit_within(&image, (width, height))
    }
}
