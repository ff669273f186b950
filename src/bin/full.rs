fn main() {
    hvo::main::<hvo::Full>()
}
