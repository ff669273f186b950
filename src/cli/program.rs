//! The executables `hvo` and `hvo-full`.
//!
//! Loading libtorch takes half a second before `main` starts. `hvo` therefore has no code that reaches it, so the linker
//! omits it. For a command that needs it, `hvo` execs `hvo-full` from the same folder. FFmpeg is left to a third
//! executable, `hvo-worker`.

use std::os::unix::process::CommandExt;
use std::process::Command;

use anyhow::{Context, Result};

pub trait Program {
    /// Runs a command that needs libtorch. The process may restart, so nothing may be done or printed before.
    fn with_libtorch(command: impl FnOnce() -> Result<()>) -> Result<()>;
}

pub struct Quick;

impl Program for Quick {
    fn with_libtorch(_: impl FnOnce() -> Result<()>) -> Result<()> {
        let full = std::env::current_exe().context("cannot find hvo's own program")?.with_file_name("hvo-full");
        let failure = Command::new(&full).args(std::env::args_os().skip(1)).exec();
        Err(failure).with_context(|| format!("cannot start {}, which must lie beside hvo", full.display()))
    }
}

pub struct Full;

impl Program for Full {
    fn with_libtorch(command: impl FnOnce() -> Result<()>) -> Result<()> {
        command()
    }
}
