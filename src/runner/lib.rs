//! The static program that action files name in their `#!` line, and the channel's format.
//!
//! `build.rs` compiles `main.rs` apart from the library, so it and the two modules that it shares
//! with the library use nothing but `std`.

pub mod client;
pub mod frame;
#[cfg(test)]
mod properties;

/// The contents of `.ctxfs/runner`.
pub const BINARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/runner"));
