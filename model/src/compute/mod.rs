//! The one owner of the device: which it is, its precision, its kernels, and every transfer.
//!
//! A GPU works through a queue, and idles whenever the host stops to wait for it. Sending never waits, and reading
//! always does. clippy.toml keeps both inside this module, so that each wait can be found.
#![allow(clippy::disallowed_methods)]

mod convolution;
mod cuda;
mod device;
mod failure;
mod kernels;
mod precision;
mod process;
mod shim;
mod spinning;
mod team;
mod transfer;
mod winograd;

pub use tch::Device;

pub(crate) use self::convolution::FrozenConvolution;
pub(crate) use self::cuda::OTHER_BUILD;
pub use self::device::{name_of, open_device};
pub use self::failure::{OutOfMemory, guarded, in_halves};
pub use self::kernels::prefers_onednn;
pub(crate) use self::kernels::{attention, dropout, linear, seed};
pub use self::precision::Compute;
pub(crate) use self::process::work_alone;
pub use self::process::{on_every_core, prepare_process, set_thread_count, thread_count};
pub(crate) use self::shim::{
    AdamWStep, FlashOptions, Slot, adamw, cast_and_stack, flash_attention, forget_gradients, gradient_norm,
    has_flash_attention, has_gradient, lerp,
};
#[cfg(test)]
pub(crate) use self::team::tests::in_a_team;
pub use self::team::{Board, Joining, Lost, Seat, Team};
pub(crate) use self::transfer::{indices, read, read_f32, send, to_device, to_host};
