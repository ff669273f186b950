//! Choosing the device, and turning libtorch's failures into errors.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::str::FromStr;

use anyhow::{Result, anyhow, bail, ensure};
use tch::{Cuda, Kind, Tensor};

pub use tch::Device;

pub use crate::shim::tune_process;
use crate::shim::{compute_capability, load_cuda_backend};

const USE_THE_CPU: &str = "or pass --device cpu";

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
    /// A GPU that is present but unusable is an error: training that falls back silently takes a hundred times longer.
    pub fn open(self) -> Result<Device> {
        let visible = std::env::var("CUDA_VISIBLE_DEVICES").ok();
        self.open_given(has_nvidia_gpu(Path::new("/"), visible.as_deref()))
    }

    fn open_given(self, has_gpu: bool) -> Result<Device> {
        match self {
            Self::Cuda(number) => open_cuda(number),
            Self::Mps if tch::utils::has_mps() => Ok(Device::Mps),
            Self::Mps => bail!("--device mps needs a Mac with Apple silicon, and a PyTorch that was made for it"),
            Self::Auto if has_gpu => open_cuda(0).map_err(|error| error.context("this machine has an NVIDIA GPU")),
            Self::Auto | Self::Cpu => Ok(Device::Cpu),
        }
    }
}

/// Asks the kernel rather than CUDA, which reports a broken set-up as "no devices".
fn has_nvidia_gpu(root: &Path, visible_devices: Option<&str>) -> bool {
    if visible_devices.is_some_and(|list| matches!(list.trim(), "" | "-1")) {
        return false;
    }
    let is_gpu = |card: std::fs::DirEntry| {
        let starts = |file, text| std::fs::read_to_string(card.path().join(file)).is_ok_and(|id| id.starts_with(text));
        starts("vendor", "0x10de") && starts("class", "0x03")
    };
    // The PCI bus shows a card without a driver; the device nodes show one in a container or under WSL.
    ["dev/nvidiactl", "usr/lib/wsl/lib/libcuda.so.1"].iter().any(|file| root.join(file).exists())
        || root.join("sys/bus/pci/devices").read_dir().is_ok_and(|cards| cards.flatten().any(is_gpu))
}

fn open_cuda(number: usize) -> Result<Device> {
    if let Err(cause) = load_cuda_backend() {
        bail!(
            "CUDA cannot be used: libtorch's CUDA library does not load ({cause}). \
             Build with a CUDA build of PyTorch 2.11.0 (`make build PYTORCH=python`), {USE_THE_CPU}"
        );
    }
    let count = guarded(|| Ok(Cuda::device_count()))?;
    ensure!(
        count > 0,
        "CUDA cannot be used: it finds no GPU. Check `nvidia-smi`: the default PyTorch needs a driver for CUDA 13. \
         Update the driver, build with a PyTorch 2.11.0 made for yours (`make build PYTORCH=python`), {USE_THE_CPU}"
    );
    ensure!((number as i64) < count, "there is no cuda:{number}: CUDA finds {count} GPUs, numbered from 0");
    let device = Device::Cuda(number);
    // Counting devices succeeds even where libtorch has no kernels for the card.
    multiply_on(device).map(|_| device).map_err(|cause| {
        anyhow!(
            "CUDA cannot be used: {}. Build with a PyTorch 2.11.0 that supports this GPU \
             (`make build PYTORCH=python`), {USE_THE_CPU}",
            first_line(&cause.to_string())
        )
    })
}

fn multiply_on(device: Device) -> Result<f64, tch::TchError> {
    Tensor::f_ones([8, 8], (Kind::Float, device)).and_then(|x| x.f_matmul(&x)?.f_double_value(&[0, 0]))
}

/// Returns the number of threads that libtorch uses.
pub fn try_the_cpu() -> Result<i32> {
    ensure!(multiply_on(Device::Cpu)? == 8.0, "libtorch multiplies wrongly");
    Ok(tch::get_num_threads())
}

/// Whether matrix products in bfloat16 are native, as they are from Ampere on. Most CPUs emulate them slowly.
pub fn has_fast_bf16(device: Device) -> bool {
    matches!(device, Device::Cuda(number) if compute_capability(number) >= Some(8))
}

/// Runs `work`, in which tch reports a failure of libtorch, such as lack of memory, by panicking.
pub fn guarded<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        let Some(cause) = panic.downcast_ref::<String>().and_then(|message| torch_failure(message)) else {
            std::panic::resume_unwind(panic)
        };
        if cause.contains("out of memory") || cause.contains("can't allocate memory") {
            bail!(
                "out of memory: lower train.batch and raise train.accumulate to match, lower inputs.max_tokens, or \
                 take a smaller pipeline ({cause})"
            );
        }
        bail!("libtorch failed: {cause}")
    })
}

/// libtorch's own words, if `panic_message` is that of tch unwrapping one of its errors.
pub fn torch_failure(panic_message: &str) -> Option<&str> {
    let (_, cause) = panic_message.split_once("Torch(\"")?;
    cause.split("\\n").next()
}

fn first_line(text: &str) -> &str {
    text.lines().next().unwrap_or_default()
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
        assert!(!has_nvidia_gpu(root.path(), None), "an audio device is no GPU");
        std::fs::write(card.join("class"), "0x030200\n").unwrap();
        assert!(has_nvidia_gpu(root.path(), None));
        assert!(has_nvidia_gpu(root.path(), Some("0")));
        assert!(!has_nvidia_gpu(root.path(), Some("")));
    }

    #[test]
    fn a_gpu_is_used_or_refused_with_the_remedy_and_never_passed_over() {
        assert_eq!(DeviceChoice::Auto.open_given(false).unwrap(), Device::Cpu);
        match DeviceChoice::Auto.open_given(true) {
            Ok(device) => assert_eq!(device, Device::Cuda(0)),
            Err(error) => assert!(format!("{error:#}").contains("--device cpu"), "{error:#}"),
        }
        // Loading the backend must be what registers it.
        assert_eq!(load_cuda_backend().is_ok(), tch::utils::has_cudart());
    }

    #[test]
    fn lack_of_memory_is_an_error_with_the_remedy() {
        let error = guarded(|| Ok(Tensor::empty([1 << 58], (Kind::Float, Device::Cpu)))).unwrap_err();
        assert!(error.to_string().starts_with("out of memory: lower train.batch"), "{error}");
    }
}
