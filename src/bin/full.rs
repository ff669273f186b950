fn main() -> std::process::ExitCode {
    hvo::main::<hvo::Full>()
}
