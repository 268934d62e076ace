//! Compiles the runner into a static program, which the library embeds and every mount serves.

use std::env;
use std::ffi::OsString;
use std::path::Path;
use std::process::Command;

const CODEGEN: [&str; 6] = [
    "opt-level=s",
    "panic=abort",
    "lto=fat",
    "codegen-units=1",
    "strip=symbols",
    "target-feature=+crt-static",
];

fn main() {
    for source in ["main", "client", "frame"] {
        println!("cargo::rerun-if-changed={source}.rs");
    }
    let mut rustc = Command::new(from_cargo("RUSTC"));
    rustc.args(["main.rs", "--edition=2024", "--crate-name=runner"]);
    rustc.arg("--target").arg(from_cargo("TARGET"));
    rustc.arg("-o").arg(Path::new(&from_cargo("OUT_DIR")).join("runner"));
    rustc.args(CODEGEN.map(|option| format!("-C{option}")));
    if let Some(linker) = env::var_os("RUSTC_LINKER") {
        let mut option = OsString::from("-Clinker=");
        option.push(linker);
        rustc.arg(option);
    }
    let status = rustc.status().expect("cannot start rustc");
    assert!(status.success(), "cannot build the runner; it needs a static C library (libc.a)");
}

fn from_cargo(variable: &str) -> OsString {
    env::var_os(variable).unwrap_or_else(|| panic!("Cargo did not set {variable}"))
}
