//! What the sessions of `ctxfs exec` have done so far, so that each line reads only its own records.

use std::sync::Arc;

use indexmap::IndexMap;
use parking_lot::Mutex;

use super::activity::RunRecords;
use ctxfs_store::{Session, Store, Timeline};

const MAX_KEPT: usize = 64;

/// By run, with the last used at the end.
#[derive(Default)]
pub struct Sessions(Mutex<IndexMap<String, Arc<Mutex<RunRecords>>>>);

impl Sessions {
    pub(super) fn records(
        &self,
        store: &Arc<Store>,
        agent: &str,
        session: &Session,
    ) -> Arc<Mutex<RunRecords>> {
        let mut kept = self.0.lock();
        let records = kept.shift_remove(&session.run).unwrap_or_else(|| {
            let timeline = Timeline::starting_at(store.clone(), agent, &session.run, &session.from);
            Arc::new(RunRecords::new(timeline).into())
        });
        kept.insert(session.run.clone(), records.clone());
        if kept.len() > MAX_KEPT {
            kept.shift_remove_index(0);
        }
        records
    }

    /// For when the records have been blanked.
    pub fn forget(&self) {
        self.0.lock().clear();
    }
}
