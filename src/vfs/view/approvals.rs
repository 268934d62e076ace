//! Waiting for a person's verdict.

use std::sync::Arc;

use tokio::task::block_in_place;
use tokio::time::{Instant, timeout_at};

use super::Services;
use ctxfs_core::approval::{ApprovalRequest, Verdict};
use ctxfs_core::blocking;
use ctxfs_core::error::Result;
use ctxfs_store::Actor;

/// Puts a question in the person's queue, and waits.
pub async fn ask(
    services: &Arc<Services>,
    by: &Actor,
    request: ApprovalRequest,
    status: &str,
) -> Result<Verdict> {
    let deadline = Instant::now() + request.wait;
    let mut verdicts = services.store.verdicts();
    let mut queued = enqueue(services.clone(), by.clone(), request.clone(), status.into()).await?;
    loop {
        let store = services.store.clone();
        let (id, asker, task) = (queued.id, by.clone(), request.task().map(String::from));
        match blocking::run(move || store.collect(&asker, id, task.as_deref())).await? {
            // An identical call took the verdict, so this one needs its own.
            Some(Verdict::Unanswered) if request.identity.is_some() => {
                queued =
                    enqueue(services.clone(), by.clone(), request.clone(), status.into()).await?;
            }
            Some(verdict) => return Ok(verdict),
            None => {}
        }
        if timeout_at(deadline, verdicts.changed()).await.is_err() {
            return Ok(Verdict::Unanswered);
        }
    }
}

async fn enqueue(
    services: Arc<Services>,
    by: Actor,
    request: ApprovalRequest,
    status: String,
) -> Result<QueuedRequest> {
    blocking::run(move || {
        let (id, is_new) = services.store.ask(&by, &request, &status)?;
        if is_new {
            services.notify_of_request(id, &by.agent, &request)?;
        }
        Ok(QueuedRequest { services, by, request, id })
    })
    .await
}

/// Withdraws a question when its caller stops waiting, unless a later call can collect it.
struct QueuedRequest {
    services: Arc<Services>,
    by: Actor,
    request: ApprovalRequest,
    id: u64,
}

impl Drop for QueuedRequest {
    fn drop(&mut self) {
        if self.request.identity.is_some() {
            return;
        }
        let Self { services, by, request, id } = self;
        // The caller hears the outcome only afterwards, and no other task waits meanwhile.
        let withdrawn = block_in_place(|| services.store.withdraw(by, &request.path, *id));
        if let Err(error) = withdrawn {
            tracing::warn!("a question that nobody awaits stays in the queue: {error}");
        }
    }
}
