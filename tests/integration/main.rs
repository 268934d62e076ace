//! Tests of the built `ctxfs` on real mounts. `scripts/test` installs what they need.

mod support;

mod actions;
mod backup;
mod browsing;
mod cases;
mod commands;
mod credentials;
mod demo;
mod descriptions;
mod facts;
mod faults;
mod grants;
mod graphql;
mod help;
mod history;
mod import;
mod life_cycle;
mod locks;
mod mcp;
mod mcp_library;
mod mcp_life;
mod mcp_oauth;
mod mcp_protocol;
mod mcp_servers;
mod mcp_transports;
mod oauth;
mod ordinary_user;
mod requests;
mod resources;
mod secrets;
mod sharing;
mod slow_calls;
mod store;
mod symlinks;
mod transcript;
