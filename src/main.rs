/// Parsing a page makes tens of thousands of small allocations, on which glibc's allocator spends a tenth of a crawl.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    hvo::main()
}
