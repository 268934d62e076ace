//! Past and live runs, from the index of the history.

mod kill;
mod output;
mod report;
mod timeline;

use std::sync::Arc;
use std::time::Duration;

use super::Service;
use ctxfs_core::approval::Waiting;
use ctxfs_core::error::{Error, Result};
use ctxfs_core::past_run::{RunFacts, RunTotals};
use ctxfs_core::wording::shown;
use ctxfs_protocol::{ListRuns, RunList, RunRow, SumRuns};
use ctxfs_sandbox::held;
use ctxfs_store::Store;

pub(super) const LAST: &str = "last";
/// While views are live, the index stays about this far behind, so that asking is quick.
const INDEX_INTERVAL: Duration = Duration::from_secs(5);

impl Service {
    pub async fn list_runs(self: &Arc<Self>, request: ListRuns) -> Result<RunList> {
        self.blocking(move |service| service.runs(&request)).await
    }

    pub async fn sum_runs(
        self: &Arc<Self>,
        SumRuns { filter, step }: SumRuns,
    ) -> Result<Vec<RunTotals>> {
        self.blocking(move |service| {
            service.index_runs()?;
            service.services.store.run_totals(&filter, step.max(Duration::from_secs(1)))
        })
        .await
    }

    fn runs(&self, request: &ListRuns) -> Result<RunList> {
        let store = &self.services.store;
        self.check_agents(&request.filter.agents)?;
        if request.reindex {
            store.forget_run_index()?;
        }
        self.index_runs()?;
        let (queue, unsent) = (store.waiting()?, store.unsent()?);
        let mut filter = request.filter.clone();
        if request.waiting {
            let asking = queue.iter().chain(&unsent).filter_map(|request| request.run.clone());
            filter.among = Some(asking.chain(held::runs(&self.services.data_dir)).collect());
        }
        let most = request.most.unwrap_or(usize::MAX);
        let before = request.before.as_ref().map(|run| self.find_run(run)).transpose()?;
        let found = store.runs(
            &filter,
            before.as_ref(),
            if request.waiting { u64::MAX } else { most.saturating_add(1) as u64 },
        )?;
        let mut runs: Vec<_> =
            found.into_iter().map(|facts| self.row(facts, &queue, &unsent)).collect();
        runs.retain(|row| !request.waiting || row.needs_a_person());
        let has_more = runs.len() > most;
        runs.truncate(most);
        Ok(RunList { runs, has_more, unread_days: store.unindexed_days()? })
    }

    fn row(&self, facts: RunFacts, queue: &[Waiting], unsent: &[Waiting]) -> RunRow {
        let waiting = ids_of(&facts.run, queue);
        if facts.is_live() {
            return RunRow { facts, waiting, unsent: Vec::new(), held: None };
        }
        let (unsent, held) = (ids_of(&facts.run, unsent), self.held_work(&facts.agent, &facts.run));
        RunRow { facts, waiting, unsent, held }
    }

    /// It blocks.
    pub(super) fn find_run(&self, name: &str) -> Result<RunFacts> {
        let store = &self.services.store;
        self.index_runs()?;
        let found = match name {
            LAST => store.newest_run()?,
            _ if name.contains('\0') => None,
            _ => store.run_facts(name)?,
        };
        found.ok_or_else(|| {
            let why = match name {
                LAST => "there has been no run yet".to_owned(),
                _ => format!("there is no run {}; `ctxfs runs` lists them", shown(name)),
            };
            Error::new(libc::ENOENT, why)
        })
    }

    fn index_runs(&self) -> Result<()> {
        let store = &self.services.store;
        // Or the runs of a host that has died would seem to go on.
        if let Err(error) = store.close_others_cut_off() {
            tracing::warn!("cannot record the runs that were cut off: {error}");
        }
        store.index_runs()
    }

    pub(super) async fn keep_indexing_runs(self: Arc<Self>) {
        loop {
            self.unindexed.notified().await;
            let mut is_live = true;
            while is_live {
                tokio::time::sleep(INDEX_INTERVAL).await;
                is_live = self.views.has_live_views();
                self.try_with_store("index the runs", Store::index_runs).await;
            }
        }
    }
}

pub(super) fn ids_of(run: &str, requests: &[Waiting]) -> Vec<u64> {
    let own = requests.iter().filter(|request| request.run.as_deref() == Some(run));
    own.map(|request| request.id).collect()
}
