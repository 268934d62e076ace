//! One run of a server, and the leases that keep it from being stopped.

use std::ops::Deref;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::timeout;

use super::lists::Lists;
use super::session::Session;
use ctxfs_core::error::{Error, Result};

#[derive(Default)]
pub struct Instance {
    /// Empty while it starts: calls that arrive meanwhile all wait for the same start.
    started: watch::Sender<Option<Result<Arc<Session>>>>,
    ready_at: OnceLock<Instant>,
    leases: watch::Sender<usize>,
    /// What it lists since it was used, which only its owner may see.
    pub own_lists: Mutex<Option<Arc<Lists>>>,
}

impl Instance {
    pub fn report_start(&self, outcome: Result<Arc<Session>>) {
        self.ready_at.get_or_init(Instant::now);
        self.started.send_replace(Some(outcome));
    }

    /// Since it finished starting.
    pub fn age(&self) -> Duration {
        self.ready_at.get().map(Instant::elapsed).unwrap_or_default()
    }

    pub fn has_died(&self) -> bool {
        matches!(&*self.started.borrow(), Some(Ok(session)) if !session.is_alive())
    }

    pub fn claim(self: &Arc<Self>) -> Claim {
        self.leases.send_modify(|count| *count += 1);
        Claim(self.clone())
    }

    pub fn is_claimed(&self) -> bool {
        *self.leases.borrow() > 0
    }

    /// Returns once nobody has held a claim for `span`.
    pub async fn idle_for(&self, span: Duration) {
        let mut leases = self.leases.subscribe();
        loop {
            leases.wait_for(|count| *count == 0).await.ok();
            if timeout(span, leases.changed()).await.is_err() {
                return;
            }
        }
    }
}

/// A hold on an instance that may still be starting.
pub struct Claim(Arc<Instance>);

impl Claim {
    pub async fn started(self) -> Result<Lease> {
        let mut started = self.0.started.subscribe();
        let outcome = started.wait_for(Option::is_some).await.ok().and_then(|got| got.clone());
        let session = outcome.unwrap_or_else(|| Err(Error::io("the server was stopped")))?;
        Ok(Lease { session, _claim: self })
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.0.leases.send_modify(|count| *count -= 1);
    }
}

/// An agent's session. Its instance does not count as idle while this is held.
pub struct Lease {
    session: Arc<Session>,
    _claim: Claim,
}

impl Deref for Lease {
    type Target = Arc<Session>;

    fn deref(&self) -> &Arc<Session> {
        &self.session
    }
}
