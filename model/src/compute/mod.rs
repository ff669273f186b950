//! Owns the device: its choice, its precision, its kernels and every transfer.
//!
//! A GPU works through a queue, and idles whenever the host synchronizes with it. Sending never synchronizes, and
//! reading always does. clippy.toml keeps both inside this module, so that each synchronization can be found.
#![allow(clippy::disallowed_methods)]

mod convolution;
mod cuda;
mod device;
mod failure;
mod kernels;
mod precision;
mod process;
mod process_group;
mod shim;
mod spinning;
mod transfer;
mod winograd;

pub use tch::Device;

pub(crate) use self::convolution::FrozenConvolution;
pub(crate) use self::cuda::OTHER_BUILD;
pub use self::device::{device_name, open_device};
pub use self::failure::{OutOfMemory, catch_torch_panic, halve_on_oom};
pub use self::kernels::prefers_onednn;
pub(crate) use self::kernels::{attention, dropout, linear, seed};
pub use self::precision::Compute;
pub(crate) use self::process::use_one_thread;
pub use self::process::{on_every_core, prepare_process, set_thread_count, thread_count};
#[cfg(test)]
pub(crate) use self::process_group::tests::on_each_rank;
pub use self::process_group::{GroupOptions, PeerLost, ProcessGroup, RankInfo, TcpStore};
pub(crate) use self::shim::{
    AdamWState, AdamWStep, FlashOptions, adamw, cast_and_stack, flash_attention, gradient_norm, has_flash_attention,
    has_gradient, lerp, zero_grad,
};
pub(crate) use self::transfer::{indices, read, read_f32, send, to_device, to_host};
