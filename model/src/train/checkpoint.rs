//! The state of an unfinished run, in one file so that it is replaced atomically.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::thread::JoinHandle;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use tch::Tensor;

use super::History;
use crate::compute::{Device, to_host};
use crate::weights::TensorFile;

/// The name under which the position's JSON is kept, as bytes.
const POSITION: &str = "position";
/// The extension of a file's list of checksums.
const CHECKSUMS: &str = "crc32";

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct TrainPosition {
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

/// A file to write, and its tensors.
pub type Pending = (PathBuf, Vec<(String, Tensor)>);

pub fn with_position(mut tensors: Vec<(String, Tensor)>, position: &TrainPosition) -> Result<Vec<(String, Tensor)>> {
    tensors.push((POSITION.into(), Tensor::from_slice(&serde_json::to_vec(position)?)));
    Ok(tensors)
}

/// Writes files on a thread of its own, so that a GPU trains on meanwhile.
#[derive(Default)]
pub struct Writer(Option<JoinHandle<Result<()>>>);

impl Writer {
    /// Waits for the earlier files, and starts to write these in order. Their tensors may change once it has returned.
    pub fn write(&mut self, mut files: Vec<Pending>, device: Device) -> Result<()> {
        self.wait()?;
        for (_, tensor) in files.iter_mut().flat_map(|(_, tensors)| tensors) {
            *tensor = to_host(tensor);
        }
        let write_all = move || files.iter().try_for_each(|(path, tensors)| write_checked(path, tensors));
        self.0 = Some(std::thread::spawn(write_all));
        // A CPU's tensors were not copied. A copy would double their memory, and no core is idle to write it.
        if device == Device::Cpu { self.wait() } else { Ok(()) }
    }

    pub fn wait(&mut self) -> Result<()> {
        self.0.take().map_or(Ok(()), |thread| thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    }
}

impl Drop for Writer {
    /// A run that fails still finishes its last checkpoint, before it gives up the lock on its folder.
    fn drop(&mut self) {
        drop(self.0.take().map(JoinHandle::join));
    }
}

/// Overwrites `tensors` with the saved ones.
pub fn restore(path: &Path, tensors: Vec<(String, Tensor)>) -> Result<TrainPosition> {
    verify_checksum(path)?;
    let file = TensorFile::read(path)?;
    let _guard = tch::no_grad_guard();
    for (name, mut tensor) in tensors {
        tensor.f_copy_(file.get_shaped(&name, &tensor.size())?)?;
    }
    Ok(serde_json::from_slice(&Vec::<u8>::try_from(file.get(POSITION)?)?)?)
}

/// Replaces `path` atomically. Its checksum is first appended to a list beside it, so that after a kill at any moment
/// the list covers whichever file is there.
pub fn write_checked(path: &Path, tensors: &[(String, Tensor)]) -> Result<()> {
    let partial = path.with_extension("partial");
    let checksum = TensorFile::write(&partial, tensors)?;
    let publish = || {
        File::open(&partial)?.sync_all()?;
        let line = format!("{checksum:08x}\n");
        let mut list = File::options().create(true).append(true).open(path.with_extension(CHECKSUMS))?;
        list.write_all(line.as_bytes())?;
        list.sync_all()?;
        fs::rename(&partial, path)
    };
    publish().with_context(|| format!("cannot write {}", path.display()))
}

/// A run of format 1 has no list.
pub fn verify_checksum(path: &Path) -> Result<()> {
    let Ok(list) = fs::read_to_string(path.with_extension(CHECKSUMS)) else { return Ok(()) };
    let found = checksum_of(path).with_context(|| format!("cannot read {}", path.display()))?;
    ensure!(
        list.lines().any(|line| line == found),
        "{} is damaged. Restore it from a copy, or remove its folder to train again from the start",
        path.display()
    );
    Ok(())
}

/// The files that [`write_checked`] may leave.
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_has_the_values_of_its_moment_and_a_failure_to_write_is_reported() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("state.safetensors");
        let mut weight = Tensor::from_slice(&[1f32, 2.0, 3.0]);
        let tensors = |weight: &Tensor| vec![("w".to_owned(), weight.shallow_clone())];
        let mut writer = Writer::default();
        let state = with_position(tensors(&weight), &TrainPosition { steps: 7, ..TrainPosition::default() }).unwrap();
        writer.write(vec![(path.clone(), state)], Device::Cpu).unwrap();
        weight *= 2;
        assert_eq!(restore(&path, tensors(&weight)).unwrap().steps, 7);
        assert!(weight.equal(&Tensor::from_slice(&[1f32, 2.0, 3.0])));

        writer.write(vec![(path.join("inside a file"), tensors(&weight))], Device::Mps).unwrap();
        assert!(writer.wait().unwrap_err().to_string().starts_with("cannot write"));
    }
}
