//! Safe calls for what tch has no binding for.
//!
//! Like tch's own, these calls panic when libtorch fails, which [`catch_torch_panic`](super::guarded) makes an error.
#![allow(unsafe_code)]

pub mod c10d;

use std::ffi::{CStr, OsStr, c_char, c_int, c_uint, c_void};
use std::marker::PhantomData;
use std::mem::MaybeUninit;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use tch::kind::Element;
use tch::{Device, Kind, TchError, Tensor};
use torch_sys::C_tensor;

/// Null, or libtorch's message.
#[repr(transparent)]
#[must_use]
struct Failure(*const c_char);

impl Failure {
    fn message(self) -> Option<String> {
        // SAFETY: the shim's message ends with a zero, and stays valid until this thread calls the shim again.
        (!self.0.is_null()).then(|| unsafe { CStr::from_ptr(self.0) }.to_string_lossy().into_owned())
    }

    fn raise(self) {
        if let Some(message) = self.message() {
            panic!("{:?}", TchError::Torch(message));
        }
    }
}

/// Pointers to tensors that are borrowed for `'a`. A `C_tensor` is an `at::Tensor`.
struct Borrowed<'a>(Vec<*const C_tensor>, PhantomData<&'a Tensor>);

#[repr(C)]
struct Tensors<'a> {
    items: *const *const C_tensor,
    count: usize,
    borrow: PhantomData<&'a Tensor>,
}

impl<'a> Borrowed<'a> {
    fn new(tensors: impl IntoIterator<Item = &'a Tensor>) -> Self {
        Self(tensors.into_iter().map(Tensor::as_ptr).collect(), PhantomData)
    }

    fn list(&self) -> Tensors<'_> {
        Tensors { items: self.0.as_ptr(), count: self.0.len(), borrow: PhantomData }
    }
}

#[repr(C)]
pub struct AdamWStep {
    /// The update's number, counted from 1.
    pub number: f64,
    pub learning_rate: f64,
    pub beta1: f64,
    pub beta2: f64,
    pub weight_decay: f64,
    pub epsilon: f64,
}

#[repr(C)]
pub struct FlashOptions {
    pub longest_query: i64,
    pub longest_key: i64,
    pub dropout: f64,
    pub is_causal: bool,
}

// No exception leaves these functions, and a `Tensors` is valid for as long as it exists.
unsafe extern "C" {
    fn hvo_send(values: *const c_void, count: i64, kind: i8, device: c_int, sent: &mut *mut C_tensor) -> Failure;
    safe fn hvo_gradient_norm(weights: Tensors, norm: &mut *mut C_tensor) -> Failure;
    safe fn hvo_zero_grad(weights: Tensors) -> Failure;
    fn hvo_adamw(states: Tensors, step: &AdamWStep, gradient_divisor: *const C_tensor) -> Failure;
    safe fn hvo_lerp(targets: Tensors, ends: Tensors, weight: f64) -> Failure;
    safe fn hvo_onednn_linear(operands: Tensors, product: &mut *mut C_tensor) -> Failure;
    fn hvo_cast_and_stack(inputs: Tensors, counts: *const i64, outputs: *mut *mut C_tensor, length: usize) -> Failure;
    safe fn hvo_has_flash_attention(qkv: Tensors, dropout: f64, has: &mut bool) -> Failure;
    safe fn hvo_flash_attention(operands: Tensors, options: &FlashOptions, output: &mut *mut C_tensor) -> Failure;
    safe fn hvo_allow_tf32(is_allowed: bool);
    safe fn hvo_set_autocast(device: c_int, enabled: bool);
    safe fn hvo_choose_cuda_kernels();
    fn hvo_set_cpu_allocator(
        allocate_aligned: unsafe extern "C" fn(usize, usize) -> *mut c_void,
        free: unsafe extern "C" fn(*mut c_void),
    );
    safe fn hvo_tune_process();
    safe fn hvo_oversubscribe_cores();
    safe fn hvo_shorten_spinning() -> bool;
    safe fn hvo_libtorch_file() -> *const c_char;
}

/// The tensor that a function of the shim has allocated.
fn made_by(call: impl FnOnce(&mut *mut C_tensor) -> Failure) -> Tensor {
    let mut tensor = std::ptr::null_mut();
    call(&mut tensor).raise();
    // SAFETY: the call has succeeded, so this is a new `at::Tensor` without another owner.
    unsafe { Tensor::from_ptr(tensor) }
}

fn number_of(device: Device) -> c_int {
    match device {
        Device::Cuda(number) => number as c_int,
        Device::Mps => -2,
        Device::Cpu | Device::Vulkan => -1,
    }
}

/// This avoids `Tensor::from_slice`, which fills with zeros first and so starts OpenMP threads in each loader thread.
pub fn send<T: Element>(values: &[T], device: Device) -> Tensor {
    // The values of `c10::ScalarType`.
    let kind = match T::KIND {
        Kind::Uint8 => 0,
        Kind::Int => 3,
        Kind::Int64 => 4,
        Kind::Float => 6,
        Kind::Bool => 11,
        other => unreachable!("no batch holds a {other:?}"),
    };
    // SAFETY: `values` holds that many elements of that kind, and is copied before the call returns.
    made_by(|sent| unsafe { hvo_send(values.as_ptr().cast(), values.len() as i64, kind, number_of(device), sent) })
}

/// A new tensor of `shape`, all of which `fill` must write from the values of `source`.
pub fn map_floats(source: &Tensor, shape: &[i64], fill: impl FnOnce(&[f32], &mut [MaybeUninit<f32>])) -> Tensor {
    assert!(source.device() == Device::Cpu && source.kind() == Kind::Float && source.is_contiguous());
    let result = Tensor::empty(shape, (Kind::Float, Device::Cpu));
    assert!(source.numel() > 0 && result.numel() > 0, "an empty tensor has no memory to point at");
    // SAFETY: each is that many floats in the host's memory. Nothing else has `result`. The callers' sources are their
    // own, and `fill` holds no view by which to write one.
    let (source, target) = unsafe {
        (
            std::slice::from_raw_parts(source.data_ptr().cast(), source.numel()),
            std::slice::from_raw_parts_mut(result.data_ptr().cast(), result.numel()),
        )
    };
    fill(source, target);
    result
}

/// Returns the global L2 norm of the gradients, as a scalar on their device.
pub fn gradient_norm<'a>(weights: impl IntoIterator<Item = &'a Tensor>) -> Tensor {
    made_by(|norm| hvo_gradient_norm(Borrowed::new(weights).list(), norm))
}

pub fn has_gradient(weight: &Tensor) -> bool {
    weight.grad().defined()
}

pub fn zero_grad<'a>(weights: impl IntoIterator<Item = &'a Tensor>) {
    hvo_zero_grad(Borrowed::new(weights).list()).raise();
}

/// A weight with its two moments, which are named as in `torch.optim.AdamW`.
pub struct AdamWState {
    pub weight: Tensor,
    pub exp_avg: Tensor,
    pub exp_avg_sq: Tensor,
}

impl AdamWState {
    pub fn new(weight: &Tensor) -> Self {
        Self { weight: weight.shallow_clone(), exp_avg: weight.zeros_like(), exp_avg_sq: weight.zeros_like() }
    }

    fn tensors(&self) -> [&Tensor; 3] {
        [&self.weight, &self.exp_avg, &self.exp_avg_sq]
    }
}

/// libtorch's fused AdamW, in one pass over each weight and its moments. `gradient_divisor` is a scalar on their device.
pub fn adamw(states: &[AdamWState], step: &AdamWStep, gradient_divisor: &Tensor) {
    let is_flat = |state: &AdamWState| {
        state.tensors().iter().all(|one| one.is_contiguous() && one.numel() == state.weight.numel())
    };
    assert!(states.iter().all(is_flat), "the kernel walks a weight and its moments as flat arrays");
    let tensors = Borrowed::new(states.iter().flat_map(AdamWState::tensors));
    // SAFETY: the list is of whole triples, each of one size, and the divisor is borrowed for the call.
    unsafe { hvo_adamw(tensors.list(), step, gradient_divisor.as_ptr()) }.raise();
}

/// Moves each target towards the matching end by the fraction `weight`, as `torch._foreach_lerp_` does.
pub fn lerp(targets: &[Tensor], ends: &[Tensor], weight: f64) {
    hvo_lerp(Borrowed::new(targets).list(), Borrowed::new(ends).list(), weight).raise();
}

/// Computes `linear` through oneDNN, for float32 on the CPU.
pub fn onednn_linear(x: &Tensor, weight: &Tensor, bias: Option<&Tensor>) -> Tensor {
    let operands = Borrowed::new([x, weight].into_iter().chain(bias));
    made_by(|product| hvo_onednn_linear(operands.list(), product))
}

/// For each list of float32 tensors of one shape, their concatenation in bfloat16. All of it is one operation, and so
/// is its backward pass.
pub fn cast_and_stack(lists: &[&[Tensor]]) -> Vec<Tensor> {
    assert!(lists.iter().all(|list| !list.is_empty()), "an output takes its shape from its first input");
    if lists.is_empty() {
        return Vec::new();
    }
    let inputs = Borrowed::new(lists.iter().copied().flatten());
    let counts: Vec<i64> = lists.iter().map(|list| list.len() as i64).collect();
    let mut outputs = vec![std::ptr::null_mut(); lists.len()];
    // SAFETY: the counts add up to the number of inputs, and each has a slot in `outputs`. If the call succeeds, each
    // slot holds a new `at::Tensor` without another owner.
    unsafe {
        hvo_cast_and_stack(inputs.list(), counts.as_ptr(), outputs.as_mut_ptr(), lists.len()).raise();
        outputs.into_iter().map(|output| Tensor::from_ptr(output)).collect()
    }
}

/// Whether the device has FlashAttention for these queries, keys and values, each `[rows, heads, head size]`.
pub fn has_flash_attention(qkv: &[Tensor; 3], dropout: f64) -> bool {
    // libtorch's answer counts on its caller to pad other head sizes, which the kernel itself refuses.
    if qkv[0].size()[2] % 8 != 0 {
        return false;
    }
    let mut has = false;
    hvo_has_flash_attention(Borrowed::new(qkv).list(), dropout, &mut has).raise();
    has
}

/// FlashAttention over packed sequences. `offsets` are the `cu_seqlens` of the queries and of the keys.
pub fn flash_attention(qkv: &[Tensor; 3], offsets: &[Tensor; 2], options: &FlashOptions) -> Tensor {
    made_by(|output| hvo_flash_attention(Borrowed::new(qkv.iter().chain(offsets)).list(), options, output))
}

pub fn allow_tf32(is_allowed: bool) {
    hvo_allow_tf32(is_allowed);
}

pub fn set_autocast(device: Device, enabled: bool) {
    hvo_set_autocast(number_of(device), enabled);
}

pub fn choose_cuda_kernels() {
    hvo_choose_cuda_kernels();
}

/// This must precede any work, since it replaces the allocator, and threads inherit the floating-point flags.
pub fn tune_process() {
    // SAFETY: the two functions are a pair, and any thread may call them.
    unsafe { hvo_set_cpu_allocator(libmimalloc_sys::mi_malloc_aligned, libmimalloc_sys::mi_free) };
    hvo_tune_process();
}

/// Starts more OpenMP threads than the process has cores. spinning.rs explains why.
pub fn oversubscribe_cores() {
    hvo_oversubscribe_cores();
}

/// False unless libtorch has loaded LLVM's OpenMP. It must come before the first parallel region.
pub fn shorten_spinning() -> bool {
    hvo_shorten_spinning()
}

pub fn libtorch_folder() -> Option<PathBuf> {
    let file = hvo_libtorch_file();
    // SAFETY: the loader's name for a library ends with a zero, and libtorch is never unloaded.
    let file = (!file.is_null()).then(|| unsafe { CStr::from_ptr(file) })?;
    Path::new(OsStr::from_bytes(file.to_bytes())).parent().map(Path::to_owned)
}

/// For libtorch's CUDA library and those that it comes with.
pub fn load_library(file: &Path) -> Result<()> {
    // SAFETY: their initializers only register kernels. They are never unloaded, so those stay valid.
    std::mem::forget(unsafe { libloading::Library::new(file) }?);
    Ok(())
}

/// The major number of a GPU's compute capability, as its driver gives it.
pub fn compute_capability(number: usize) -> Option<c_int> {
    const MAJOR_NUMBER: c_uint = 75;
    type Get = unsafe extern "C" fn(*mut c_int, c_int) -> c_int;
    type GetAttribute = unsafe extern "C" fn(*mut c_int, c_uint, c_int) -> c_int;
    let mut device = 0;
    let mut major = 0;
    // SAFETY: these are the signatures in cuda.h, and both pointers are to live integers. libtorch has initialized
    // the driver; if it had not, the calls would return an error.
    unsafe {
        let driver = libloading::Library::new("libcuda.so.1").ok()?;
        let found = driver.get::<Get>(b"cuDeviceGet").ok()?(&mut device, number.try_into().ok()?) == 0
            && driver.get::<GetAttribute>(b"cuDeviceGetAttribute").ok()?(&mut major, MAJOR_NUMBER, device) == 0;
        found.then_some(major)
    }
}
