fn main() {
    hvo::main::<hvo::Quick>()
}
