//! What all requests share, and their way to the daemon.

use std::time::Duration;

use jiff::Timestamp;
use parking_lot::Mutex;

use crate::access::{Sessions, Site, Throttle};
use crate::mcp::Remote;
use ctxfs_core::blocking;
use ctxfs_core::error::{Error, Result};
use ctxfs_core::reports::Findings;
use ctxfs_protocol::{Client, Request, Setup};

pub struct App {
    client: Client,
    pub site: Site,
    pub sessions: Sessions,
    pub throttle: Throttle,
    pub remote: Remote,
    /// The last verification of the history.
    pub verified: Mutex<Option<(Timestamp, Findings)>>,
}

impl App {
    pub fn new(client: Client, site: Site, idle_timeout: Duration) -> Self {
        let remote = Remote::new(client.clone(), idle_timeout);
        Self {
            client,
            site,
            sessions: Sessions::default(),
            throttle: Throttle::default(),
            remote,
            verified: Mutex::default(),
        }
    }

    /// It never starts a daemon, which would undo a `ctxfs stop`.
    pub async fn ask<R: Request<Reply: Send> + Send + 'static>(
        &self,
        request: R,
    ) -> Result<R::Reply> {
        let client = self.client.clone();
        let stopped = || Error::io("the daemon has stopped; start `ctxfs serve` again");
        blocking::run(move || client.request_if_running(request)?.ok_or_else(stopped)).await
    }

    /// The config as it is now, with this process's variables.
    pub async fn setup(&self) -> Result<Setup> {
        let project = self.client.project.clone();
        blocking::run(move || project.setup()).await
    }
}
