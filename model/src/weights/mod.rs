//! A model's named tensors, which are initialized from a seed or loaded strictly from a file.
//!
//! This stands in for tch's `VarStore`, whose loader changes dtypes, broadcasts wrong shapes and skips missing names.

mod file;
mod pickle;
mod stacked;
mod torch_file;

use std::cell::RefCell;
use std::collections::BTreeMap;

use anyhow::Result;
use tch::{Device, Kind, Tensor};

pub use self::file::{TensorFile, write_npy};
use self::stacked::Cast;
pub use self::stacked::Stacked;
use crate::compute::{Compute, to_device};
use crate::random::Rng;

/// The optimizer's parameter groups, each of which has its own learning rate.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ParamGroup {
    Encoder,
    Fusion,
    Ordering,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TensorRole {
    Trainable(ParamGroup),
    /// Part of the model, but never changed.
    Frozen,
    /// Needed only to go on training, such as a queue of negatives.
    TrainingState,
}

#[derive(Clone, Copy, Debug)]
pub enum Init {
    Constant(f32),
    /// Uniform within plus or minus this bound.
    Uniform(f64),
    /// Normal with this standard deviation.
    Normal(f64),
}

/// All the tensors of a model, in the order of their names. They are float32, but for frozen linear layers.
pub struct Weights {
    device: Device,
    /// Without this, frozen linear layers that were published in bfloat16 stay so, which halves their memory.
    frozen_kind: Option<Kind>,
    tensors: RefCell<BTreeMap<String, (TensorRole, Tensor)>>,
    of_linear_layers: RefCell<Vec<Stacked>>,
}

impl Weights {
    pub fn new(device: Device) -> Self {
        Self { device, frozen_kind: None, tensors: RefCell::default(), of_linear_layers: RefCell::default() }
    }

    /// For a frozen model that always runs in `compute`. Its linear layers are kept in that precision.
    pub fn for_inference(compute: Compute) -> Self {
        Self { frozen_kind: Some(compute.kind()), ..Self::new(compute.device) }
    }

    /// Runs a forward pass of training in `compute`'s precision.
    pub fn autocast<T>(&self, compute: Compute, pass: impl FnOnce() -> T) -> T {
        let _cast = compute.uses_bf16.then(|| Cast::of(&self.of_linear_layers.borrow()));
        compute.forward(pass)
    }

    /// For building a model to train.
    pub fn fresh(&self, seed: u64) -> Scope<'_> {
        let role = TensorRole::Trainable(ParamGroup::Ordering);
        let source = Source::Seed(seed);
        Scope { weights: self, prefix: String::new(), role, source, earlier: None, frozen_names: &[] }
    }

    /// For building a model from the file that [`Self::model`] was saved to.
    pub fn saved<'a>(&'a self, file: &'a TensorFile) -> Scope<'a> {
        Scope { role: TensorRole::Frozen, source: Source::File(file, String::new()), ..self.fresh(0) }
    }

    /// Views of the tensors whose role is `wanted`; they share storage with the model.
    pub fn select(&self, wanted: impl Fn(TensorRole) -> bool) -> Vec<(String, Tensor)> {
        let tensors = self.tensors.borrow();
        let chosen = tensors.iter().filter(|(_, (role, _))| wanted(*role));
        chosen.map(|(name, (_, tensor))| (name.clone(), tensor.shallow_clone())).collect()
    }

    pub fn device(&self) -> Device {
        self.device
    }

    /// The state dict that prediction needs.
    pub fn model(&self) -> Vec<(String, Tensor)> {
        self.select(|role| role != TensorRole::TrainingState)
    }

    pub fn learned_count(&self) -> usize {
        self.select(|role| matches!(role, TensorRole::Trainable(_))).iter().map(|(_, tensor)| tensor.numel()).sum()
    }
}

#[derive(Clone)]
enum Source<'a> {
    Seed(u64),
    /// With the scope's prefix in that file.
    File(&'a TensorFile, String),
}

/// A prefix of tensor names from which a layer takes its tensors, like candle's `VarBuilder`.
#[derive(Clone)]
pub struct Scope<'a> {
    weights: &'a Weights,
    prefix: String,
    role: TensorRole,
    source: Source<'a>,
    /// An earlier run's weights, which win over `source` wherever they have the name.
    earlier: Option<&'a TensorFile>,
    frozen_names: &'static [&'static str],
}

impl<'a> Scope<'a> {
    pub fn at(&self, name: impl std::fmt::Display) -> Self {
        let mut inner = self.clone();
        inner.prefix += &format!("{name}.");
        if let Source::File(_, prefix) = &mut inner.source {
            *prefix += &format!("{name}.");
        }
        inner
    }

    pub fn starting_from(self, earlier: Option<&'a TensorFile>) -> Self {
        Self { earlier, ..self }
    }

    /// Freezes the tensors whose names end in one of these, whatever their role would be.
    pub fn freezing(&self, frozen_names: &'static [&'static str]) -> Self {
        Self { frozen_names, ..self.clone() }
    }

    /// Tensors of a saved model stay frozen, whatever their role was in training.
    pub fn with_role(&self, role: TensorRole) -> Self {
        Self { role: if self.role == TensorRole::Frozen { TensorRole::Frozen } else { role }, ..self.clone() }
    }

    /// Loads this scope's tensors from a pretrained file. `known_name` is one of them, and reveals the file's prefix.
    pub fn pretrained(&self, file: &'a TensorFile, known_name: &str) -> Result<Self> {
        Ok(Self { source: Source::File(file, file.prefix_of(known_name)?.to_owned()), ..self.clone() })
    }

    /// Whether the model is being built for training, rather than read back from a finished run.
    pub fn is_fresh(&self) -> bool {
        matches!(self.source, Source::Seed(_))
    }

    /// Whether the scope's file holds `name`.
    pub fn has(&self, name: &str) -> bool {
        matches!(&self.source, Source::File(file, prefix) if file.has(&format!("{prefix}{name}")))
    }

    pub fn device(&self) -> Device {
        self.weights.device
    }

    pub fn tensor(&self, name: &str, shape: &[i64], init: Init) -> Result<Tensor> {
        let values = converted(&self.values(name, shape, init)?, Kind::Float);
        Ok(self.register(name, &to_device(&values, self.device())))
    }

    /// A linear layer's weight or bias, of a tensor of `shape` for each of `names`. `None` stands for zeros.
    pub fn stacked(&self, names: &[Option<&str>], shape: &[i64], init: Init) -> Result<Stacked> {
        let zeros = || Ok(Tensor::zeros(shape, (Kind::Float, Device::Cpu)));
        let values = names.iter().map(|name| name.map_or_else(zeros, |name| self.values(name, shape, init)));
        let values = match &values.collect::<Result<Vec<_>>>()?[..] {
            [only] => only.shallow_clone(),
            several => Tensor::cat(several, 0),
        };
        let values = match (self.role, self.weights.frozen_kind) {
            (TensorRole::Frozen, Some(kind)) => converted(&values, kind),
            (TensorRole::Frozen, None) if values.kind() == Kind::BFloat16 => values,
            _ => converted(&values, Kind::Float),
        };
        let whole = to_device(&values, self.device());
        let chunks = whole.chunk(names.len() as i64, 0).into_iter().zip(names);
        let chunks = chunks.map(|(chunk, name)| name.map(|name| self.register(name, &chunk)).unwrap_or(chunk));
        let stacked = Stacked::new(whole, chunks.collect());
        self.weights.of_linear_layers.borrow_mut().push(stacked.clone());
        Ok(stacked)
    }

    /// Returns the values on the host, in their file's dtype.
    fn values(&self, name: &str, shape: &[i64], init: Init) -> Result<Tensor> {
        let full_name = format!("{}{name}", self.prefix);
        Ok(match (self.earlier.filter(|earlier| earlier.has(&full_name)), &self.source) {
            (Some(earlier), _) => earlier.get_shaped(&full_name, shape)?.shallow_clone(),
            (None, Source::File(file, prefix)) => file.get_shaped(&format!("{prefix}{name}"), shape)?.shallow_clone(),
            // Each name has its own generator, so adding a layer leaves the others' initial values unchanged.
            (None, Source::Seed(seed)) => init.sample(shape, &mut Rng::keyed(*seed, &full_name)),
        })
    }

    fn register(&self, name: &str, values: &Tensor) -> Tensor {
        let full_name = format!("{}{name}", self.prefix);
        let is_frozen = self.frozen_names.iter().any(|end| full_name.ends_with(end));
        let role = if is_frozen { TensorRole::Frozen } else { self.role };
        let tensor = values.detach().set_requires_grad(matches!(role, TensorRole::Trainable(_)));
        let earlier = self.weights.tensors.borrow_mut().insert(full_name, (role, tensor.shallow_clone()));
        assert!(earlier.is_none(), "two tensors are named {}{name}", self.prefix);
        tensor
    }

    /// The tensors made so far from here down, in the order of their names.
    pub fn tensors(&self) -> Vec<Tensor> {
        let all = self.weights.select(|_| true).into_iter();
        all.filter(|(name, _)| name.starts_with(&self.prefix)).map(|(_, tensor)| tensor).collect()
    }
}

/// Always copies. A file's tensors are views of its mapping, whose alignment would change how kernels round.
fn converted(values: &Tensor, kind: Kind) -> Tensor {
    values.to_dtype(kind, false, true)
}

impl Init {
    fn sample(self, shape: &[i64], rng: &mut Rng) -> Tensor {
        let draw = |_| match self {
            Self::Constant(value) => value,
            Self::Uniform(bound) => ((2.0 * rng.unit() - 1.0) * bound) as f32,
            Self::Normal(deviation) => (rng.normal() * deviation) as f32,
        };
        Tensor::from_slice(&(0..shape.iter().product()).map(draw).collect::<Vec<f32>>()).view(shape).copy()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_norms_of_a_pretrained_file_are_renamed() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("model.safetensors");
        let names = ["a.LayerNorm.beta", "gate.beta"];
        TensorFile::write(&path, &names.map(|name| (name.into(), Tensor::from(1.0f32)))).unwrap();
        let own = TensorFile::read(&path).unwrap();
        assert!(names.iter().all(|name| own.has(name)));
        let pretrained = TensorFile::read_pretrained(std::slice::from_ref(&path)).unwrap();
        assert!(pretrained.has("a.LayerNorm.bias") && pretrained.has("gate.beta"));
    }

    #[test]
    fn a_file_reads_as_tch_reads_it_and_no_damage_is_a_panic() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("model.safetensors");
        let tensors = [Kind::Uint8, Kind::BFloat16, Kind::Float]
            .map(|kind| (format!("{kind:?}"), Tensor::arange(3, (kind, Device::Cpu))));
        Tensor::write_safetensors(&tensors, &path).unwrap();
        let file = TensorFile::read(&path).unwrap();
        assert!(tensors.iter().all(|(name, tensor)| file.get(name).unwrap().equal(tensor)));
        let bytes = std::fs::read(&path).unwrap();
        let damaged = folder.path().join("damaged.safetensors");
        for at in 0..bytes.len() {
            std::fs::write(&damaged, &bytes[..at]).unwrap();
            assert!(TensorFile::read(&damaged).is_err(), "{at}");
            std::fs::write(&damaged, [&bytes[..at], b"9", &bytes[at + 1..]].concat()).unwrap();
            TensorFile::read(&damaged).ok();
        }
    }

    #[test]
    fn loading_is_strict_and_keeps_float32() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("model.safetensors");
        TensorFile::write(&path, &[("bert.a.bias".into(), Tensor::ones([1], (Kind::Half, Device::Cpu)))]).unwrap();
        let file = TensorFile::read(&path).unwrap();
        let weights = Weights::new(Device::Cpu);
        let scope = weights.fresh(0).at("text").pretrained(&file, "a.bias").unwrap().at("a");
        let load = |name, size| scope.tensor(name, &[size], Init::Constant(0.0));

        assert!(load("bias", 4).unwrap_err().to_string().contains("has shape [1], not [4]"));
        assert!(load("weight", 1).unwrap_err().to_string().ends_with("has no tensor bert.a.weight"));
        assert_eq!(load("bias", 1).unwrap().kind(), Kind::Float);
        assert_eq!(weights.model()[0].0, "text.a.bias");
    }
}
