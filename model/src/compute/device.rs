//! Choosing the device.

use anyhow::{Context, Result, bail};
use tch::Device;

use super::cuda;
use crate::settings::DeviceChoice;

/// A GPU that is present but unusable is an error: training that falls back silently takes a hundred times longer.
pub fn open_device(choice: DeviceChoice) -> Result<Device> {
    open_given(choice, choice.is_gpu())
}

fn open_given(choice: DeviceChoice, has_gpu: bool) -> Result<Device> {
    match choice {
        DeviceChoice::Cuda(number) => cuda::open(number),
        DeviceChoice::Mps if tch::utils::has_mps() => Ok(Device::Mps),
        DeviceChoice::Mps => bail!("--device mps needs a Mac with Apple silicon, and a PyTorch that was made for it"),
        DeviceChoice::Auto if has_gpu => cuda::open(0).context("this machine has an NVIDIA GPU"),
        DeviceChoice::Auto | DeviceChoice::Cpu => Ok(Device::Cpu),
    }
}

/// Names the device for a message, in which it follows "on".
pub fn device_name(device: Device) -> String {
    match device {
        Device::Cpu => "the CPU".into(),
        Device::Cuda(number) => format!("cuda:{number}"),
        other => format!("{other:?}").to_lowercase(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_gpu_is_used_or_refused_with_the_remedy_and_never_passed_over() {
        assert_eq!(open_given(DeviceChoice::Auto, false).unwrap(), Device::Cpu);
        match open_given(DeviceChoice::Auto, true) {
            Ok(device) => assert_eq!(device, Device::Cuda(0)),
            Err(error) => assert!(format!("{error:#}").contains("--device cpu"), "{error:#}"),
        }
    }
}
