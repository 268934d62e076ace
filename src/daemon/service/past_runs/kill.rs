//! Stops a run, on whichever host it is.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::broadcast::Receiver;
use tokio::sync::broadcast::error::RecvError;

use crate::service::Service;
use ctxfs_core::error::{Error, Result};
use ctxfs_core::past_run::RunFacts;
use ctxfs_core::run::{Cause, GRACE};
use ctxfs_protocol::KillRun;
use ctxfs_store::Kill;
use ctxfs_vfs::view::OpenViews;

/// After the command's grace, its work still has to be gathered.
const PATIENCE: Duration = GRACE.saturating_mul(6);
const POLL_INTERVAL: Duration = Duration::from_millis(100);

impl Service {
    pub async fn kill_run(self: &Arc<Self>, KillRun { run, by }: KillRun) -> Result<RunFacts> {
        let mut facts = self.blocking(move |service| service.find_run(&run)).await?;
        if !facts.is_live() {
            return Err(Error::invalid(format!(
                "run {} has ended already: {}",
                facts.run, facts.outcome
            )));
        }
        let began = Instant::now();
        while facts.is_live() {
            if began.elapsed() > PATIENCE {
                let run = facts.run;
                return Err(Error::io(format!(
                    "run {run} was told to stop, and has not ended yet; see `ctxfs show {run}`"
                )));
            }
            // Each time, since a host that was away has missed the last order.
            let kill = Kill { run: facts.run, by: by.clone() };
            facts = self
                .blocking(move |service| {
                    service.services.store.order_kill(&kill)?;
                    std::thread::sleep(POLL_INTERVAL);
                    service.find_run(&kill.run)
                })
                .await?;
        }
        Ok(facts)
    }

    pub(in crate::service) async fn obey_kills(self: Arc<Self>, mut kills: Receiver<Kill>) {
        loop {
            match kills.recv().await {
                Ok(Kill { run, by }) => {
                    for view in self.views.open_views().iter().filter(|view| view.run() == run) {
                        view.run_state.stop(Cause::Kill, format!("{by} killed it"));
                    }
                }
                Err(RecvError::Lagged(_)) => {}
                Err(RecvError::Closed) => return,
            }
        }
    }
}
