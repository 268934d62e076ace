//! The daemon's side of `ctxfs index`.

use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use super::Service;
use super::configure::Trigger;
use super::items::{Items, blocking_stream};
use super::loading::{self, Patience};
use ctxfs_core::error::Result;
use ctxfs_core::policy::{OPERATOR, Policy};
use ctxfs_core::reports::Progress;
use ctxfs_protocol::BuildIndex;

const REPORT_EVERY: Duration = Duration::from_millis(200);

impl Service {
    pub async fn build_index(self: &Arc<Self>, request: BuildIndex) -> Result<Items<Progress>> {
        let mut state = self.config_state.lock().await;
        let applied = self.apply(&mut state, request.setup, OPERATOR, Trigger::Start).await?;
        drop(state);
        loading::wait_for(self.awaited(&Policy::operator(), &Patience::Full)).await;
        self.await_effects(applied.effects).await;
        self.fetch_first_copies().await;
        let services = self.services.clone();
        Ok(blocking_stream(move |send| {
            loop {
                let deadline = Instant::now() + REPORT_EVERY;
                services.gather_collections()?;
                let progress = services.search.progress(deadline)?;
                let is_done = progress.is_done();
                send(progress)?;
                if is_done {
                    return Ok(());
                }
                thread::sleep(REPORT_EVERY);
            }
        }))
    }
}
