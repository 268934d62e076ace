//! The operator's side of the history.

mod deeds;
mod misses;
mod traces;

use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt, stream};

pub(super) use self::deeds::{Deed, for_operator, is_within, without_version};
use super::Service;
use super::items::Items;
use super::past_runs::LAST;
use super::redact::{scrubbing, until_scrubbed};
use ctxfs_core::blocking;
use ctxfs_core::error::Result;
use ctxfs_core::policy::OPERATOR;
use ctxfs_core::record::Entry;
use ctxfs_core::reports::{Archived, Findings, Head, Selection};
use ctxfs_protocol::{
    ArchiveHistory, Blob, DropBlob, GetBlob, GetHeads, ReadHistory, Redact, RedactReport,
    VerifyHistory,
};
use ctxfs_store::{Actor, Blanker, Scope, Store, Timeline};

/// Asking the store, rather than the feed, also sees what another host has recorded.
const FOLLOW_INTERVAL: Duration = Duration::from_millis(100);

impl Service {
    pub async fn read_history(
        self: &Arc<Self>,
        ReadHistory { selection, last, follow }: ReadHistory,
    ) -> Result<Items<Vec<String>>> {
        let timeline = self.blocking(move |service| service.timeline(selection, last)).await?;
        Ok(stream::try_unfold(timeline, move |timeline| next_page(timeline, follow)).boxed())
    }

    pub async fn history_heads(self: &Arc<Self>, _: GetHeads) -> Result<Vec<Head>> {
        self.with_store(|store| store.history_heads()).await
    }

    pub async fn verify_history(self: &Arc<Self>, request: VerifyHistory) -> Result<Findings> {
        self.with_store(move |store| store.verify_history(&request.against)).await
    }

    pub async fn archive_history(
        self: &Arc<Self>,
        request: ArchiveHistory,
    ) -> Result<Vec<Archived>> {
        // An archive may be moved away, and its runs are still to be listed.
        self.try_with_store("index the runs", Store::index_runs).await;
        self.with_store(move |store| store.archive_history(request.before)).await
    }

    pub async fn blob(self: &Arc<Self>, request: GetBlob) -> Result<Blob> {
        self.with_store(move |store| store.blob(&request.sha256).map(Blob)).await
    }

    pub async fn drop_blob(self: &Arc<Self>, request: DropBlob) -> Result<()> {
        let by = Actor::outside_views(OPERATOR);
        self.blocking(move |service| {
            let services = &service.services;
            until_scrubbed(services, || services.store.drop_blob(&by, &request.sha256))
        })
        .await
    }

    pub async fn redact(self: &Arc<Self>, Redact { texts }: Redact) -> Result<RedactReport> {
        self.blocking(move |service| {
            let count = texts.len();
            let blanker = Blanker::of_texts(texts)?;
            let redacted = scrubbing(&service.services, || service.blank(&blanker, &Scope::All))?;
            let missing = (0..count).filter(|it| !blanker.has_found(*it)).collect();
            Ok(RedactReport { redacted, missing })
        })
        .await
    }

    /// It blocks, and passes over damaged lines.
    pub(super) fn each_record(
        &self,
        selection: Selection,
        mut take: impl FnMut(Entry) -> Result<()>,
    ) -> Result<()> {
        let mut timeline = self.timeline(selection, None)?;
        while let page = timeline.next_page()?
            && !page.is_empty()
        {
            page.iter().filter_map(Entry::parse).try_for_each(&mut take)?;
        }
        Ok(())
    }

    /// It blocks.
    fn timeline(&self, mut selection: Selection, last: Option<usize>) -> Result<Timeline> {
        if selection.run.as_deref() == Some(LAST) {
            selection.run = Some(self.find_run(LAST)?.run);
        }
        self.check_agents(&selection.agents)?;
        Timeline::new(self.services.store.clone(), selection, last)
    }

    /// It blocks. A misspelt name must not pass for an agent that did nothing.
    pub(super) fn check_agents(&self, agents: &[String]) -> Result<()> {
        let known = self.services.store.agents_with_history()?;
        let mut unknown = agents.iter().filter(|agent| !known.contains(agent));
        unknown.try_for_each(|agent| self.config().policy(agent).map(drop))
    }
}

async fn next_page(
    mut timeline: Timeline,
    follow: bool,
) -> Result<Option<(Vec<String>, Timeline)>> {
    loop {
        let page;
        (page, timeline) = blocking::run(move || Ok((timeline.next_page()?, timeline))).await?;
        if !page.is_empty() {
            return Ok(Some((page, timeline)));
        }
        if !follow {
            return Ok(None);
        }
        tokio::time::sleep(FOLLOW_INTERVAL).await;
    }
}
