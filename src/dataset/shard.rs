//! One step as a WebDataset sample: adjacent tar members under one key.
//!
//! Loaders take their schema from the first few samples, so every sample of a dataset has the same members, and JSON
//! with the same keys and types: no nulls, no lists, and floats always with a decimal point.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::BuildSettings;
use super::manifest::SamplePlace;
use crate::media::Images;
use crate::procedure::{Contents, Procedure};
use crate::workspace::digest::Hashing;

/// Tar's headers, and the unit to which members are padded.
const BLOCK: u64 = 512;

#[derive(Clone, Debug, Default, Deserialize)]
pub struct StepContent {
    pub headline: String,
    pub text: String,
    /// The clip's length; 0 in a dataset without clips.
    pub seconds: f64,
    #[serde(skip)]
    pub images: Images,
}

impl StepContent {
    pub fn headline_or_text(&self) -> &str {
        if self.headline.is_empty() { &self.text } else { &self.headline }
    }
}

#[derive(Serialize)]
struct StepJson<'a> {
    procedure: &'a str,
    group: &'a str,
    title: &'a str,
    section: &'a str,
    /// The label: the step's true place, from 0.
    position: usize,
    steps: usize,
    headline: &'a str,
    text: &'a str,
    seconds: f64,
}

/// The bytes that a member of this size takes in a tar.
pub fn footprint(size: u64) -> u64 {
    BLOCK + size.next_multiple_of(BLOCK)
}

pub fn append(
    tar: &mut tar::Builder<Hashing<impl Write>>,
    key: String,
    record: &Procedure,
    steps: &[StepContent],
    position: usize,
) -> io::Result<SamplePlace> {
    let StepContent { headline, text, seconds, images } = &steps[position];
    let Procedure { id: procedure, group, title, section, .. } = record;
    let json =
        StepJson { procedure, group, title, section, position, steps: steps.len(), headline, text, seconds: *seconds };
    let json = serde_json::to_vec(&json)?;
    let picture = Some(("jpg".to_owned(), &images.picture)).filter(|(_, jpeg)| !jpeg.is_empty());
    let frames = images.frames.iter().enumerate().map(|(number, jpeg)| (format!("f{number:02}.jpg"), jpeg));
    let mp4 = Some(("mp4".to_owned(), &images.mp4)).filter(|(_, mp4)| !mp4.is_empty());

    let mut place = SamplePlace { key, offset: tar.get_ref().bytes(), sizes: Vec::new(), checksums: Vec::new() };
    for (extension, bytes) in [("json".to_owned(), &json)].into_iter().chain(picture).chain(frames).chain(mp4) {
        let mut header = tar::Header::new_ustar();
        header.set_size(bytes.len() as u64);
        header.set_mode(0o644);
        header.set_uid(0);
        header.set_gid(0);
        header.set_mtime(0);
        tar.append_data(&mut header, format!("{}.{extension}", place.key), &bytes[..])?;
        place.sizes.push(bytes.len() as u64);
        place.checksums.push(crc32fast::hash(bytes));
    }
    Ok(place)
}

/// Reads the text, and the images that are `wanted`, of a sample in a dataset of this recipe. An MP4 comes with the frames.
pub fn read(shard: &File, place: &SamplePlace, recipe: &BuildSettings, wanted: Contents) -> Result<StepContent> {
    let has = recipe.contents;
    let member = |number: usize| {
        let size = *place.sizes.get(number).context("the index lists too few members")?;
        let mut bytes = vec![0; size as usize];
        shard.read_exact_at(
            &mut bytes,
            place.offset + place.sizes[..number].iter().copied().map(footprint).sum::<u64>() + BLOCK,
        )?;
        ensure!(place.checksums.get(number).is_none_or(|&sum| sum == crc32fast::hash(&bytes)), "a checksum is wrong");
        Ok(bytes)
    };
    let mut step: StepContent = serde_json::from_slice(&member(0)?)?;
    if wanted.picture && has.picture {
        step.images.picture = member(1)?;
    }
    if wanted.frames && has.frames {
        let first = 1 + usize::from(has.picture);
        step.images.frames = (first..first + recipe.media.frames).map(member).collect::<Result<_>>()?;
        if recipe.has_mp4() {
            step.images.mp4 = member(first + recipe.media.frames)?;
        }
    }
    Ok(step)
}
