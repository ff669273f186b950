//! The two executables, `hvo` and `hvo-full`.
//!
//! Loading libtorch and FFmpeg takes half a second before `main` starts. `hvo` therefore has no code that reaches
//! either, so the linker omits both. For a command that needs one, it execs `hvo-full` from the same folder.

use std::os::unix::process::CommandExt;
use std::process::Command;

use anyhow::{Context, Result};

pub trait Program {
    /// Runs a command that needs libtorch or FFmpeg. The process may restart, so nothing may be done or printed before.
    fn with_libraries(command: impl FnOnce() -> Result<()>) -> Result<()>;
}

pub struct Quick;

impl Program for Quick {
    fn with_libraries(_: impl FnOnce() -> Result<()>) -> Result<()> {
        let full = std::env::current_exe().context("cannot find hvo's own program")?.with_file_name("hvo-full");
        let failure = Command::new(&full).args(std::env::args_os().skip(1)).exec();
        Err(failure).with_context(|| format!("cannot start {}, which must lie beside hvo", full.display()))
    }
}

pub struct Full;

impl Program for Full {
    fn with_libraries(command: impl FnOnce() -> Result<()>) -> Result<()> {
        command()
    }
}
