//! Records where libtorch is, and an FFmpeg that is not the system's, so that programs and tests run with no
//! environment variable set. Each crate under crates/ that links either library has a link to this file.

fn main() {
    let embedded = match env!("CARGO_PKG_NAME") {
        "hvo" => "fixtures/site",
        "hvo-data" => "migrations",
        "hvo-run" => "pipelines",
        _ => "build.rs",
    };
    println!("cargo::rerun-if-changed={embedded}");
    println!("cargo::rerun-if-env-changed=FFMPEG_DIR");
    if let Ok(folder) = std::env::var("DEP_TCH_LIBTORCH_LIB") {
        // The tests build their second device against it.
        println!("cargo::rustc-env=LIBTORCH_FOLDER={folder}");
    }
    if std::env::var("CARGO_CFG_TARGET_OS").is_ok_and(|system| system == "linux") {
        // The bindings hold copies of libtorch's inline functions. Exported, they would take the place of its own, and
        // keep `hvo` linked to it.
        println!("cargo::rustc-link-arg=-Wl,--exclude-libs,ALL");
    }
    let ffmpeg = std::env::var("FFMPEG_DIR").map(|prefix| format!("{prefix}/lib"));
    for folder in [std::env::var("DEP_TCH_LIBTORCH_LIB"), ffmpeg].into_iter().flatten() {
        println!("cargo::rustc-link-arg=-Wl,-rpath,{folder}");
    }
}
