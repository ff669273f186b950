//! A detector's regions, from a safetensors file with `NAME.features` and `NAME.boxes` for each image.
//!
//! Such a file can be far larger than memory, so only its header is kept, and an image is read when it is asked for.

use std::collections::HashMap;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

/// The limit of the format itself.
const MAX_HEADER_BYTES: u64 = 100_000_000;
const MAX_REGIONS: usize = 256;
const MAX_WIDTH: usize = 1 << 14;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Entry {
    dtype: String,
    shape: Vec<usize>,
    data_offsets: [u64; 2],
}

pub struct RegionFile {
    path: PathBuf,
    file: File,
    entries: HashMap<String, Entry>,
    data_start: u64,
    /// The number of features in a region.
    pub width: usize,
}

impl RegionFile {
    /// Left, top, right and bottom, as shares of the image's sides.
    pub const BOX: usize = 4;

    pub fn open(path: &Path) -> Result<Self> {
        let open = || {
            let file = File::open(path)?;
            let mut length = [0; 8];
            let length = file.read_exact_at(&mut length, 0).map(|()| u64::from_le_bytes(length));
            let length =
                length.ok().filter(|&length| length <= MAX_HEADER_BYTES).context("it is no safetensors file")?;
            let mut header = vec![0; length as usize];
            file.read_exact_at(&mut header, 8)?;
            let entries: HashMap<String, Entry> = serde_json::from_slice(&header)?;
            let features = entries.iter().filter(|(name, _)| name.ends_with(".features"));
            let (_, first) = features.min_by_key(|(name, _)| *name).context("it has no tensor named NAME.features")?;
            let width = first.shape.last().copied().unwrap_or(0);
            ensure!((1..=MAX_WIDTH).contains(&width), "a region has {width} features, and may have 1 to {MAX_WIDTH}");
            Ok(Self { path: path.to_owned(), file, entries, data_start: 8 + length, width })
        };
        open().with_context(|| format!("cannot read the regions in {}", path.display()))
    }

    /// Returns each region's features, followed by its box.
    pub fn of(&self, image: &str) -> Result<Vec<f32>> {
        let read = || {
            let features = self.matrix(&format!("{image}.features"), self.width)?;
            let boxes = self.matrix(&format!("{image}.boxes"), Self::BOX)?;
            ensure!(features.len() / self.width == boxes.len() / Self::BOX, "{image} needs one box for each region");
            ensure!(boxes.iter().all(|side| (0.0..=1.0).contains(side)), "{image}.boxes must be from 0 to 1");
            let regions = features.chunks(self.width).zip(boxes.chunks(Self::BOX));
            Ok(regions.flat_map(|(features, sides)| features.iter().chain(sides)).copied().collect())
        };
        read().with_context(|| format!("in {}", self.path.display()))
    }

    fn matrix(&self, name: &str, width: usize) -> Result<Vec<f32>> {
        let Entry { dtype, shape, data_offsets: [start, end] } =
            self.entries.get(name).with_context(|| format!("there is no tensor {name}"))?;
        ensure!(
            dtype == "F32" && matches!(shape[..], [1..=MAX_REGIONS, columns] if columns == width),
            "{name} is {dtype} of shape {shape:?}, and must be F32 of shape [1 to {MAX_REGIONS}, {width}]"
        );
        let mut bytes = vec![0; 4 * shape[0] * width];
        let is_whole = end.checked_sub(*start) == Some(bytes.len() as u64)
            && self.file.read_exact_at(&mut bytes, self.data_start.saturating_add(*start)).is_ok();
        ensure!(is_whole, "{name} is cut short");
        let values: Vec<f32> = bytes.as_chunks().0.iter().copied().map(f32::from_le_bytes).collect();
        ensure!(values.iter().all(|value| value.is_finite()), "{name} holds a value that is no number");
        Ok(values)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::random::Rng;
    use crate::weights::TensorFile;
    use tch::Tensor;

    fn write(path: &Path) {
        let tensor =
            |name: &str, values: &[f32], width| (name.to_owned(), Tensor::from_slice(values).view([-1, width]));
        let tensors = [
            tensor("a.features", &[1.0, 2.0, 3.0, 4.0], 2),
            tensor("a.boxes", &[0.0, 0.0, 0.5, 0.5, 0.5, 0.5, 1.0, 1.0], 4),
            tensor("pixels.features", &[1.0, 2.0], 2),
            tensor("pixels.boxes", &[0.0, 0.0, 320.0, 240.0], 4),
            tensor("wide.features", &[1.0, 2.0, 3.0], 3),
            tensor("void.features", &[1.0, f32::NAN], 2),
        ];
        TensorFile::write(path, &tensors).unwrap();
    }

    #[test]
    fn an_image_gets_its_own_regions_and_a_fault_is_named() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("regions.safetensors");
        write(&path);
        let file = RegionFile::open(&path).unwrap();
        assert_eq!(file.of("a").unwrap(), [1.0, 2.0, 0.0, 0.0, 0.5, 0.5, 3.0, 4.0, 0.5, 0.5, 1.0, 1.0]);
        for (image, fault) in
            [("b", "no tensor b.features"), ("pixels", "from 0 to 1"), ("wide", "shape [1, 3]"), ("void", "no number")]
        {
            assert!(format!("{:#}", file.of(image).unwrap_err()).contains(fault), "{image}");
        }
    }

    #[test]
    fn a_damaged_file_is_refused_or_gives_whole_regions() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("regions.safetensors");
        write(&path);
        let intact = std::fs::read(&path).unwrap();
        let mut rng = Rng::new(1);
        for _ in 0..1_000 {
            let mut bytes = intact.clone();
            bytes[rng.below(intact.len())] = b"0129[],\xff"[rng.below(8)];
            bytes.truncate(intact.len() - rng.below(2) * rng.below(intact.len()));
            std::fs::write(&path, bytes).unwrap();
            if let Ok((width, regions)) = RegionFile::open(&path).and_then(|file| Ok((file.width, file.of("a")?))) {
                assert!(regions.len() % (width + RegionFile::BOX) == 0 && regions.iter().all(|x| x.is_finite()));
            }
        }
    }
}
