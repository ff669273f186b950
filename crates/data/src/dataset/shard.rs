//! Stores one step as a WebDataset sample, which is adjacent tar members under one key.
//!
//! Loaders infer their schema from the first few samples, so all samples have the same members and the same JSON keys
//! and types: no nulls, no lists, and floats always with a decimal point. If only some steps have an image or a clip,
//! the others get a placeholder, and their JSON says so.

use std::io::Write;

use anyhow::{Context, Result, ensure};
use hvo_core::procedure::{Contents, Procedure, full_text, tidy};
use hvo_core::settings::StepText;
use hvo_core::workspace::digest::Hashing;
use hvo_media::{Images, images};
use image::RgbImage;
use serde::{Deserialize, Serialize};

use super::BuildSettings;
use super::location::OpenFile;
use super::manifest::SampleOffsets;

/// The size of a tar header, and the unit to which members are padded.
const BLOCK: u64 = 512;

#[derive(Clone, Debug, Default, Deserialize)]
pub struct StepContent {
    pub headline: String,
    pub text: String,
    /// The clip's length, or 0 in a dataset without clips.
    pub seconds: f64,
    #[serde(skip)]
    pub images: Images,
}

impl StepContent {
    pub fn headline_or_text(&self) -> &str {
        if self.headline.is_empty() { &self.text } else { &self.headline }
    }

    /// Returns the text that a model reads, on one line.
    pub fn text_for(&self, choice: StepText) -> String {
        match choice {
            StepText::Headline => tidy(self.headline_or_text()),
            StepText::Full => tidy(&full_text(&self.headline, &self.text)),
        }
    }
}

#[derive(Serialize)]
struct StepJson<'a> {
    procedure: &'a str,
    group: &'a str,
    title: &'a str,
    section: &'a str,
    /// The label, which is the step's true position, from 0.
    position: usize,
    steps: usize,
    headline: &'a str,
    text: &'a str,
    seconds: f64,
    #[serde(flatten)]
    presence: Presence,
}

/// Each flag is written only in a dataset where some steps lack that kind of media.
#[derive(Serialize, Deserialize)]
struct Presence {
    #[serde(skip_serializing_if = "Option::is_none")]
    has_picture: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    has_clip: Option<bool>,
}

/// Returns the extension and bytes of each media member. Loaders decode them all, so a placeholder is a real JPEG.
fn media_members(images: &Images, recipe: &BuildSettings) -> Result<Vec<(String, Vec<u8>)>> {
    let or_placeholder = |jpeg: Option<&Vec<u8>>| match jpeg.filter(|jpeg| !jpeg.is_empty()) {
        Some(jpeg) => Ok(jpeg.clone()),
        None => images::to_jpeg(&RgbImage::new(1, 1), recipe.media.quality),
    };
    let mut members = Vec::new();
    if recipe.stored().image {
        members.push(("jpg".into(), or_placeholder(Some(&images.image))?));
    }
    for number in (0..recipe.media.frames).filter(|_| recipe.stored().frames) {
        members.push((format!("f{number:02}.jpg"), or_placeholder(images.frames.get(number))?));
    }
    if recipe.has_mp4() {
        members.push(("mp4".into(), images.mp4.clone()));
    }
    Ok(members)
}

/// Returns the bytes that a member of this size takes in a tar, with its header and padding.
pub fn tar_size(size: u64) -> u64 {
    BLOCK + size.next_multiple_of(BLOCK)
}

pub fn append(
    tar: &mut tar::Builder<Hashing<impl Write>>,
    recipe: &BuildSettings,
    key: String,
    record: &Procedure,
    steps: &[StepContent],
    position: usize,
) -> Result<SampleOffsets> {
    let StepContent { headline, text, seconds, images } = &steps[position];
    let Procedure { id: procedure, group, title, section, .. } = record;
    let presence = Presence {
        has_picture: recipe.partial.image.then_some(!images.image.is_empty()),
        has_clip: recipe.partial.frames.then_some(!images.frames.is_empty()),
    };
    let seconds = *seconds;
    let json =
        StepJson { procedure, group, title, section, position, steps: steps.len(), headline, text, seconds, presence };
    let json = ("json".to_owned(), serde_json::to_vec(&json)?);

    let mut sample = SampleOffsets { key, offset: tar.get_ref().bytes(), sizes: Vec::new(), checksums: Vec::new() };
    for (extension, bytes) in std::iter::once(json).chain(media_members(images, recipe)?) {
        let mut header = tar::Header::new_ustar();
        header.set_size(bytes.len() as u64);
        header.set_mode(0o644);
        header.set_uid(0);
        header.set_gid(0);
        header.set_mtime(0);
        tar.append_data(&mut header, format!("{}.{extension}", sample.key), &bytes[..])?;
        sample.sizes.push(bytes.len() as u64);
        sample.checksums.push(crc32fast::hash(&bytes));
    }
    Ok(sample)
}

/// Reads a sample's text and its `wanted` media. The MP4, if there is one, is read with the frames.
pub fn read(shard: &OpenFile, sample: &SampleOffsets, recipe: &BuildSettings, wanted: Contents) -> Result<StepContent> {
    let has = recipe.stored();
    let member = |number: usize| {
        let size = *sample.sizes.get(number).context("the index lists too few members")?;
        let mut bytes = vec![0; size as usize];
        shard.read_exact_at(
            &mut bytes,
            sample.offset + sample.sizes[..number].iter().copied().map(tar_size).sum::<u64>() + BLOCK,
        )?;
        ensure!(sample.checksums.get(number).is_none_or(|&sum| sum == crc32fast::hash(&bytes)), "a checksum is wrong");
        Ok(bytes)
    };
    let json = member(0)?;
    let mut step: StepContent = serde_json::from_slice(&json)?;
    if !wanted.has_media() {
        return Ok(step);
    }
    let Presence { has_picture, has_clip } = serde_json::from_slice(&json)?;
    if wanted.image && has_picture.unwrap_or(has.image) {
        step.images.image = member(1)?;
    }
    if wanted.frames && has_clip.unwrap_or(has.frames) {
        let first = 1 + usize::from(has.image);
        step.images.frames = (first..first + recipe.media.frames).map(member).collect::<Result<_>>()?;
        if recipe.has_mp4() {
            step.images.mp4 = member(first + recipe.media.frames)?;
        }
    }
    Ok(step)
}
