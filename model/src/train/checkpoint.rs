//! All that an unfinished run needs, in one file so that it is replaced in one step.

use std::path::Path;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use tch::Tensor;

use super::History;
use crate::weights::TensorFile;

/// The name under which the position's JSON is kept, as bytes.
const POSITION: &str = "position";

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Position {
    /// Updates made so far.
    pub steps: usize,
    /// The updates of the current epoch, and those since the curve's last point.
    pub in_epoch: Losses,
    pub in_point: Losses,
    pub seconds: f64,
    pub seconds_waiting: f64,
    pub history: History,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Losses {
    pub count: usize,
    sum: f64,
}

impl Losses {
    pub fn add(&mut self, loss: f64) {
        self.count += 1;
        self.sum += loss;
    }

    pub fn take_mean(&mut self) -> f64 {
        let Self { count, sum } = std::mem::take(self);
        sum / count as f64
    }
}

pub fn save(path: &Path, mut tensors: Vec<(String, Tensor)>, position: &Position) -> Result<()> {
    tensors.push((POSITION.into(), Tensor::from_slice(&serde_json::to_vec(position)?)));
    TensorFile::write(path, &tensors)
}

/// Overwrites `tensors` with the saved ones.
pub fn restore(path: &Path, tensors: Vec<(String, Tensor)>) -> Result<Position> {
    let file = TensorFile::read(path)?;
    let _guard = tch::no_grad_guard();
    for (name, mut tensor) in tensors {
        tensor.f_copy_(file.get_shaped(&name, &tensor.size())?)?;
    }
    Ok(serde_json::from_slice(&Vec::<u8>::try_from(file.get(POSITION)?)?)?)
}
