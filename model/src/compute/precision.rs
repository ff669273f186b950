//! A device, with the precision of the matrix products on it.

use std::cell::Cell;

use tch::{Device, Kind};

use super::{cuda, shim};
use crate::settings::Precision;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Compute {
    pub device: Device,
    pub uses_bf16: bool,
}

impl Compute {
    pub const CPU: Self = Self { device: Device::Cpu, uses_bf16: false };

    pub fn for_training(device: Device, precision: Precision) -> Self {
        let uses_bf16 = match precision {
            Precision::Auto => matches!(device, Device::Cuda(number) if cuda::has_bf16(number)),
            Precision::Fp32 => false,
            Precision::Bf16 => true,
        };
        Self { device, uses_bf16 }
    }

    /// For the frozen image encoder of a run that trains in `precision`. A CPU keeps to float32, since the run may be
    /// scored on one that would only emulate bfloat16.
    pub fn for_features(device: Device, precision: Precision) -> Self {
        if device == Device::Cpu { Self::CPU } else { Self::for_training(device, precision) }
    }

    /// Runs a forward pass in this precision. Weights, norms and losses stay in float32.
    pub fn forward<T>(self, pass: impl FnOnce() -> T) -> T {
        let _autocast = self.uses_bf16.then(|| Autocast::start(self.device));
        pass()
    }

    /// The dtype of its matrix products.
    pub(crate) fn kind(self) -> Kind {
        if self.uses_bf16 { Kind::BFloat16 } else { Kind::Float }
    }

    /// Whether float32 products may take the tensor cores, which a GPU that has bfloat16 offers as TF32.
    pub(crate) fn has_tf32(self) -> bool {
        self.uses_bf16 && self.device != Device::Cpu
    }

    /// Runs `work` with TF32 allowed, if the device has it. The switch is the whole process's, but the other threads
    /// only encode images, which they do in bfloat16.
    pub(crate) fn with_tf32<T>(self, work: impl FnOnce() -> T) -> T {
        let _allowed = self.has_tf32().then(Tf32::allow);
        work()
    }
}

struct Tf32;

impl Tf32 {
    fn allow() -> Self {
        shim::allow_tf32(true);
        Self
    }
}

impl Drop for Tf32 {
    fn drop(&mut self) {
        shim::allow_tf32(false);
    }
}

/// While it lives, this thread's matrix products on one device run in bfloat16.
struct Autocast(Device);

thread_local!(static IS_AUTOCASTING: Cell<bool> = const { Cell::new(false) });

pub(super) fn is_autocasting() -> bool {
    IS_AUTOCASTING.get()
}

impl Autocast {
    fn start(device: Device) -> Self {
        shim::set_autocast(device, true);
        IS_AUTOCASTING.set(true);
        Self(device)
    }
}

impl Drop for Autocast {
    fn drop(&mut self) {
        shim::set_autocast(self.0, false);
        IS_AUTOCASTING.set(false);
    }
}
