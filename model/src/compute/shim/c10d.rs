//! Safe calls for c10d.cpp. A failure here is often another process's, so these return it where the other calls panic.

use std::ffi::{c_int, c_void};
use std::net::TcpListener;
use std::os::fd::IntoRawFd;
use std::time::Duration;

use anyhow::{Result, anyhow};
use tch::{Device, Tensor};
use torch_sys::C_tensor;

use super::{Borrowed, Failure, Tensors, number_of};
use crate::compute::failure::is_out_of_memory;
use crate::compute::{GroupOptions, OutOfMemory, PeerLost};

/// A callback that appends one buffer from C++ to a Rust list.
type Collect = extern "C" fn(&mut Vec<Vec<u8>>, Bytes);

#[repr(C)]
struct Bytes {
    start: *const u8,
    length: usize,
}

impl Bytes {
    /// The caller keeps `bytes` alive for the call.
    fn of(bytes: impl AsRef<[u8]> + Copy) -> Self {
        Self { start: bytes.as_ref().as_ptr(), length: bytes.as_ref().len() }
    }
}

extern "C" fn collect(list: &mut Vec<Vec<u8>>, bytes: Bytes) {
    // SAFETY: the shim passes the bytes of a buffer that it holds, and CBOR is never empty.
    list.push(unsafe { std::slice::from_raw_parts(bytes.start, bytes.length) }.to_vec());
}

#[repr(C)]
struct RawOptions {
    name: Bytes,
    rank: c_int,
    world_size: c_int,
    device: c_int,
    is_local: bool,
    timeout_ms: i64,
    /// `hvo_nccl_backend` of nccl.cpp, or null for a CPU.
    nccl_backend: *const c_void,
}

// No exception leaves these functions, and none keeps a pointer that it is given.
#[expect(improper_ctypes, reason = "C++ only hands the list back")]
unsafe extern "C" {
    fn hvo_store_open(
        host: Bytes,
        port: u16,
        listener: c_int,
        world_size: c_int,
        ms: i64,
        store: &mut *mut c_void,
    ) -> Failure;
    fn hvo_store_close(store: *mut c_void);
    fn hvo_store_set(store: *mut c_void, key: Bytes, value: Bytes) -> Failure;
    fn hvo_store_get(store: *mut c_void, key: Bytes, collect: Collect, list: &mut Vec<Vec<u8>>) -> Failure;
    fn hvo_group_join(store: *mut c_void, raw: &RawOptions, group: &mut *mut c_void) -> Failure;
    fn hvo_group_leave(group: *mut c_void);
    fn hvo_group_all_gather(group: *mut c_void, local: Bytes, collect: Collect, list: &mut Vec<Vec<u8>>) -> Failure;
    fn hvo_group_all_reduce(group: *mut c_void, local: *const C_tensor) -> Failure;
    fn hvo_group_all_reduce_gradients(
        group: *mut c_void,
        weights: Tensors,
        loss: *const C_tensor,
        sum: &mut *mut C_tensor,
    ) -> Failure;
}

impl Failure {
    fn into_result(self) -> Result<()> {
        self.message().map_or(Ok(()), |message| Err(diagnose(&message)))
    }
}

/// Distinguishes running out of memory and NCCL's own errors from a peer that has exited.
fn diagnose(message: &str) -> anyhow::Error {
    // libtorch appends its stack trace.
    let lines: Vec<&str> = message.lines().take_while(|line| !line.starts_with("Exception raised from")).collect();
    let cause = lines.join(" ");
    if is_out_of_memory(&cause) {
        return OutOfMemory(cause).into();
    }
    // NCCL names the cause on the lines after the first.
    if cause.contains("NCCL") {
        return anyhow!("NCCL failed: {cause}");
    }
    // Gloo's message starts with a source location, and only the first sentence after that is useful.
    let first = lines.first().copied().unwrap_or_default();
    let words = first.strip_prefix('[').and_then(|rest| rest.split_once("] ")).map_or(first, |(_, words)| words);
    PeerLost(words.split(". ").next().unwrap_or_default().into()).into()
}

/// Owns a reference to a `c10d::TCPStore`.
pub struct RawStore(*mut c_void);

// SAFETY: a `TCPStore` takes a lock for each of its operations.
unsafe impl Send for RawStore {}

impl RawStore {
    pub fn serve(listener: TcpListener, world_size: usize, timeout: Duration) -> Result<Self> {
        let port = listener.local_addr()?.port();
        Self::open("127.0.0.1", port, listener.into_raw_fd(), world_size, timeout)
    }

    pub fn connect(host: &str, port: u16, timeout: Duration) -> Result<Self> {
        Self::open(host, port, -1, 0, timeout)
    }

    fn open(host: &str, port: u16, listener: c_int, world_size: usize, timeout: Duration) -> Result<Self> {
        let mut store = std::ptr::null_mut();
        // SAFETY: `host` outlives the call. The listener, if any, has no other owner.
        unsafe {
            hvo_store_open(Bytes::of(host), port, listener, world_size as c_int, milliseconds(timeout), &mut store)
        }
        .into_result()?;
        Ok(Self(store))
    }

    pub fn set(&self, key: &str, value: &[u8]) -> Result<()> {
        // SAFETY: the store is open, and both runs of bytes outlive the call.
        unsafe { hvo_store_set(self.0, Bytes::of(key), Bytes::of(value)) }.into_result()
    }

    /// It does not wait for the key.
    pub fn get(&self, key: &str) -> Result<Option<Vec<u8>>> {
        let mut values = Vec::new();
        // SAFETY: the store is open, and `key` outlives the call.
        unsafe { hvo_store_get(self.0, Bytes::of(key), collect, &mut values) }.into_result()?;
        Ok(values.pop())
    }
}

impl Drop for RawStore {
    fn drop(&mut self) {
        // SAFETY: it is open, and is not used again. A group has a reference of its own.
        unsafe { hvo_store_close(self.0) }
    }
}

/// Owns the Gloo and NCCL backends of one process group.
pub struct Backends(*mut c_void);

impl Backends {
    pub fn join(store: &RawStore, options: &GroupOptions) -> Result<Self> {
        let raw = RawOptions {
            name: Bytes::of(options.name),
            rank: options.rank_info.rank as c_int,
            world_size: options.rank_info.world_size as c_int,
            device: number_of(options.device),
            is_local: options.is_on_one_machine,
            timeout_ms: milliseconds(options.timeout),
            nccl_backend: if options.device == Device::Cpu { std::ptr::null() } else { nccl_backend()? },
        };
        let mut group = std::ptr::null_mut();
        // SAFETY: the store is open, the name outlives the call, and the function is nccl.cpp's, which stays loaded.
        unsafe { hvo_group_join(store.0, &raw, &mut group) }.into_result()?;
        Ok(Self(group))
    }

    pub fn all_gather(&self, local: &[u8]) -> Result<Vec<Vec<u8>>> {
        let mut all = Vec::new();
        // SAFETY: the group is joined, and `local` outlives the call.
        unsafe { hvo_group_all_gather(self.0, Bytes::of(local), collect, &mut all) }.into_result()?;
        Ok(all)
    }

    pub fn all_reduce(&self, local: &Tensor) -> Result<()> {
        // SAFETY: the group is joined, and the tensor is borrowed for the call.
        unsafe { hvo_group_all_reduce(self.0, local.as_ptr()) }.into_result()
    }

    pub fn all_reduce_gradients<'a>(&self, weights: impl Iterator<Item = &'a Tensor>, loss: &Tensor) -> Result<Tensor> {
        let mut sum = std::ptr::null_mut();
        // SAFETY: the group is joined, and the tensors are borrowed for the call. If that succeeds, `sum` is a new
        // `at::Tensor` without another owner.
        unsafe {
            hvo_group_all_reduce_gradients(self.0, Borrowed::new(weights).list(), loss.as_ptr(), &mut sum)
                .into_result()?;
            Ok(Tensor::from_ptr(sum))
        }
    }
}

impl Drop for Backends {
    fn drop(&mut self) {
        // SAFETY: it is joined, and is not used again.
        unsafe { hvo_group_leave(self.0) }
    }
}

fn milliseconds(time: Duration) -> i64 {
    time.as_millis().min(i32::MAX as u128) as i64
}

/// nccl.cpp needs libtorch's CUDA library, which is loaded only for a GPU. So build.rs makes a library of it, which this
/// program carries within it.
pub fn nccl_backend() -> Result<*const c_void> {
    cfg_select! {
        has_nccl => {
            use std::io::Write;
            use std::os::fd::AsRawFd;

            let mut file = std::fs::File::from(rustix::fs::memfd_create("hvo-nccl", rustix::fs::MemfdFlags::CLOEXEC)?);
            file.write_all(include_bytes!(concat!(env!("OUT_DIR"), "/nccl.so")))?;
            // SAFETY: the library has no initializer that does anything, and is never unloaded.
            unsafe {
                let library = Box::leak(Box::new(libloading::Library::new(format!("/proc/self/fd/{}", file.as_raw_fd()))?));
                Ok(*library.get::<*const c_void>(b"hvo_nccl_backend")?)
            }
        }
        _ => anyhow::bail!(
            "this hvo was built without NCCL's or CUDA's headers, and so uses one GPU at a time. Build it with the \
             PyTorch that `make build` installs, or with CUDA_HOME at a toolkit that has them"
        ),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failure_is_a_lost_process_only_if_it_has_no_other_cause() {
        let duplicate = "NCCL error in: a.cpp:94, invalid usage\nLast error:\nDuplicate GPU detected\n\
                         Exception raised from create at a.cpp:94\nframe #0";
        let expected = "NCCL failed: NCCL error in: a.cpp:94, invalid usage Last error: Duplicate GPU detected";
        assert_eq!(diagnose(duplicate).to_string(), expected);
        assert!(diagnose("CUDA out of memory. Tried to allocate 1.10 GiB").is::<OutOfMemory>());
        assert!(diagnose("NCCL error in: a.cpp:94\nLast error:\nCuda failure 2 'out of memory'").is::<OutOfMemory>());
        let lost = diagnose("[pair.cc:544] Connection closed by peer. This is typically caused by a crash");
        assert_eq!(lost.downcast::<PeerLost>().unwrap().0, "Connection closed by peer");
    }
}
