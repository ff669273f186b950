//! Where a model runs, and in what precision.

use std::path::Path;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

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
    /// Returns the GPU `by` places after this one. All processes share one CPU.
    pub fn offset(self, by: usize) -> Self {
        match self {
            Self::Cuda(number) => Self::Cuda(number + by),
            Self::Auto if self.is_gpu() => Self::Cuda(by),
            other => other,
        }
    }

    /// Whether this means a GPU on this machine. It loads nothing, and does not tell whether the GPU works.
    pub fn is_gpu(self) -> bool {
        match self {
            Self::Auto => has_gpu(Path::new("/"), std::env::var("CUDA_VISIBLE_DEVICES").ok().as_deref()),
            Self::Cpu => false,
            Self::Cuda(_) | Self::Mps => true,
        }
    }
}

/// Asks the kernel rather than CUDA, which reports a broken installation as "no devices".
fn has_gpu(root: &Path, visible_devices: Option<&str>) -> bool {
    if visible_devices.is_some_and(|list| matches!(list.trim(), "" | "-1")) {
        return false;
    }
    let is_gpu = |card: &Path| {
        let starts = |file, text| std::fs::read_to_string(card.join(file)).is_ok_and(|id| id.starts_with(text));
        starts("vendor", "0x10de") && starts("class", "0x03")
    };
    // The PCI bus shows a card without a driver; the device nodes show one in a container or under WSL.
    ["dev/nvidiactl", "usr/lib/wsl/lib/libcuda.so.1"].iter().any(|file| root.join(file).exists())
        || root.join("sys/bus/pci/devices").read_dir().into_iter().flatten().flatten().any(|card| is_gpu(&card.path()))
}

/// The precision of matrix products in training. Weights, the optimizer and scoring always use float32.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Precision {
    /// bfloat16 on a GPU that has it.
    Auto,
    Fp32,
    Bf16,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_card_is_seen_without_its_driver_unless_the_user_hides_it() {
        let root = tempfile::tempdir().unwrap();
        let card = root.path().join("sys/bus/pci/devices/0000:01:00.0");
        std::fs::create_dir_all(&card).unwrap();
        std::fs::write(card.join("vendor"), "0x10de\n").unwrap();
        std::fs::write(card.join("class"), "0x040300\n").unwrap();
        assert!(!has_gpu(root.path(), None), "an audio device is no GPU");
        std::fs::write(card.join("class"), "0x030200\n").unwrap();
        assert!(has_gpu(root.path(), None));
        assert!(has_gpu(root.path(), Some("0")));
        assert!(!has_gpu(root.path(), Some("")));
    }
}
