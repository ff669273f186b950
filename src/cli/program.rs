//! The two programs that hvo is.
//!
//! Loading libtorch and FFmpeg takes half a second, before `main` starts. So `hvo` has no code that reaches either, and
//! the linker leaves both out of it. For a command that needs one, it becomes `hvo-full`, which lies beside it.

use std::os::unix::process::CommandExt;
use std::process::Command;

use anyhow::{Context, Result};

pub trait Program {
    /// Runs a command that needs libtorch or FFmpeg. Nothing may have been done or said before this.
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
