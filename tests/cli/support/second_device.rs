//! Runs hvo on second_device.cpp, which stands in for a GPU.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use hvo_core::workspace::digest::Digest;

use super::{Lab, Ran, repository};

/// Built once for each version of its source and each libtorch.
static LIBRARY: LazyLock<PathBuf> = LazyLock::new(|| {
    let libtorch = env!("LIBTORCH_FOLDER");
    let version = Digest::of([include_str!("second_device.cpp"), libtorch].concat());
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR"));
    let library = folder.join(format!("second-device-{}.so", version.short()));
    if !library.exists() {
        let partial = tempfile::NamedTempFile::new_in(folder).unwrap().into_temp_path();
        let mut compiler = Command::new("c++");
        compiler.args(["-std=c++20", "-w", "-shared", "-fPIC", &format!("-I{libtorch}/../include")]);
        compiler.arg(repository().join("tests/cli/support/second_device.cpp")).arg("-o").arg(&partial);
        compiler.args([&format!("-L{libtorch}"), "-ltorch_cpu", "-lc10", &format!("-Wl,-rpath,{libtorch}")]);
        assert!(compiler.status().unwrap().success());
        partial.persist(&library).unwrap();
    }
    library
});

/// What the device says as hvo ends.
#[derive(serde::Deserialize)]
pub struct Usage {
    pub operations: usize,
    pub waits: usize,
    pub peak_bytes: usize,
}

impl Lab {
    pub fn on_second_device(&self, line: &str) -> Command {
        let mut command = self.command(&format!("{line} --device mps"));
        command.env("LD_PRELOAD", &*LIBRARY);
        command
    }

    pub fn run_on_second_device(&self, line: &str, capacity_bytes: usize) -> Ran {
        Ran::of(self.on_second_device(line).env("SECOND_DEVICE_BYTES", capacity_bytes.to_string()).spawn().unwrap())
    }
}

impl Ran {
    #[track_caller]
    pub fn usage(&self) -> Usage {
        let usage = self.stderr.lines().find_map(|line| line.strip_prefix("second device: "));
        serde_json::from_str(usage.expect("the second device did no work")).unwrap()
    }
}
