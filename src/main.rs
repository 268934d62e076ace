//! The `ctxfs` command. It parses a command line, asks the daemon, and prints.
//! `docs/internals/architecture.md` maps the crates below it.

mod cli;

fn main() -> std::process::ExitCode {
    cli::main()
}
