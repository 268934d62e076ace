//! The harness. A [`Project`] is a config and a data folder; mounting it gives a view, whose `sh`
//! runs a line of bash there. Tests reach a mount through `sh`, which has a timeout and
//! the checks in `functions.sh`.

pub mod api;
pub mod capped;
pub mod demo;
pub mod documents;
pub mod errno;
pub mod fleet;
mod guard;
pub mod history;
pub mod http;
pub mod hub;
pub mod mcp;
pub mod node;
pub mod petstore;
mod project;
pub mod relay;
pub mod sandbox;
mod shell;
pub mod shop;
pub mod space;
pub mod system;
pub mod tls;
pub mod users;

use std::thread::sleep;
use std::time::{Duration, Instant};

pub use project::{Project, View};
pub use shell::{Output, Running};

pub const BINARY: &str = env!("CARGO_BIN_EXE_ctxfs");
pub const REPOSITORY: &str = env!("CARGO_MANIFEST_DIR");

/// Waits for `condition`, and fails the test if it does not come.
#[track_caller]
pub fn eventually(what: &str, condition: impl FnMut() -> bool) {
    assert!(comes_true(Duration::from_secs(15), condition), "gave up waiting until {what}");
}

fn comes_true(limit: Duration, mut condition: impl FnMut() -> bool) -> bool {
    let deadline = Instant::now() + limit;
    while !condition() {
        if Instant::now() > deadline {
            return false;
        }
        sleep(Duration::from_millis(5));
    }
    true
}
