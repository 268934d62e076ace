//! What a run did, from its records.

use std::collections::BTreeSet;
use std::sync::Arc;

use indexmap::IndexMap;

use ctxfs_core::error::Result;
use ctxfs_core::policy::is_episode;
use ctxfs_core::record::{CallResult, Connect, Denied, Entry, Exec, Record, RecordPath, Write};
use ctxfs_store::{Store, Timeline};
use ctxfs_vfs::view::View;

/// Follows the history from a run's start.
pub struct RunRecords {
    timeline: Timeline,
    pub activity: Activity,
}

#[derive(Default)]
pub struct Activity {
    /// By action, in the order of their first use.
    pub calls: IndexMap<String, Calls>,
    pub programs: usize,
    /// In memory.
    pub changed: BTreeSet<String>,
    /// Each with how often it came.
    pub errors: IndexMap<String, usize>,
}

#[derive(Default)]
pub struct Calls {
    pub made: usize,
    pub failed: usize,
}

impl RunRecords {
    pub fn new(timeline: Timeline) -> Self {
        Self { timeline, activity: Activity::default() }
    }

    pub fn begin(store: Arc<Store>, view: &View) -> Result<Self> {
        Timeline::from_now(store, view.agent(), view.run()).map(Self::new)
    }

    pub fn catch_up(&mut self) -> Result<()> {
        while let page = self.timeline.next_page()?
            && !page.is_empty()
        {
            page.iter().filter_map(Entry::parse).for_each(|entry| self.activity.add(entry.record));
        }
        Ok(())
    }
}

impl Activity {
    fn add(&mut self, record: Record) {
        match record {
            Record::Call(call) => self.calls.entry(call.path).or_default().made += 1,
            Record::Result(CallResult::Ended { path, exit: exit @ 1.., error, .. }) => {
                self.error(format!("{path} exited {exit}: {}", error.unwrap_or_default()));
                self.calls.entry(path).or_default().failed += 1;
            }
            Record::Denied(
                Denied::File { path: RecordPath { path, .. }, reason, .. }
                | Denied::Call { path, reason, .. },
            ) => self.error(format!("{path} was refused: {reason}")),
            Record::Exec(Exec::Program { banned: Some(rule), .. }) => {
                self.error(format!("{rule} is banned"));
            }
            Record::Exec(Exec::Program { .. }) => self.programs += 1,
            Record::Connect(Connect { host, allowed: false, .. }) => {
                self.error(format!("a connection to {host} was refused"));
            }
            Record::Write(Write { path, .. }) | Record::Delete(path)
                if !is_episode(path.path.as_ref()) =>
            {
                self.changed.insert(path.path);
            }
            Record::Rename(rename) => self.changed.extend([rename.path.path, rename.from]),
            _ => {}
        }
    }

    fn error(&mut self, error: String) {
        *self.errors.entry(error).or_default() += 1;
    }
}
