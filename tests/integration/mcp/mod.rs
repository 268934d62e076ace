//! MCP servers as sources.

mod library;
mod life;
mod oauth;
mod protocol;
mod results;
mod servers;
mod tools;
mod transports;
