//! An image as regions with boxes: a detector's from a file, or else the cells of a grid over an encoder's patches.

use std::path::Path;

use anyhow::Result;
use tch::{Kind, Tensor};

use super::FeatureShape;
use crate::compute::send;
use crate::encoders::RegionFile;
use crate::input::{Media, Packed};
use crate::layers::{Pass, Projection, embedding_table};
use crate::weights::Scope;

const BOX: i64 = RegionFile::BOX as i64;

pub enum RegionReader {
    File { width: i64 },
    Grid { patches: FeatureShape, side: i64 },
}

impl RegionReader {
    pub fn file(path: &Path) -> Result<Self> {
        Ok(Self::File { width: RegionFile::open(path)?.width as i64 })
    }

    pub fn grid(encoder: &Path, side: i64) -> Result<Self> {
        Ok(Self::Grid { patches: FeatureShape::of_patches(encoder)?, side })
    }

    /// The number of features in a region.
    pub fn width(&self) -> i64 {
        match self {
            Self::File { width } => *width,
            Self::Grid { patches, .. } => patches.width,
        }
    }

    pub fn media(&self) -> Media {
        match self {
            Self::File { width } => Media::Features { width: (width + BOX) as usize },
            Self::Grid { patches, .. } => patches.media(),
        }
    }

    /// A sequence of features for each step, and for each row its box: left, top, right and bottom, from 0 to 1.
    pub fn read(&self, media: &Packed) -> (Packed, Tensor) {
        match *self {
            Self::File { width } => (media.with_rows(media.rows.narrow(1, 0, width)), media.rows.narrow(1, width, BOX)),
            Self::Grid { patches, side } => {
                let steps = media.packing.count();
                let across = patches.count.isqrt();
                let maps = media.rows.view([-1, across, across, patches.width]).permute([0, 3, 1, 2]);
                let cells = maps.adaptive_avg_pool2d([side; 2]).permute([0, 2, 3, 1]).reshape([-1, patches.width]);
                let sides = |cell| [cell % side, cell / side, cell % side + 1, cell / side + 1];
                let boxes: Vec<f32> = (0..side * side).flat_map(sides).map(|at| at as f32 / side as f32).collect();
                let boxes = send(&boxes.repeat(steps), cells.device()).view([-1, BOX]);
                (Packed::new(cells, vec![(side * side) as usize; steps]).with_seeds(media.seeds()), boxes)
            }
        }
    }
}

/// Regions as tokens for a text encoder, each with the learned row and column of the cell that holds its centre.
pub struct GridTokens {
    pub reader: RegionReader,
    projection: Projection,
    /// `[side, width]`: of columns, then of rows.
    places: [Tensor; 2],
    dropout: f64,
}

impl GridTokens {
    pub fn new(scope: &Scope, reader: RegionReader, side: i64, width: i64, dropout: f64) -> Result<Self> {
        let table = |name| embedding_table(&scope.at(name), side, width);
        let projection = Projection::new(scope, "projection", reader.width(), width)?;
        Ok(Self { reader, projection, places: [table("columns")?, table("rows")?], dropout })
    }

    /// A sequence for each step.
    pub fn forward(&self, media: &Packed, pass: &Pass) -> Packed {
        let (features, boxes) = self.reader.read(media);
        let place = |axis: i64| {
            let table = &self.places[axis as usize];
            let centres = (boxes.select(1, axis) + boxes.select(1, axis + 2)) / 2.0;
            let side = table.size()[0];
            table.index_select(0, &(centres * side).to_kind(Kind::Int64).clamp_max(side - 1))
        };
        let projected = pass.dropout(self.projection.forward(&features.rows), &features.packing, self.dropout);
        features.with_rows(projected + place(0) + place(1))
    }
}
