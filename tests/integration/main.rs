//! Tests of the built `ctxfs` on real mounts. `scripts/test` installs what they need.

mod auth;
mod calls;
mod cli;
mod config;
mod guard;
mod history;
mod http;
mod knowledge;
mod manual;
mod mcp;
mod memory;
mod neighbours;
mod overnight;
mod policy;
mod responsiveness;
mod sandbox;
mod serve;
mod store;
mod support;
