//! All that an unfinished run needs, in one file so that it is replaced in one step.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use tch::Tensor;

use super::History;
use crate::weights::TensorFile;

/// The name under which the position's JSON is kept, as bytes.
const POSITION: &str = "position";
/// The extension of a file's list of checksums.
const CHECKSUMS: &str = "crc32";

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
    write_checked(path, &tensors)
}

/// Overwrites `tensors` with the saved ones.
pub fn restore(path: &Path, tensors: Vec<(String, Tensor)>) -> Result<Position> {
    ensure_sound(path)?;
    let file = TensorFile::read(path)?;
    let _guard = tch::no_grad_guard();
    for (name, mut tensor) in tensors {
        tensor.f_copy_(file.get_shaped(&name, &tensor.size())?)?;
    }
    Ok(serde_json::from_slice(&Vec::<u8>::try_from(file.get(POSITION)?)?)?)
}

/// Replaces `path` in one step. Its checksum is first added to a list beside it, so that after a kill at any moment
/// the list has that of whichever file is there.
pub fn write_checked(path: &Path, tensors: &[(String, Tensor)]) -> Result<()> {
    let partial = path.with_extension("partial");
    TensorFile::write(&partial, tensors)?;
    let publish = || {
        File::open(&partial)?.sync_all()?;
        let line = format!("{}\n", checksum_of(&partial)?);
        let mut list = File::options().create(true).append(true).open(path.with_extension(CHECKSUMS))?;
        list.write_all(line.as_bytes())?;
        list.sync_all()?;
        fs::rename(&partial, path)
    };
    publish().with_context(|| format!("cannot write {}", path.display()))
}

/// A run of format 1 has no list.
pub fn ensure_sound(path: &Path) -> Result<()> {
    let Ok(list) = fs::read_to_string(path.with_extension(CHECKSUMS)) else { return Ok(()) };
    let found = checksum_of(path).with_context(|| format!("cannot read {}", path.display()))?;
    ensure!(
        list.lines().any(|line| line == found),
        "{} is damaged. Restore it from a copy, or remove its folder to train again from the start",
        path.display()
    );
    Ok(())
}

/// What [`write_checked`] may leave.
pub fn files_of(path: &Path) -> [PathBuf; 3] {
    [path.to_owned(), path.with_extension("partial"), path.with_extension(CHECKSUMS)]
}

/// CRC-32, which costs a fraction of what writing the file does.
fn checksum_of(path: &Path) -> io::Result<String> {
    let mut reader = BufReader::with_capacity(1 << 20, File::open(path)?);
    let mut hasher = crc32fast::Hasher::new();
    while let bytes @ [_, ..] = reader.fill_buf()? {
        hasher.update(bytes);
        let length = bytes.len();
        reader.consume(length);
    }
    Ok(format!("{:08x}", hasher.finalize()))
}
