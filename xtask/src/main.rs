fn main() -> std::process::ExitCode {
    shimforge::main()
}
