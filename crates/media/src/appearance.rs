//! A coarse summary of an image or clip, which is enough to detect blank, frozen and near-duplicate media.

use image::RgbImage;
use serde::{Deserialize, Serialize};

use super::grid::{ColourGrid, Distance, SIDE, Transform, mean_colours};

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

    /// Returns the mean absolute difference of the cells, in 8-bit levels.
    pub fn distance_to(&self, other: &Self) -> f32 {
        let differences = self.cells.iter().zip(&other.cells).map(|(own, other)| f32::from(own.abs_diff(*other)));
        differences.sum::<f32>() / self.cells.len() as f32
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
