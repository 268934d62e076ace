fn main() -> std::process::ExitCode {
    ctxfs::cli::main()
}
