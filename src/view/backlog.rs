//! Records that nobody waits for. They are written together, and before the view's next call.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use super::View;
use crate::record::Record;

const GATHER_FOR: Duration = Duration::from_millis(20);

#[derive(Default)]
pub struct Backlog {
    records: Mutex<Vec<Record>>,
    /// Keeps one batch from overtaking another.
    writing: Mutex<()>,
}

impl View {
    pub fn record_soon(self: &Arc<Self>, record: Record) {
        let mut records = self.backlog.records.lock();
        records.push(record);
        if records.len() == 1 {
            let view = self.clone();
            self.services.runtime.spawn(async move {
                tokio::time::sleep(GATHER_FOR).await;
                tokio::task::spawn_blocking(move || view.write_backlog());
            });
        }
    }

    pub(super) fn write_backlog(&self) {
        let _turn = self.backlog.writing.lock();
        let records = std::mem::take(&mut *self.backlog.records.lock());
        let count = records.len();
        if count > 0
            && let Err(error) = self.services.store.record(&self.actor, records)
        {
            tracing::warn!("{count} records of run {} are lost: {error}", self.run());
        }
    }
}
