//! The inside of the `ctxfs` binary. This library is not a public interface.
//!
//! `docs/architecture.md` maps the modules and says which may import which.

pub mod action;
mod allocator;
pub mod approval;
pub mod blocking;
pub mod builtins;
pub mod call;
pub mod cli;
pub mod config;
pub mod daemon;
pub mod descriptors;
pub mod encoding;
pub mod error;
pub mod event;
pub mod fuse;
pub mod harness;
mod inspection;
mod media;
pub mod models;
pub mod mount_table;
pub mod node;
pub mod policy;
#[cfg(test)]
mod properties;
pub mod proxy;
mod prune;
pub mod record;
pub mod run;
pub mod runner;
#[cfg(test)]
mod schemas;
pub mod search;
pub mod secret;
pub mod sources;
pub mod store;
mod tls;
pub mod trees;
pub mod upload;
pub mod view;
pub mod wording;
