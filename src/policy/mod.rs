//! What an agent is granted.

mod pattern;

pub use pattern::{Pattern, Reach};
