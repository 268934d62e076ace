//! What the tests of several crates share. No program links it.

pub mod cluster;
mod properties;
mod schemas;

pub use self::properties::{for_all, text_of};
pub use self::schemas::assert_published;

pub const REPOSITORY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");
