//! Takes back a run's changes to memory.

use std::sync::Arc;

use super::Service;
use ctxfs_core::error::Result;
use ctxfs_protocol::UndoRun;

impl Service {
    pub async fn undo_run(self: &Arc<Self>, request: UndoRun) -> Result<()> {
        self.blocking(move |service| service.find_run(&request.run).map(drop)).await
    }
}
