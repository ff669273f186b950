//! Choosing the device.

use std::str::FromStr;

use anyhow::{Context, Result, bail};
use tch::Device;

use super::cuda;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DeviceChoice {
    /// CUDA if the machine has an NVIDIA GPU, else the CPU.
    Auto,
    Cpu,
    Cuda(usize),
    /// Apple's GPUs.
    Mps,
}

impl FromStr for DeviceChoice {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let numbered = name.strip_prefix("cuda:").and_then(|number| number.parse::<u8>().ok());
        match (name, numbered) {
            ("auto", _) => Ok(Self::Auto),
            ("cpu", _) => Ok(Self::Cpu),
            ("cuda", _) => Ok(Self::Cuda(0)),
            ("mps", _) => Ok(Self::Mps),
            (_, Some(number)) => Ok(Self::Cuda(number.into())),
            _ => Err("expected auto, cpu, cuda, cuda:N or mps".into()),
        }
    }
}

impl std::fmt::Display for DeviceChoice {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::Cuda(number) => write!(out, "cuda:{number}"),
            other => out.write_str(&format!("{other:?}").to_lowercase()),
        }
    }
}

impl DeviceChoice {
    /// Whether this means a GPU on this machine. It loads nothing, and does not tell whether the GPU works.
    pub fn is_gpu(self) -> bool {
        match self {
            Self::Auto => cuda::machine_has_gpu(),
            Self::Cpu => false,
            Self::Cuda(_) | Self::Mps => true,
        }
    }

    /// A GPU that is present but unusable is an error: training that falls back silently takes a hundred times longer.
    pub fn open(self) -> Result<Device> {
        self.open_given(self.is_gpu())
    }

    fn open_given(self, has_gpu: bool) -> Result<Device> {
        match self {
            Self::Cuda(number) => cuda::open(number),
            Self::Mps if tch::utils::has_mps() => Ok(Device::Mps),
            Self::Mps => bail!("--device mps needs a Mac with Apple silicon, and a PyTorch that was made for it"),
            Self::Auto if has_gpu => cuda::open(0).context("this machine has an NVIDIA GPU"),
            Self::Auto | Self::Cpu => Ok(Device::Cpu),
        }
    }
}

/// As it stands in a sentence, after "on".
pub fn name_of(device: Device) -> String {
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
        assert_eq!(DeviceChoice::Auto.open_given(false).unwrap(), Device::Cpu);
        match DeviceChoice::Auto.open_given(true) {
            Ok(device) => assert_eq!(device, Device::Cuda(0)),
            Err(error) => assert!(format!("{error:#}").contains("--device cpu"), "{error:#}"),
        }
    }
}
