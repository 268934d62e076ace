//! How a command finds its daemon and talks to it: typed requests, their replies, and a blocking
//! client. Each [`Request`] names its reply's type, and [`Streaming`] and [`Duplex`] name what may
//! follow on the same connection.

mod client;
mod connection;
mod launch;
mod project;
mod reporter;
mod requests;
mod wire;

pub use self::client::Client;
pub use self::connection::Connection;
pub use self::launch::{READY, READY_AND_EMPTY, log_level};
pub use self::project::{Project, canonical, variables};
pub use self::reporter::Reporter;
pub use self::requests::*;
pub use self::wire::{Opening, encode, other_release, with_socket};
