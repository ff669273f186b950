fn main() -> std::process::ExitCode {
    hvo::main::<hvo::Quick>()
}
