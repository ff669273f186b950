//! A coarse summary of an image or clip, which is enough to detect blank, frozen and near-duplicate media.

use anyhow::Result;
use hvo_core::continuity;
use image::RgbImage;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::grid::{ColourGrid, Distance, SIDE, Signature, Transform, mean_colours};
use super::images::from_jpeg;

// These tolerances are in 8-bit levels.
const BLANK_SPREAD: u8 = 8;
const FROZEN_CHANGE: u8 = 2;
const NEARLY: u8 = 16;

pub struct Thumbnail {
    cells: Vec<u8>,
    grid: ColourGrid,
}

impl Thumbnail {
    pub fn of(image: &RgbImage) -> Self {
        let cells = mean_colours(image, 0..image.width() as usize, 0..image.height() as usize, SIDE);
        Self { cells, grid: ColourGrid::of(image) }
    }

    fn is_flat(&self) -> bool {
        (0..3).all(|channel| {
            let levels = || self.cells.iter().skip(channel).step_by(3);
            levels().max().zip(levels().min()).is_none_or(|(high, low)| high - low <= BLANK_SPREAD)
        })
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Appearance {
    /// An image has one grid. A clip has those of its first, middle and last sampled frames.
    #[serde(rename = "views")]
    grids: Vec<ColourGrid>,
    /// The [`Signature`] of each sampled frame, one after the other.
    #[serde(with = "hex")]
    signatures: Vec<u8>,
    /// Every sampled frame is of one flat colour.
    pub is_blank: bool,
    /// No sampled frame differs from the first.
    pub is_frozen: bool,
}

impl Appearance {
    /// `frames` holds one image, or a clip's sampled frames. It must not be empty.
    pub fn of(frames: &[&Thumbnail]) -> Self {
        let is_still =
            |frame: &&Thumbnail| frame.cells.iter().zip(&frames[0].cells).all(|(a, b)| a.abs_diff(*b) <= FROZEN_CHANGE);
        let mut indices = vec![0, frames.len() / 2, frames.len() - 1];
        indices.dedup();
        Self {
            grids: indices.into_iter().map(|index| frames[index].grid.clone()).collect(),
            signatures: frames.iter().flat_map(|frame| frame.grid.signature()).collect(),
            is_blank: frames.iter().all(|frame| frame.is_flat()),
            is_frozen: frames.len() > 1 && frames.iter().all(is_still),
        }
    }

    /// Whether it is black or white throughout, as after a lost signal or a failed export.
    pub fn is_black_or_white(&self) -> bool {
        let levels = || self.grids.iter().flat_map(|grid| grid.cells(Transform::default()));
        let is_still = self.is_frozen || self.grids.len() == 1;
        self.is_blank && is_still && [0, 255].into_iter().any(|end| levels().all(|level| level.abs_diff(end) <= NEARLY))
    }

    pub fn signatures(&self) -> &[Signature] {
        self.signatures.as_chunks().0
    }

    /// Whether the two differ by no more than compression explains.
    pub fn looks_the_same_as(&self, other: &Self) -> bool {
        let mut grids = self.grids.iter().zip(&other.grids);
        self.grids.len() == other.grids.len() && grids.all(|(own, other)| own.is_the_same_still_as(other))
    }

    pub fn middle(&self) -> &ColourGrid {
        &self.grids[self.grids.len() / 2]
    }

    /// Whether applying `transform` to each of its grids gives the grids of `copy`.
    pub fn matches_after(&self, copy: &Self, transform: Transform) -> bool {
        let fits = |(own, copied): (&ColourGrid, &ColourGrid)| {
            Distance::between(&own.cells(transform), &copied.cells(Transform::default())).is_small()
        };
        self.grids.len() == copy.grids.len() && self.grids.iter().zip(&copy.grids).all(fits)
    }
}

/// Scales the JPEGs that [`continuity::ClipEnds::frames_among`] picks to the pixels that `ClipEnds::new` takes.
pub fn thumbnails_of_ends(jpegs: [&[u8]; 4]) -> Result<Vec<u8>> {
    let mut rgb = Vec::new();
    for (repeats, jpeg) in jpegs.into_iter().dedup_with_count() {
        let image = from_jpeg(jpeg)?;
        let [columns, rows] = [image.width(), image.height()].map(|side| 0..side as usize);
        rgb.extend(mean_colours(&image, columns, rows, continuity::Thumbnail::SIDE).repeat(repeats));
    }
    Ok(rgb)
}
