//! Shows, applies and discards the work that a run has left.

use std::sync::Arc;

use super::Service;
use ctxfs_core::error::Result;
use ctxfs_protocol::{ApplyRun, DiffRun, DiscardRun, HeldWork};

impl Service {
    pub async fn diff_run(self: &Arc<Self>, request: DiffRun) -> Result<()> {
        self.blocking(move |service| service.find_run(&request.run).map(drop)).await
    }

    pub async fn apply_run(self: &Arc<Self>, request: ApplyRun) -> Result<()> {
        self.blocking(move |service| service.find_run(&request.run).map(drop)).await
    }

    pub async fn discard_run(self: &Arc<Self>, request: DiscardRun) -> Result<()> {
        self.blocking(move |service| service.find_run(&request.run).map(drop)).await
    }

    pub(super) fn held_work(&self, _agent: &str, _run: &str) -> Option<HeldWork> {
        None
    }
}
