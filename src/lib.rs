//! The inside of the `ctxfs` binary. This library is not a public interface.
//!
//! `docs/architecture.md` maps the modules and says which may import which.

mod action;
mod allocator;
mod approval;
mod blocking;
mod builtins;
mod call;
pub mod cli;
pub mod config;
mod daemon;
mod descriptors;
mod encoding;
mod environment;
mod error;
mod event;
mod fuse;
mod fuse_device;
mod harness;
mod health;
mod inspection;
mod inspector;
mod media;
mod metrics;
mod models;
mod mount_table;
mod net;
mod node;
mod policy;
#[cfg(test)]
mod properties;
mod protocol;
mod proxy;
mod prune;
pub mod record;
mod reports;
mod run;
mod run_state;
mod runner;
#[cfg(test)]
mod schemas;
mod search;
mod secret;
pub mod sources;
mod store;
mod tls;
mod trees;
mod upload;
mod view;
mod walk;
pub mod wording;
