//! A picture as regions with boxes: a detector's from a file, or else the cells of a grid over an encoder's patches.

use std::path::Path;

use anyhow::Result;
use tch::{Device, Kind, Tensor};

use super::Frames;
use crate::encoders::RegionFile;
use crate::layers::{Packed, Pass, Projection, embedding_table};
use crate::methods::{Step, stack_features};
use crate::settings::Visual;
use crate::weights::Scope;

const BOX: i64 = RegionFile::BOX as i64;

pub enum RegionReader {
    File { width: i64, device: Device },
    Grid { patches: Frames, side: i64 },
}

impl RegionReader {
    pub fn file(path: &Path, device: Device) -> Result<Self> {
        Ok(Self::File { width: RegionFile::open(path)?.width as i64, device })
    }

    pub fn grid(encoder: &Path, side: i64, device: Device) -> Result<Self> {
        Ok(Self::Grid { patches: Frames::of(encoder, Visual::Patches, device)?, side })
    }

    /// Of a region's features.
    pub fn width(&self) -> i64 {
        match self {
            Self::File { width, .. } => *width,
            Self::Grid { patches, .. } => patches.shape.width,
        }
    }

    /// A sequence of features for each step, and for each row its box: left, top, right and bottom, from 0 to 1.
    pub fn read(&self, steps: &[&Step]) -> (Packed, Tensor) {
        match *self {
            Self::File { width, device } => {
                let rows = stack_features(steps.iter().copied(), device).view([-1, width + BOX]);
                let counts = steps.iter().map(|step| step.features.len() / (width + BOX) as usize);
                (Packed::new(rows.narrow(1, 0, width), counts), rows.narrow(1, width, BOX))
            }
            Self::Grid { patches, side } => {
                let (across, width) = (patches.shape.count.isqrt(), patches.shape.width);
                let maps = patches.pack(steps).rows.view([-1, across, across, width]).permute([0, 3, 1, 2]);
                let cells = maps.adaptive_avg_pool2d([side; 2]).permute([0, 2, 3, 1]).reshape([-1, width]);
                let sides = |cell| [cell % side, cell / side, cell % side + 1, cell / side + 1];
                let boxes: Vec<f32> = (0..side * side).flat_map(sides).map(|at| at as f32 / side as f32).collect();
                let boxes =
                    Tensor::from_slice(&boxes).to(cells.device()).view([-1, BOX]).repeat([steps.len() as i64, 1]);
                (Packed::new(cells, vec![(side * side) as usize; steps.len()]), boxes)
            }
        }
    }
}

/// Regions as tokens for a text encoder, each with the learned row and column of the cell that holds its centre.
pub struct GridTokens {
    reader: RegionReader,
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
    pub fn forward(&self, steps: &[&Step], pass: &Pass) -> Packed {
        let (features, boxes) = self.reader.read(steps);
        let place = |axis: i64| {
            let table = &self.places[axis as usize];
            let (centres, side) = ((boxes.select(1, axis) + boxes.select(1, axis + 2)) / 2.0, table.size()[0]);
            table.index_select(0, &(centres * side).to_kind(Kind::Int64).clamp_max(side - 1))
        };
        features.with_rows(pass.dropout(self.projection.forward(&features.rows), self.dropout) + place(0) + place(1))
    }
}
