//! Everything that passes between the host and the device.

use tch::kind::Element;
use tch::{Device, Kind, Tensor};

use super::shim;

/// `[values]`. The copy is queued from pinned memory, and the host goes on.
pub fn send<T: Element>(values: &[T], device: Device) -> Tensor {
    shim::send(values, device)
}

/// `[values]`, as `index_select` takes them.
pub fn indices(values: impl IntoIterator<Item = usize>, device: Device) -> Tensor {
    let values: Vec<i64> = values.into_iter().map(|value| value as i64).collect();
    send(&values, device)
}

/// For weights, which move once. Pinning them would lock as much of the host's memory for the rest of the process.
pub fn to_device(tensor: &Tensor, device: Device) -> Tensor {
    tensor.to(device)
}

/// Waits for all that is queued on the device.
pub fn to_host(tensor: &Tensor) -> Tensor {
    tensor.detach().to(Device::Cpu).contiguous()
}

/// All values, row by row. It waits as [`to_host`] does, so what is read together should be one tensor.
pub fn read(tensor: &Tensor) -> Vec<f64> {
    to_host(tensor).to_kind(Kind::Double).view(-1).try_into().expect("a flat tensor of doubles converts")
}

/// Like [`read`].
pub fn read_f32(tensor: &Tensor) -> Vec<f32> {
    to_host(tensor).to_kind(Kind::Float).view(-1).try_into().expect("a flat tensor of floats converts")
}
