//! Confined agents: `run`, `exec` and `mcp`, with their folders, network and supervision.

mod bans;
mod checkout;
mod confinement;
mod distil;
mod exec;
mod exec_mcp;
mod life;
mod network;
mod outline;
mod signals;
mod supervision;
mod tokens;
mod workspace;
