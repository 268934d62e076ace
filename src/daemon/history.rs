//! The operator's side of the history.

use std::sync::Arc;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};

use super::Daemon;
use super::control::Client;
use super::protocol::HistoryRequest;
use super::redact::{redact, scrub};
use crate::blocking;
use crate::error::Result;
use crate::policy::OPERATOR;
use crate::store::{Actor, Blanker, Scope, Selection, Store, Timeline};

/// Asking the store, rather than the feed, also sees what another host has recorded.
const FOLLOW_INTERVAL: Duration = Duration::from_millis(100);

impl Daemon {
    pub(super) async fn history(&self, request: HistoryRequest, mut client: Client) -> Result<()> {
        let store = self.services.store.clone();
        match request {
            HistoryRequest::Read { selection, last, follow } => {
                match self.timeline(store, selection, last).await {
                    Ok(timeline) => send_pages(timeline, follow, client).await,
                    Err(error) => client.refuse(error).await,
                }
            }
            HistoryRequest::Heads => {
                client.answer(blocking::run(move || store.history_heads()).await).await
            }
            HistoryRequest::Verify { against } => {
                client.answer(blocking::run(move || store.verify_history(&against)).await).await
            }
            HistoryRequest::Archive { before } => {
                client.answer(blocking::run(move || store.archive_history(before)).await).await
            }
            HistoryRequest::Blob { sha256 } => {
                let bytes = blocking::run(move || store.blob(&sha256)).await;
                client.answer(bytes.map(|bytes| BASE64_STANDARD.encode(bytes))).await
            }
            HistoryRequest::Redact { texts } => {
                let services = self.services.clone();
                let redacted = blocking::run(move || {
                    let (count, blanker) = (texts.len(), Blanker::of_texts(texts)?);
                    let redacted = redact(&services, &blanker, &Scope::All);
                    let missing: Vec<_> = (0..count).filter(|it| !blanker.has_found(*it)).collect();
                    Ok((scrub(&services).and(redacted)?, missing))
                });
                client.answer(redacted.await).await
            }
            HistoryRequest::Drop { sha256 } => {
                let by = Actor::outside_views(OPERATOR);
                client.answer(blocking::run(move || store.drop_blob(&by, &sha256)).await).await
            }
        }
    }

    async fn timeline(
        &self,
        store: Arc<Store>,
        selection: Selection,
        last: Option<usize>,
    ) -> Result<Timeline> {
        let config = self.config();
        blocking::run(move || {
            // A misspelt name must not pass for an agent that did nothing.
            let known = store.agents_with_history()?;
            for agent in selection.agents.iter().filter(|agent| !known.contains(agent)) {
                config.policy(agent)?;
            }
            Timeline::new(store, selection, last)
        })
        .await
    }
}

async fn send_pages(mut timeline: Timeline, follow: bool, mut client: Client) -> Result<()> {
    client.answer(Ok(())).await?;
    loop {
        let page;
        (page, timeline) = blocking::run(move || Ok((timeline.next_page(), timeline))).await?;
        match page {
            Ok(lines) if !lines.is_empty() => client.answer(Ok(lines)).await?,
            Ok(_) if follow => {
                if tokio::time::timeout(FOLLOW_INTERVAL, client.left()).await.is_ok() {
                    return Ok(());
                }
            }
            end => return client.answer(end).await,
        }
    }
}
