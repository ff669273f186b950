//! All that an unfinished run needs, in one file so that it is replaced in one step.

use std::path::Path;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use tch::Tensor;

use super::EpochReport;
use crate::weights::TensorFile;

/// The name under which the position's JSON is kept, as bytes.
const POSITION: &str = "position";

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Position {
    /// Updates made so far.
    pub steps: usize,
    /// Batches done in the current epoch, and the sum of their losses.
    pub batch: usize,
    pub loss_sum: f64,
    /// The finished epochs.
    pub history: Vec<EpochReport>,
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
