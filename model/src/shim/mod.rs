//! Safe calls for what tch has no binding for. All of this crate's `unsafe` is here.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::ffi::{CStr, c_char, c_int, c_uint};

use tch::{Device, TchError, Tensor};
use torch_sys::C_tensor;

#[repr(C)]
pub struct AdamWStep {
    /// From 1.
    pub number: f64,
    pub rate: f64,
    pub beta1: f64,
    pub beta2: f64,
    pub weight_decay: f64,
    pub epsilon: f64,
    pub gradient_divisor: f64,
}

unsafe extern "C" {
    fn hvo_adamw(slots: *const *const C_tensor, count: usize, step: &AdamWStep) -> *const c_char;
    safe fn hvo_autocast_bf16(on_cuda: bool, enabled: bool);
    safe fn hvo_tune_process();
}

/// libtorch's fused AdamW, in one pass over each weight and its two moments. It takes the gradients away.
pub fn adamw(slots: &[[Tensor; 3]], step: &AdamWStep) -> Result<(), TchError> {
    let is_alike = |slot: &[Tensor; 3]| slot.iter().all(|one| one.is_contiguous() && one.numel() == slot[0].numel());
    assert!(slots.iter().all(is_alike), "the kernel walks a weight and its moments as flat arrays");
    let pointers: Vec<*const C_tensor> = slots.iter().flatten().map(Tensor::as_ptr).collect();
    // SAFETY: a `C_tensor` is an `at::Tensor`, and these are borrowed for the call. No exception leaves it, and its
    // message stays valid until this thread calls it again.
    let failure = unsafe { hvo_adamw(pointers.as_ptr(), slots.len(), step).as_ref().map(|text| CStr::from_ptr(text)) };
    failure.map_or(Ok(()), |message| Err(TchError::Torch(message.to_string_lossy().into_owned())))
}

/// While it lives, this thread's matrix products on one device run in bfloat16. Weights stay in float32.
pub struct Autocast(Device);

thread_local!(static IS_AUTOCASTING: Cell<bool> = const { Cell::new(false) });

impl Autocast {
    pub fn bf16(device: Device) -> Self {
        hvo_autocast_bf16(device.is_cuda(), true);
        IS_AUTOCASTING.set(true);
        Self(device)
    }

    pub fn is_on() -> bool {
        IS_AUTOCASTING.get()
    }
}

impl Drop for Autocast {
    fn drop(&mut self) {
        hvo_autocast_bf16(self.0.is_cuda(), false);
        IS_AUTOCASTING.set(false);
    }
}

/// Sets the allocator and floating point up for tensors. Threads inherit the latter, so this comes before any work.
pub fn tune_process() {
    hvo_tune_process();
}

/// Registers libtorch's CUDA kernels. They are loaded here rather than linked, because their gigabytes of libraries
/// would slow the start of every command and worker. Must come before libtorch is first asked about CUDA.
pub fn load_cuda_backend() -> Result<(), String> {
    // SAFETY: this is the sibling of the libtorch_cpu that is linked, found by the same rpath, and its initializers
    // only register kernels. It is never unloaded, so they stay valid.
    let library = unsafe { libloading::Library::new(libloading::library_filename("torch_cuda")) };
    library.map(std::mem::forget).map_err(|error| format!("{:#}", anyhow::Error::from(error)))
}

/// The major number of a GPU's compute capability, as its driver gives it.
pub fn compute_capability(number: usize) -> Option<c_int> {
    const MAJOR_NUMBER: c_uint = 75;
    type Get = unsafe extern "C" fn(*mut c_int, c_int) -> c_int;
    type GetAttribute = unsafe extern "C" fn(*mut c_int, c_uint, c_int) -> c_int;
    let (mut device, mut major) = (0, 0);
    // SAFETY: these are the signatures in cuda.h, and both pointers are to live integers. libtorch has initialized
    // the driver; if it had not, the calls would return an error.
    unsafe {
        let driver = libloading::Library::new("libcuda.so.1").ok()?;
        let found = driver.get::<Get>(b"cuDeviceGet").ok()?(&mut device, number.try_into().ok()?) == 0
            && driver.get::<GetAttribute>(b"cuDeviceGetAttribute").ok()?(&mut major, MAJOR_NUMBER, device) == 0;
        found.then_some(major)
    }
}
