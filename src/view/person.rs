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
        let deadline = Instant::now() + petition.patience;
        let mut verdicts = self.services.store.verdicts();
        let (services, by) = (self.services.clone(), self.actor.clone());
        let asked = blocking::run(move || {
            let (id, _) = services.store.ask(&by, &petition)?;
            Ok(Asked { services, by, petition, id })
        })
        .await?;
        loop {
            let (store, id) = (self.services.store.clone(), asked.id);
            if let Some(verdict) = blocking::run(move || store.collect(id)).await? {
                return Ok(verdict);
            }
            if timeout_at(deadline, verdicts.changed()).await.is_err() {
                return Ok(Verdict::Unanswered);
            }
        }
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
