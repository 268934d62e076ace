//! Waiting for a person's verdict.

use std::sync::Arc;

use tokio::time::{Instant, timeout_at};

use super::{Services, View};
use crate::approval::{Petition, Verdict};
use crate::blocking;
use crate::error::Result;
use crate::store::Actor;

impl View {
    pub(super) async fn consult_person(&self, petition: Petition) -> Result<Verdict> {
        let _waiting = self.course.awaiting_person();
        let deadline = Instant::now() + petition.patience;
        let mut verdicts = self.services.store.verdicts();
        let mut asked = self.enqueue(petition.clone()).await?;
        loop {
            let (store, id) = (self.services.store.clone(), asked.id);
            match blocking::run(move || store.collect(id)).await? {
                // An identical call took the verdict, so this one needs its own.
                Some(Verdict::Unanswered) if petition.identity.is_some() => {
                    asked = self.enqueue(petition.clone()).await?;
                }
                Some(verdict) => return Ok(verdict),
                None => {}
            }
            if timeout_at(deadline, verdicts.changed()).await.is_err() {
                return Ok(Verdict::Unanswered);
            }
        }
    }

    async fn enqueue(&self, petition: Petition) -> Result<Asked> {
        let (services, by) = (self.services.clone(), self.actor.clone());
        blocking::run(move || {
            let (id, is_new) = services.store.ask(&by, &petition)?;
            if is_new {
                let (agent, path) = (&by.agent, &petition.path);
                services.notify(&format!(
                    "request {id} of {agent}, from {path}, is waiting; see ctxfs approvals"
                ));
            }
            Ok(Asked { services, by, petition, id })
        })
        .await
    }
}

/// Withdraws a question when its caller stops waiting, unless a later call can collect it.
struct Asked {
    services: Arc<Services>,
    by: Actor,
    petition: Petition,
    id: u64,
}

impl Drop for Asked {
    fn drop(&mut self) {
        if self.petition.identity.is_none()
            && let Err(error) = self.services.store.withdraw(&self.by, &self.petition.path, self.id)
        {
            tracing::warn!("a question that nobody awaits stays in the queue: {error}");
        }
    }
}
