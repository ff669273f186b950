//! Compiles the shim, and lets this crate's tests find libtorch without an environment variable.

fn main() {
    println!("cargo::rerun-if-changed=src/compute/shim/shim.cpp");
    let Ok(folder) = std::env::var("DEP_TCH_LIBTORCH_LIB") else { return };
    println!("cargo::rustc-link-arg=-Wl,-rpath,{folder}");
    let abi = std::env::var("LIBTORCH_CXX11_ABI").unwrap_or("1".into());
    let mut build = cc::Build::new();
    build.cpp(true).std("c++17").warnings(false).opt_level(1).define("_GLIBCXX_USE_CXX11_ABI", &*abi);
    build.include(format!("{folder}/../include")).file("src/compute/shim/shim.cpp").compile("hvo_shim");
}
