//! What a picture or clip looks like from afar: enough to tell blank, frozen and near-identical media.

use image::RgbImage;
use serde::{Deserialize, Serialize};

const SIDE: usize = 12;
pub const THUMBNAIL_BYTES: usize = SIDE * SIDE * 3;

// In levels of 255. Encoding again and resizing move a cell by a few; an object that comes or goes moves one by tens.
const BLANK_SPREAD: u8 = 8;
const FROZEN_CHANGE: u8 = 2;
const SAME_WORST_CELL: f32 = 20.0;
const SAME_MEAN_CELL: f32 = 5.0;

/// The mean RGB of each cell of a 12 x 12 grid.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Thumbnail(#[serde(with = "hex")] Vec<u8>);

impl Thumbnail {
    pub fn of(picture: &RgbImage) -> Self {
        let width = picture.width() as usize;
        let height = picture.height() as usize;
        // A picture smaller than the grid lends each of its pixels to several cells.
        let band = |cell: usize, length: usize| {
            cell * length / SIDE..((cell + 1) * length / SIDE).max(cell * length / SIDE + 1)
        };
        let mut cells = Vec::with_capacity(THUMBNAIL_BYTES);
        for rows in (0..SIDE).map(|cell| band(cell, height)) {
            let mut sums = vec![0u32; 3 * width];
            for row in picture.chunks_exact(3 * width).take(rows.end).skip(rows.start) {
                sums.iter_mut().zip(row).for_each(|(sum, &level)| *sum += u32::from(level));
            }
            for columns in (0..SIDE).map(|cell| band(cell, width)) {
                let total =
                    |channel: usize| columns.clone().map(|column| u64::from(sums[3 * column + channel])).sum::<u64>();
                cells.extend((0..3).map(|channel| (total(channel) / (rows.len() * columns.len()) as u64) as u8));
            }
        }
        Self(cells)
    }

    pub fn levels(&self) -> &[u8] {
        &self.0
    }

    fn is_flat(&self) -> bool {
        (0..3).all(|channel| {
            let levels = || self.0.iter().skip(channel).step_by(3);
            levels().max().zip(levels().min()).is_none_or(|(high, low)| high - low <= BLANK_SPREAD)
        })
    }

    /// Alike in every cell, but for an overall change of brightness. A shared background is not enough.
    fn resembles(&self, other: &Self) -> bool {
        let differences = || self.0.iter().zip(&other.0).map(|(&a, &b)| f32::from(a) - f32::from(b));
        let shift = differences().sum::<f32>() / THUMBNAIL_BYTES as f32;
        let residuals = || differences().map(|difference| (difference - shift).abs());
        shift.abs() <= SAME_WORST_CELL
            && residuals().all(|residual| residual <= SAME_WORST_CELL)
            && residuals().sum::<f32>() <= SAME_MEAN_CELL * THUMBNAIL_BYTES as f32
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Appearance {
    /// A picture's one, or those of a clip's first, middle and last sampled frames.
    pub views: Vec<Thumbnail>,
    /// Every sampled frame is of one flat colour.
    pub is_blank: bool,
    /// No sampled frame differs from the first.
    pub is_frozen: bool,
}

impl Appearance {
    /// Of a picture, or of a clip's sampled frames. There is at least one.
    pub fn of(frames: &[&Thumbnail]) -> Self {
        let is_still =
            |frame: &&Thumbnail| frame.0.iter().zip(&frames[0].0).all(|(a, b)| a.abs_diff(*b) <= FROZEN_CHANGE);
        let mut places = vec![0, frames.len() / 2, frames.len() - 1];
        places.dedup();
        Self {
            views: places.into_iter().map(|place| frames[place].clone()).collect(),
            is_blank: frames.iter().all(|frame| frame.is_flat()),
            is_frozen: frames.len() > 1 && frames.iter().all(is_still),
        }
    }

    pub fn resembles(&self, other: &Self) -> bool {
        self.views.len() == other.views.len() && self.views.iter().zip(&other.views).all(|(a, b)| a.resembles(b))
    }
}
