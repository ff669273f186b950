//! An image as a coarse grid of colours without its letterbox bars, for finding resized, mirrored or cropped copies.

use std::ops::Range;
use std::sync::Arc;

use image::RgbImage;
use serde::{Deserialize, Serialize};

/// Grids are compared at this many cells a side, and stored at twice as many so that they can be cropped.
pub const SIDE: usize = 12;
const FINE_SIDE: usize = 2 * SIDE;

// These are in 8-bit levels. Re-encoding and resizing move a cell by a few, and a changed object moves it by tens.
const SAME_WORST_CELL: f32 = 20.0;
const SAME_MEAN_CELL: f32 = 5.0;
/// How far a bar's pixels may be from black or white.
const BAR_NOISE: u8 = 24;
/// The most that a crop takes off one side, as a share of the image.
const MAX_CROP: f32 = 0.15;

/// Stills that differ only by compression stay within this many levels in every fine cell.
const COMPRESSION_NOISE: u8 = 6;

/// A frame as 8 by 8 grey levels, which is small enough to keep for every sampled frame.
pub type Signature = [u8; 64];

/// The mean RGB of each cell, row by row.
pub type Cells = [u8; SIDE * SIDE * 3];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct ColourGrid(Arc<[u8; FINE_SIDE * FINE_SIDE * 3]>);

/// A mirroring and a crop that may have been applied to make a duplicate.
#[derive(Clone, Copy, Default)]
pub struct Transform {
    pub is_mirrored: bool,
    /// The fractions that are cropped from the left, right, top and bottom.
    crop: [f32; 4],
}

impl Transform {
    pub const UNCROPPED: [Self; 2] =
        [Self { is_mirrored: false, crop: [0.0; 4] }, Self { is_mirrored: true, crop: [0.0; 4] }];
}

/// The mean RGB of each cell of a grid over a part of the image.
#[multiversion::multiversion(targets("x86_64+avx2"))]
pub fn mean_colours(image: &RgbImage, columns: Range<usize>, rows: Range<usize>, side: usize) -> Vec<u8> {
    // If the region is smaller than the grid, several cells use the same pixel.
    let band = |cell: usize, whole: &Range<usize>| {
        let [start, end] = [cell, cell + 1].map(|edge| whole.start + edge * whole.len() / side);
        start..end.max(start + 1)
    };
    let width = image.width() as usize;
    let mut cells = Vec::with_capacity(side * side * 3);
    for rows in (0..side).map(|cell| band(cell, &rows)) {
        let mut sums = vec![0u32; 3 * width];
        for row in image.chunks_exact(3 * width).take(rows.end).skip(rows.start) {
            sums.iter_mut().zip(row).for_each(|(sum, &level)| *sum += u32::from(level));
        }
        for columns in (0..side).map(|cell| band(cell, &columns)) {
            let pixels = (rows.len() * columns.len()) as u32;
            let mut totals = [0; 3];
            for column in &sums.as_chunks::<3>().0[columns] {
                totals.iter_mut().zip(column).for_each(|(total, &sum)| *total += sum);
            }
            cells.extend(totals.map(|total| (total / pixels) as u8));
        }
    }
    cells
}

/// In 8-bit levels.
pub fn mean_difference(one: &[u8], other: &[u8]) -> f32 {
    one.iter().zip(other).map(|(a, b)| u32::from(a.abs_diff(*b))).sum::<u32>() as f32 / one.len() as f32
}

/// Returns the rows or columns between black or white bars, or all of them if under a quarter would remain.
fn between_bars<Line: Iterator<Item = [u8; 3]>>(lines: usize, line: impl Fn(u32) -> Line) -> Range<usize> {
    let is_bar = |&at: &usize| {
        [0, 255].into_iter().any(|colour| line(at as u32).flatten().all(|level| level.abs_diff(colour) <= BAR_NOISE))
    };
    let start = (0..lines).take_while(is_bar).count();
    let end = lines - (start..lines).rev().take_while(is_bar).count();
    if 4 * (end - start) < lines { 0..lines } else { start..end }
}

impl ColourGrid {
    pub fn of(image: &RgbImage) -> Self {
        let (width, height) = image.dimensions();
        let columns = between_bars(width as usize, |x| (0..height).map(move |y| image.get_pixel(x, y).0));
        let rows = between_bars(height as usize, |y| (0..width).map(move |x| image.get_pixel(x, y).0));
        Self(Arc::new(mean_colours(image, columns, rows, FINE_SIDE).try_into().expect("the grid has that size")))
    }

    pub fn is_the_same_still_as(&self, other: &Self) -> bool {
        self.0.iter().zip(other.0.iter()).all(|(a, b)| a.abs_diff(*b) <= COMPRESSION_NOISE)
    }

    pub fn signature(&self) -> Signature {
        // A cell of the signature covers 3 by 3 fine cells, which are 27 levels.
        let mut sums = [0u32; 64];
        for (at, &level) in self.0.iter().enumerate() {
            let [row, column] = [at / 3 / FINE_SIDE, at / 3 % FINE_SIDE];
            sums[row / 3 * 8 + column / 3] += u32::from(level);
        }
        sums.map(|sum| ((sum + 13) / 27) as u8)
    }

    pub fn cells(&self, Transform { is_mirrored, crop: [left, right, top, bottom] }: Transform) -> Cells {
        let mut columns = coverage(left, right);
        if is_mirrored {
            columns.reverse();
        }
        let mut cells = [0; _];
        for (cells, rows) in cells.chunks_exact_mut(SIDE * 3).zip(coverage(top, bottom)) {
            let mut line = [0.0; FINE_SIDE * 3];
            for (row, share) in rows {
                let levels = &self.0[row * FINE_SIDE * 3..];
                line.iter_mut().zip(levels).for_each(|(sum, &level)| *sum += share * f32::from(level));
            }
            for (at, cell) in cells.iter_mut().enumerate() {
                let mean: f32 = columns[at / 3].iter().map(|&(column, share)| share * line[3 * column + at % 3]).sum();
                *cell = (mean + 0.5) as u8;
            }
        }
        cells
    }

    /// Searches for the crop that best matches `copy`. It tries centred crops, then moves each side in shrinking steps.
    pub fn crop_towards(&self, copy: &Cells, is_mirrored: bool) -> Transform {
        let tried = |crop| (Distance::between(&self.cells(Transform { is_mirrored, crop }), copy).mean, crop);
        let better = |best: (f32, [f32; 4]), other: (f32, _)| if other.0 < best.0 { other } else { best };
        let mut best =
            [0.03, 0.06, 0.09, 0.12].map(|share| tried([share; 4])).into_iter().fold(tried([0.0; 4]), better);
        for stride in [0.03, 0.03, 0.015, 0.015, 0.007, 0.003] {
            for (side, direction) in (0..4).flat_map(|side| [(side, 1.0), (side, -1.0)]) {
                let mut crop = best.1;
                crop[side] = (crop[side] + direction * stride).clamp(0.0, MAX_CROP);
                best = better(best, tried(crop));
            }
        }
        Transform { is_mirrored, crop: best.1 }
    }
}

/// For each cell along one side, returns the three fine cells that it can overlap, and the weight of each.
fn coverage(cut_before: f32, cut_after: f32) -> [[(usize, f32); 3]; SIDE] {
    let length = (1.0 - cut_before - cut_after) * FINE_SIDE as f32 / SIDE as f32;
    std::array::from_fn(|cell| {
        let start = cut_before * FINE_SIDE as f32 + cell as f32 * length;
        [0, 1, 2].map(|offset| {
            let fine = start as usize + offset;
            let overlap = (start + length).min(fine as f32 + 1.0) - start.max(fine as f32);
            (fine.min(FINE_SIDE - 1), overlap.max(0.0) / length)
        })
    })
}

/// The mean and the worst difference between two grids' cells, after removing a uniform change of brightness.
#[derive(Clone, Copy)]
pub struct Distance {
    pub mean: f32,
    worst: f32,
}

impl Distance {
    pub fn between(one: &Cells, other: &Cells) -> Self {
        let differences = || one.iter().zip(other).map(|(&a, &b)| i32::from(a) - i32::from(b));
        let shift = (differences().sum::<i32>() as f32 / one.len() as f32).round() as i32;
        let residuals = || differences().map(|difference| (difference - shift).abs());
        let worst = residuals().fold(shift.abs(), i32::max) as f32;
        Self { mean: residuals().sum::<i32>() as f32 / one.len() as f32, worst }
    }

    /// Whether every cell is similar, so that a shared background is not enough.
    pub fn is_small(self) -> bool {
        self.worst <= SAME_WORST_CELL && self.mean <= SAME_MEAN_CELL
    }
}

impl From<ColourGrid> for String {
    fn from(grid: ColourGrid) -> Self {
        hex::encode(*grid.0)
    }
}

impl TryFrom<String> for ColourGrid {
    type Error = hex::FromHexError;

    fn try_from(digits: String) -> Result<Self, Self::Error> {
        let mut levels = [0; _];
        hex::decode_to_slice(digits, &mut levels).map(|()| Self(Arc::new(levels)))
    }
}
