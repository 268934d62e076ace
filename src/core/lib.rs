//! The vocabulary that the other crates share: nodes, actions, policy, records and errors.
//!
//! It holds only what several crates mean by the same word. A helper that one crate uses lives in
//! that crate.

pub mod action;
pub mod approval;
pub mod blocking;
pub mod citation;
pub mod diff;
pub mod encoding;
pub mod environment;
pub mod error;
pub mod event;
pub mod front_matter;
pub mod health;
pub mod marks;
pub mod media;
pub mod node;
pub mod os;
pub mod past_run;
pub mod policy;
pub mod process_group;
pub mod record;
pub mod reports;
pub mod run;
#[cfg(test)]
mod schemas;
pub mod secret;
pub mod share;
pub mod token;
pub mod upload;
pub mod wording;
