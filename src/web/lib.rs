//! The console, its API and the MCP server. All of it is a client of the daemon's service layer,
//! so the process that faces the network opens no store, and loads no source.

mod access;
mod app;
mod fields;
mod html;
mod mcp;
mod pages;
mod reply;
mod routes;
mod server;

pub use mcp::serve_stdio;
pub use server::{Options, Server};
