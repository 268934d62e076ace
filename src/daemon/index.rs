//! The daemon's side of `ctxfs index`.

use std::time::{Duration, Instant};

use super::Daemon;
use super::configure::Occasion;
use super::control::Client;
use super::protocol::Setup;
use crate::blocking;
use crate::error::Result;
use crate::policy::OPERATOR;
use crate::search::Progress;

const REPORT_EVERY: Duration = Duration::from_millis(200);

impl Daemon {
    /// Reports the progress until all is done, or the client has left.
    pub(super) async fn serve_index(&self, setup: Setup, mut client: Client) -> Result<()> {
        let applied =
            self.apply(&mut *self.variables.lock().await, setup, OPERATOR, Occasion::Start).await;
        if let Err(error) = applied {
            return client.refuse(error).await;
        }
        loop {
            let (services, deadline) = (self.services.clone(), Instant::now() + REPORT_EVERY);
            let progress = blocking::run(move || {
                services.gather_collections()?;
                services.search.progress(deadline)
            })
            .await;
            let is_over = progress.as_ref().map_or(true, Progress::is_done);
            client.answer(progress).await?;
            if is_over {
                return Ok(());
            }
            tokio::time::sleep(REPORT_EVERY).await;
        }
    }
}
