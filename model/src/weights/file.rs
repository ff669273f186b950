//! Files of named tensors.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::fs::File;
use std::io::{Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;
use serde_json::{Value, json};
use tch::{Device, Kind, Tensor};

use super::torch_file;
use crate::compute::to_host;

/// The limit that safetensors sets.
const MAX_HEADER_BYTES: u64 = 100_000_000;
const DTYPES: [(&str, Kind); 10] = [
    ("F64", Kind::Double),
    ("F32", Kind::Float),
    ("F16", Kind::Half),
    ("BF16", Kind::BFloat16),
    ("I64", Kind::Int64),
    ("I32", Kind::Int),
    ("I16", Kind::Int16),
    ("I8", Kind::Int8),
    ("U8", Kind::Uint8),
    ("BOOL", Kind::Bool),
];

pub struct TensorFile {
    path: PathBuf,
    tensors: HashMap<String, Tensor>,
}

/// Writes float32 values as NumPy's own file.
pub fn write_npy(path: &Path, values: &[f32], shape: &[i64]) -> Result<()> {
    let written = Tensor::from_slice(values).f_view(shape).and_then(|array| array.write_npy(path));
    written.with_context(|| format!("cannot write {}", path.display()))
}

impl TensorFile {
    /// PyTorch's own format if the name ends in `.bin`, and otherwise safetensors.
    pub fn read(path: &Path) -> Result<Self> {
        let read = || {
            if path.extension().is_some_and(|extension| extension == "bin") {
                torch_file::read(&std::fs::read(path)?)
            } else {
                map_safetensors(path)
            }
        };
        let tensors = read().with_context(|| format!("cannot read {}", path.display()))?;
        Ok(Self { path: path.to_owned(), tensors: tensors.into_iter().collect() })
    }

    /// For weights that hvo did not write, in one file or in those that follow their index. BERT's first checkpoints
    /// kept TensorFlow's names for a norm's tensors.
    pub fn read_pretrained(files: &[PathBuf]) -> Result<Self> {
        let path = files[0].clone();
        let mut tensors = HashMap::new();
        for part in files.iter().filter(|file| file.extension().is_none_or(|extension| extension != "json")) {
            tensors.extend(Self::read(part)?.tensors);
        }
        let modern = |name: String| {
            name.replace("LayerNorm.gamma", "LayerNorm.weight").replace("LayerNorm.beta", "LayerNorm.bias")
        };
        Ok(Self { path, tensors: tensors.into_iter().map(|(name, tensor)| (modern(name), tensor)).collect() })
    }

    /// Writes safetensors, and returns the file's CRC-32. The safetensors crate cannot show its bytes to a hasher.
    pub fn write(path: &Path, tensors: &[(String, Tensor)]) -> Result<u32> {
        let mut tensors: Vec<_> = tensors.iter().collect();
        // With the widest elements first, every tensor is aligned.
        tensors.sort_by_key(|(name, tensor)| (Reverse(tensor.kind().elt_size_in_bytes()), name));
        let write = || {
            let mut file = File::create(path)?;
            let mut checksum = crc32fast::Hasher::new();
            let mut append = |bytes: &[u8]| {
                checksum.update(bytes);
                file.write_all(bytes)
            };
            let header = safetensors_header(&tensors)?;
            append(&(header.len() as u64).to_le_bytes())?;
            append(&header)?;
            let mut bytes = Vec::new();
            for (_, tensor) in tensors {
                bytes.resize(size_in_bytes(tensor), 0);
                to_host(tensor).f_copy_data_u8(&mut bytes, tensor.numel())?;
                append(&bytes)?;
            }
            anyhow::Ok(checksum.finalize())
        };
        write().with_context(|| format!("cannot write {}", path.display()))
    }

    pub fn has(&self, name: &str) -> bool {
        self.tensors.contains_key(name)
    }

    pub fn get(&self, name: &str) -> Result<&Tensor> {
        self.tensors.get(name).with_context(|| format!("{} has no tensor {name}", self.path.display()))
    }

    pub fn get_shaped(&self, name: &str, shape: &[i64]) -> Result<&Tensor> {
        let tensor = self.get(name)?;
        let found = tensor.size();
        ensure!(found == shape, "tensor {name} in {} has shape {found:?}, not {shape:?}", self.path.display());
        Ok(tensor)
    }

    /// What precedes `name` in this file: a model saved with a task's head has a prefix such as `bert.`.
    pub(super) fn prefix_of(&self, name: &str) -> Result<&str> {
        let prefixes = self.tensors.keys().filter_map(|key| key.strip_suffix(name));
        let shortest =
            prefixes.filter(|prefix| prefix.is_empty() || prefix.ends_with('.')).min_by_key(|p| (p.len(), *p));
        shortest.with_context(|| format!("{} has no tensor {name}", self.path.display()))
    }
}

/// Returns views of the file, which is mapped into memory. tch's reader would hold every byte twice.
fn map_safetensors(path: &Path) -> Result<Vec<(String, Tensor)>> {
    #[derive(Deserialize)]
    struct Entry {
        dtype: String,
        shape: Vec<i64>,
        data_offsets: [u64; 2],
    }
    const DAMAGED: &str = "it is not safetensors, or is cut short";
    let mut file = File::open(path)?;
    let file_bytes = file.metadata()?.len();
    let mut length = [0; 8];
    file.read_exact(&mut length).context(DAMAGED)?;
    let header_bytes = u64::from_le_bytes(length);
    ensure!(header_bytes <= MAX_HEADER_BYTES.min(file_bytes - 8), DAMAGED);
    let header = std::io::read_to_string(file.take(header_bytes)).context(DAMAGED)?;
    let mut entries: HashMap<String, Value> = serde_json::from_str(&header).context(DAMAGED)?;
    entries.remove("__metadata__");

    let name = path.to_str().context("its path is not UTF-8")?;
    let mapped = Tensor::f_from_file(name, false, file_bytes as i64, (Kind::Uint8, Device::Cpu))?;
    let view = |(name, entry): (String, Value)| {
        let Entry { dtype, shape, data_offsets: [start, end] } = Entry::deserialize(entry).context(DAMAGED)?;
        let known = DTYPES.iter().find(|(known, _)| *known == dtype);
        let &(_, kind) = known.with_context(|| format!("tensor {name} holds {dtype}, which hvo does not read"))?;
        ensure!(start <= end && end <= file_bytes - 8 - header_bytes, DAMAGED);
        let first = 8 + header_bytes + start;
        let bytes = mapped.f_narrow(0, first as i64, (end - start) as i64)?;
        let is_aligned = first.is_multiple_of(kind.elt_size_in_bytes() as u64);
        let bytes = if is_aligned { bytes } else { bytes.copy() };
        Ok((name, bytes.f_view_dtype(kind).and_then(|values| values.f_view(&shape[..])).context(DAMAGED)?))
    };
    entries.into_iter().map(view).collect()
}

fn size_in_bytes(tensor: &Tensor) -> usize {
    tensor.numel() * tensor.kind().elt_size_in_bytes()
}

/// JSON that says where each tensor lies, padded to a multiple of 8 bytes.
fn safetensors_header(tensors: &[&(String, Tensor)]) -> Result<Vec<u8>> {
    let mut entries = serde_json::Map::new();
    let mut start = 0;
    for (name, tensor) in tensors {
        let Some((dtype, _)) = DTYPES.iter().find(|(_, kind)| *kind == tensor.kind()) else {
            bail!("tensor {name} holds {:?}, which hvo does not write", tensor.kind())
        };
        let end = start + size_in_bytes(tensor);
        entries.insert(name.clone(), json!({"dtype": dtype, "shape": tensor.size(), "data_offsets": [start, end]}));
        start = end;
    }
    let mut header = serde_json::to_vec(&entries)?;
    header.resize(header.len().next_multiple_of(8), b' ');
    Ok(header)
}
