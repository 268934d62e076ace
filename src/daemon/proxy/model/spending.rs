//! A run's part in what its agent spends in a day. The sum is in the store, for all runs and hosts.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use http::StatusCode;
use parking_lot::Mutex;

use crate::proxy::message::Refusal;
use ctxfs_core::blocking;
use ctxfs_core::error::Result;
use ctxfs_core::run::Cause;
use ctxfs_core::wording::duration;
use ctxfs_store::Store;
use ctxfs_vfs::view::View;

/// Amounts are in millionths of the currency.
pub struct Spending {
    view: Arc<View>,
    store: Arc<Store>,
    unsaved: AtomicU64,
    /// So that nobody reads the sum while a part of it is on its way there.
    saving: Mutex<()>,
}

pub fn money(millionths: u64) -> f64 {
    millionths as f64 / 1e6
}

impl Spending {
    pub fn new(view: Arc<View>, store: Arc<Store>) -> Arc<Self> {
        Arc::new(Self { view, store, unsaved: 0.into(), saving: Mutex::default() })
    }

    /// It does not wait for the store.
    pub fn add(self: &Arc<Self>, millionths: u64) {
        if millionths == 0 {
            return;
        }
        self.view.run_state.add_cost(money(millionths));
        self.note_unsaved(millionths);
        let spending = self.clone();
        self.view.runtime().spawn(async move { spending.saved().await });
    }

    /// Returns once the store has all that was added, or has failed to take it.
    pub async fn saved(self: &Arc<Self>) {
        let spending = self.clone();
        if let Err(error) = blocking::run(move || spending.save()).await {
            tracing::warn!("cannot save what {} has spent: {error}", self.view.agent());
        }
    }

    /// Whether another request may be sent. If the day's money is spent, has the run ended.
    pub async fn admit(self: &Arc<Self>, most: Option<u64>) -> Result<(), Refusal> {
        let Some(most) = most else { return Ok(()) };
        if self.view.run_state.stopped().is_none_or(|stop| stop.cause != Cause::Cost) {
            let spending = self.clone();
            let ask = move || {
                spending.save()?;
                spending.store.overspending(spending.view.agent(), most)
            };
            let over = self.view.shares.store.run(ask).await.map_err(|error| {
                let why = format!("cannot tell what was spent, so nothing was sent: {error}");
                Refusal::new(StatusCode::SERVICE_UNAVAILABLE, why)
            })?;
            let Some((spent, wait)) = over else { return Ok(()) };
            self.stop(format!(
                "its agent has spent {} in the last 24 hours, and its `max_cost_per_day` is {}; \
                 raise that, or wait {}",
                money(spent),
                money(most),
                duration(Duration::from_mins(wait.as_secs().div_ceil(60)))
            ));
        }
        let why = self.view.run_state.stopped().map_or("", |stop| &stop.why);
        Err(Refusal::forbidden(format!("the run is over: {why}")))
    }

    pub fn stop(&self, why: String) {
        self.view.run_state.stop(Cause::Cost, why);
    }

    fn note_unsaved(&self, millionths: u64) {
        _ = self.unsaved.try_update(Relaxed, Relaxed, |sum| Some(sum.saturating_add(millionths)));
    }

    /// What the store refuses is kept for the next attempt.
    fn save(&self) -> Result<()> {
        let _alone = self.saving.lock();
        match self.unsaved.swap(0, Relaxed) {
            0 => Ok(()),
            amount => self
                .store
                .add_spending(self.view.agent(), amount)
                .inspect_err(|_| self.note_unsaved(amount)),
        }
    }
}
