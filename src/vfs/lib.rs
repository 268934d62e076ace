//! An agent's namespace, and the one path of a call.
//!
//! `trees` makes nodes of the sources and the store, and knows no grants. `view` shows them through
//! one agent's policy. `call` checks, records and sends every call. `guard` judges one by where its
//! values came from. `builtins` holds what is made from the caller's own view. Nothing here knows
//! the kernel or a socket.

pub mod builtins;
pub mod call;
mod front_matter;
pub mod guard;
pub mod inspection;
mod inspector;
mod metrics;
pub mod replay;
pub mod run_state;
pub mod shares;
mod sightings;
pub mod transcript;
pub mod trees;
pub mod view;
