//! Records where libtorch is, so that the binary runs with no environment variable set.

fn main() {
    for embedded in ["migrations", "fixtures/site"] {
        println!("cargo::rerun-if-changed={embedded}");
    }
    if let Ok(folder) = std::env::var("DEP_TCH_LIBTORCH_LIB") {
        println!("cargo::rustc-link-arg=-Wl,-rpath,{folder}");
    }
}
