//! Finding an NVIDIA GPU, and loading what libtorch needs to use it.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use tch::{Cuda, Device, Kind, Tensor};

use super::{catch_torch_panic, shim};

pub const OTHER_BUILD: &str =
    "Run `make build` on this machine, which takes the PyTorch that suits its driver and card, or pass --device cpu";

/// The libraries that `import torch` preloads from NVIDIA's packages, in its order. Otherwise those that are loaded
/// lazily by name, like NVRTC's built-ins, would not be found, or would come from an older CUDA of the system.
const PRELOADED: [&str; 16] = [
    "cublasLt",
    "cublas",
    "cudnn",
    "nvrtc",
    "nvrtc-builtins",
    "cudart",
    "cupti",
    "cufft",
    "curand",
    "nvJitLink",
    "cusparse",
    "cusparseLt",
    "cusolver",
    "nccl",
    "nvshmem_host",
    "cufile",
];

pub(super) fn open(number: usize) -> Result<Device> {
    let open = || {
        load_backend().context("libtorch's CUDA library does not load")?;
        let count = catch_torch_panic(|| Ok(Cuda::device_count()))?;
        ensure!(count > 0, "it finds no GPU, as happens when the driver is missing or too old; see `nvidia-smi`");
        Ok(count)
    };
    let unusable = |cause: anyhow::Error| anyhow!("CUDA cannot be used: {cause:#}. {OTHER_BUILD}");
    let count = open().map_err(unusable)?;
    ensure!((number as i64) < count, "there is no cuda:{number}: CUDA finds {count} GPUs, numbered from 0");

    shim::choose_cuda_kernels();
    let device = Device::Cuda(number);
    // Counting devices succeeds even where libtorch has no kernels for the card.
    let sum = || Ok(Tensor::ones([8], (Kind::Float, device)).sum(None).double_value(&[]));
    match catch_torch_panic(sum) {
        Err(error) if !error.is::<super::OutOfMemory>() => Err(unusable(error)),
        result => result.map(|_| device),
    }
}

/// Whether matrix products in bfloat16 are native, as they are from Ampere on.
pub(super) fn has_bf16(number: usize) -> bool {
    const AMPERE: i32 = 8;
    shim::compute_capability(number) >= Some(AMPERE)
}

/// Registers libtorch's CUDA kernels. They are loaded here rather than linked, because their gigabytes of libraries
/// would slow the start of every command and worker. Must come before libtorch is first asked about CUDA.
fn load_backend() -> Result<()> {
    let folder = shim::libtorch_folder().context("libtorch's own folder is unknown")?;
    for library in nvidia_libraries(&folder.join("../../nvidia")) {
        // PyTorch ignores failures here too. A library that is needed fails again below, by name.
        shim::load_library(&library).ok();
    }
    shim::load_library(&folder.join(libloading::library_filename("torch_cuda")))
}

/// Those of [`PRELOADED`] that pip has put into `packages`. A libtorch from elsewhere has none, and needs none.
fn nvidia_libraries(packages: &Path) -> Vec<PathBuf> {
    let files: Vec<PathBuf> =
        entries_of(packages).iter().flat_map(|package| entries_of(&package.join("lib"))).collect();
    let named = |name: &&str| {
        let start = format!("lib{name}.so.");
        files.iter().find(|file| file.file_name().is_some_and(|own| own.to_string_lossy().starts_with(&start)))
    };
    PRELOADED.iter().filter_map(named).cloned().collect()
}

fn entries_of(folder: &Path) -> Vec<PathBuf> {
    let mut entries: Vec<PathBuf> = folder.read_dir().into_iter().flatten().flatten().map(|one| one.path()).collect();
    entries.sort();
    entries
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_libraries_of_cuda_12_and_13_are_found_in_pytorchs_order() {
        for [blas, compiler] in [["cublas", "cuda_nvrtc"], ["cu13", "cu13"]] {
            let packages = tempfile::tempdir().unwrap();
            let library = |package: &str, name: &str| {
                let file = packages.path().join(package).join("lib").join(name);
                std::fs::create_dir_all(file.parent().unwrap()).unwrap();
                std::fs::write(&file, "").unwrap();
                file
            };
            library(compiler, "libnvrtc-builtins.alt.so.1.0");
            let expected = [
                library(blas, "libcublasLt.so.1"),
                library(blas, "libcublas.so.1"),
                library(compiler, "libnvrtc.so.1"),
                library(compiler, "libnvrtc-builtins.so.1.0"),
            ];
            assert_eq!(nvidia_libraries(packages.path()), expected);
        }
    }

    /// A CUDA build of libtorch loads without a GPU, so this much of the way is tested everywhere.
    #[test]
    #[cfg(target_os = "linux")]
    fn loading_the_backend_registers_it_and_brings_nvrtcs_built_ins() {
        // libtorch looks for a backend only once, so no other test may have used it in this process.
        if crate::compute::process::tests::has_run_in_own_process() {
            return;
        }
        let has_backend = load_backend().is_ok();
        assert_eq!(has_backend, tch::utils::has_cudart());
        assert_eq!(shim::c10d::nccl_backend().is_ok(), cfg!(has_nccl));
        let is_from_pip = shim::libtorch_folder().unwrap().join("../../nvidia").exists();
        let loaded = std::fs::read_to_string("/proc/self/maps").unwrap();
        assert!(!is_from_pip || loaded.contains("libnvrtc-builtins.so"));
    }
}
