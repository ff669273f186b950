//! What a picture or clip looks like from afar: enough to tell blank, frozen and near-identical media.

use image::RgbImage;
use serde::{Deserialize, Serialize};

use super::view::{Alteration, Misfit, SIDE, View, grid};

// In levels of 255.
const BLANK_SPREAD: u8 = 8;
const FROZEN_CHANGE: u8 = 2;
const NEARLY: u8 = 16;

pub struct Thumbnail {
    /// The mean RGB of each cell of a grid over the whole picture.
    cells: Vec<u8>,
    view: View,
}

impl Thumbnail {
    pub fn of(picture: &RgbImage) -> Self {
        let cells = grid(picture, 0..picture.width() as usize, 0..picture.height() as usize, SIDE);
        Self { cells, view: View::of(picture) }
    }

    /// The mean difference of their cells, in levels of 255.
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
    /// A picture's one, or those of a clip's first, middle and last sampled frames.
    views: Vec<View>,
    /// Every sampled frame is of one flat colour.
    pub is_blank: bool,
    /// No sampled frame differs from the first.
    pub is_frozen: bool,
}

impl Appearance {
    /// Of a picture, or of a clip's sampled frames. There is at least one.
    pub fn of(frames: &[&Thumbnail]) -> Self {
        let is_still =
            |frame: &&Thumbnail| frame.cells.iter().zip(&frames[0].cells).all(|(a, b)| a.abs_diff(*b) <= FROZEN_CHANGE);
        let mut places = vec![0, frames.len() / 2, frames.len() - 1];
        places.dedup();
        Self {
            views: places.into_iter().map(|place| frames[place].view.clone()).collect(),
            is_blank: frames.iter().all(|frame| frame.is_flat()),
            is_frozen: frames.len() > 1 && frames.iter().all(is_still),
        }
    }

    /// As a lost signal or a failed export is.
    pub fn is_black_or_white(&self) -> bool {
        let levels = || self.views.iter().flat_map(|view| view.cells(Alteration::default()));
        let is_still = self.is_frozen || self.views.len() == 1;
        self.is_blank && is_still && [0, 255].into_iter().any(|end| levels().all(|level| level.abs_diff(end) <= NEARLY))
    }

    pub fn middle(&self) -> &View {
        &self.views[self.views.len() / 2]
    }

    /// Whether that one `alteration` of each of its views gives the copy's.
    pub fn gives(&self, copy: &Self, alteration: Alteration) -> bool {
        let fits = |(own, copied): (&View, &View)| {
            Misfit::between(&own.cells(alteration), &copied.cells(Alteration::default())).is_slight()
        };
        self.views.len() == copy.views.len() && self.views.iter().zip(&copy.views).all(fits)
    }
}
