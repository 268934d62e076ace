//! `ctxfs.toml`: reading it, checking it, and expanding its variables.

mod settings;

pub use settings::*;
