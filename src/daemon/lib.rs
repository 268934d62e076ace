//! The daemon: one for each data folder. `service` does all that can be asked of it, and knows no
//! socket; `control` adapts that to the control socket; `process` starts and ends both.

mod confined_converter;
mod confined_server;
mod control;
mod process;
mod proxy;
mod service;

pub use self::process::{run, subprocess};
pub use self::service::offline;
