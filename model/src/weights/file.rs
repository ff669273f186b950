//! Files of named tensors.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use serde_json::json;
use tch::{Kind, Tensor};

use super::torch_file;
use crate::compute::to_host;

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
                Ok(Tensor::read_safetensors(path)?)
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

fn size_in_bytes(tensor: &Tensor) -> usize {
    tensor.numel() * tensor.kind().elt_size_in_bytes()
}

/// JSON that says where each tensor lies, padded to a multiple of 8 bytes.
fn safetensors_header(tensors: &[&(String, Tensor)]) -> Result<Vec<u8>> {
    let mut entries = serde_json::Map::new();
    let mut start = 0;
    for (name, tensor) in tensors {
        let dtype = match tensor.kind() {
            Kind::Float => "F32",
            Kind::Half => "F16",
            Kind::BFloat16 => "BF16",
            Kind::Int64 => "I64",
            Kind::Uint8 => "U8",
            other => bail!("tensor {name} holds {other:?}, which hvo does not write"),
        };
        let end = start + size_in_bytes(tensor);
        entries.insert(name.clone(), json!({"dtype": dtype, "shape": tensor.size(), "data_offsets": [start, end]}));
        start = end;
    }
    let mut header = serde_json::to_vec(&entries)?;
    header.resize(header.len().next_multiple_of(8), b' ');
    Ok(header)
}
