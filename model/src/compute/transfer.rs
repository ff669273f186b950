//! Everything that passes between the host and the device.

use tch::kind::Element;
use tch::{Device, Kind, Tensor};

use super::shim;

/// Copies `values` to a flat tensor on `device`. The copy is from pinned memory, and does not block.
pub fn send<T: Element>(values: &[T], device: Device) -> Tensor {
    shim::send(values, device)
}

/// Sends `values` as an int64 tensor, which `index_select` takes.
pub fn indices(values: impl IntoIterator<Item = usize>, device: Device) -> Tensor {
    let values: Vec<i64> = values.into_iter().map(|value| value as i64).collect();
    send(&values, device)
}

/// This blocks, and is for weights, which move once. Pinning them would lock that much host memory for good.
pub fn to_device(tensor: &Tensor, device: Device) -> Tensor {
    tensor.to(device)
}

/// Synchronizes with the device.
pub fn to_host(tensor: &Tensor) -> Tensor {
    tensor.detach().to(Device::Cpu).contiguous()
}

/// Returns all values in row-major order. This synchronizes, so values that are needed together should be one tensor.
pub fn read(tensor: &Tensor) -> Vec<f64> {
    to_host(tensor).to_kind(Kind::Double).view(-1).try_into().expect("a flat tensor of doubles converts")
}

/// Like [`read`].
pub fn read_f32(tensor: &Tensor) -> Vec<f32> {
    to_host(tensor).to_kind(Kind::Float).view(-1).try_into().expect("a flat tensor of floats converts")
}
