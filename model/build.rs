//! Compiles the shim, and lets this crate's tests find libtorch without an environment variable.

use std::fs;
use std::path::{Path, PathBuf};

const SHIM: &str = "src/compute/shim";
const SOURCES: [&str; 5] = ["shim.cpp", "allocator.cpp", "cast.cpp", "onednn.cpp", "c10d.cpp"];
/// Those that c10d includes. gloo.h stands for them all.
const GLOO_HEADERS: [&str; 5] = ["algorithm", "common/error", "context", "rendezvous/store", "transport/device"];

fn main() -> std::io::Result<()> {
    for file in SOURCES.iter().chain(&["shim.h", "gloo.h", "nccl.cpp"]) {
        println!("cargo::rerun-if-changed={SHIM}/{file}");
    }
    println!("cargo::rerun-if-env-changed=CUDA_HOME");
    println!("cargo::rustc-check-cfg=cfg(has_nccl)");
    let Some(libraries) = std::env::var_os("DEP_TCH_LIBTORCH_LIB").map(PathBuf::from) else { return Ok(()) };
    println!("cargo::rustc-link-arg=-Wl,-rpath,{}", libraries.display());
    let out = PathBuf::from(std::env::var_os("OUT_DIR").expect("Cargo names it"));

    for header in GLOO_HEADERS.map(|name| out.join(format!("gloo/{name}.h"))) {
        fs::create_dir_all(header.with_file_name(""))?;
        fs::write(header, "#include <gloo.h>\n")?;
    }
    let abi = std::env::var("LIBTORCH_CXX11_ABI").unwrap_or("1".into());
    let mut build = cc::Build::new();
    build.cpp(true).std("c++20").warnings(false).opt_level(0).define("_GLIBCXX_USE_CXX11_ABI", &*abi);
    let headers = libraries.join("../include");
    build.includes([&headers, &headers.join("torch/csrc/api/include"), &out, Path::new(SHIM)]);
    build.clone().files(SOURCES.map(|file| Path::new(SHIM).join(file))).compile("hvo_shim");

    if let Some(headers) = nccl_headers(&libraries) {
        let mut compiler = build.includes(headers).get_compiler().to_command();
        compiler.arg("-shared").arg(Path::new(SHIM).join("nccl.cpp")).arg("-o").arg(out.join("nccl.so"));
        compiler.arg("-L").arg(&libraries).args(["-ltorch_cuda", "-ltorch_cpu", "-lc10"]);
        if compiler.status()?.success() {
            println!("cargo::rustc-cfg=has_nccl");
        } else {
            println!("cargo::warning=nccl.cpp does not compile, so a run will have one GPU at most");
        }
    }
    Ok(())
}

/// The folders of NCCL's and CUDA's headers, among pip's packages or in a toolkit. `None` unless libtorch is built for
/// CUDA and they are all there.
fn nccl_headers(libraries: &Path) -> Option<Vec<PathBuf>> {
    let packages = libraries.join("../../nvidia").read_dir().into_iter().flatten().flatten().map(|one| one.path());
    let toolkit = std::env::var_os("CUDA_HOME").map(PathBuf::from);
    let folders: Vec<PathBuf> = packages.chain(toolkit).map(|root| root.join("include")).collect();
    let has = |header: &&str| folders.iter().any(|folder| folder.join(header).exists());
    let is_whole = ["nccl.h", "cuda_runtime.h", "crt/host_config.h", "nv/target"].iter().all(has);
    (is_whole && libraries.join("libtorch_cuda.so").exists()).then_some(folders)
}
