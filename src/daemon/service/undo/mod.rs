//! Takes back a run's changes to memory.

mod difference;
mod history;

use std::path::Path;
use std::sync::Arc;

use jiff::Timestamp;

use self::difference::Differences;
use super::Service;
use ctxfs_core::error::{Cause, Error, Result};
use ctxfs_core::past_run::UndoVerdict;
use ctxfs_core::policy::OPERATOR;
use ctxfs_core::record::{self, Record};
use ctxfs_protocol::{FileUndo, MemoryChange, OthersChange, UndoReport, UndoRun};
use ctxfs_store::{Actor, PathState, PathUndo, Undo};

impl Service {
    pub async fn undo_run(self: &Arc<Self>, request: UndoRun) -> Result<UndoReport> {
        self.blocking(move |service| service.undo(&request)).await
    }

    fn undo(&self, &UndoRun { ref run, ref by, dry_run, force }: &UndoRun) -> Result<UndoReport> {
        let found = self.find_run(run)?;
        let (run, agent) = (&*found.run, &*found.agent);
        if found.is_live() && !dry_run {
            let why = format!("run {run} is still going on; stop it first with `ctxfs kill {run}`");
            return Err(Error::new(libc::EBUSY, why));
        }
        let store = &self.services.store;
        let outside = self.outside_writes(&found)?;
        let workspace_count =
            match store.last_step(&found, ctxfs_store::Class::Run)?.map(|it| it.entry.record) {
                Some(Record::Run(record::Run::End(end))) => {
                    end.changed.len() + end.more_changed.unwrap_or(0)
                }
                _ => 0,
            };
        let records = history::of_run(store, &found)?;
        let began = record::system_time(found.started);
        let undo = Undo { run, agent, began, records: &records, force };
        let operator = Actor::outside_views(OPERATOR);
        let record = |paths: &[PathUndo]| {
            Record::Undo(record::Undo {
                of: run.to_owned(),
                by: by.clone(),
                files: paths.iter().filter(|it| it.verdict == UndoVerdict::Undone).count(),
                skipped: paths.iter().filter(|it| it.verdict.is_left_alone()).count(),
            })
        };
        let mut calls = [store.waiting()?, store.unsent()?].concat();
        calls.retain(|request| request.is_call);
        let requests = super::past_runs::ids_of(run, &calls);
        let mut paths = match dry_run {
            true => store.preview_undo(&operator, &undo)?,
            false => store.undo(&operator, &undo, record).map_err(failed)?,
        };
        // The undo is done by now, and stands without those names.
        if let Err(error) = history::name_deleters(store, &mut paths) {
            tracing::warn!("cannot tell who deleted what run {run} had changed: {error}");
        }
        let mut differences = Differences::new(store, &self.services.secrets);
        let describe = |path: &PathUndo| {
            let mut file = described(path, agent);
            if dry_run {
                (file.diff, file.undo_diff) = differences.of(path);
            }
            file
        };
        Ok(UndoReport {
            files: paths.iter().map(describe).collect(),
            requests,
            live: found.is_live(),
            run: found.run,
            agent: found.agent,
            dry_run,
            outside_count: outside.items.len() + outside.more,
            outside: outside.items,
            workspace_count,
        })
    }
}

fn failed(error: Error) -> Error {
    let message = match error.cause() {
        Some(Cause::CommitInDoubt) => format!("{error}; run the undo again"),
        _ => format!("nothing was undone: {error}"),
    };
    error.reworded(message)
}

fn described(it: &PathUndo, agent: &str) -> FileUndo {
    use PathState::{Absent, Held, Unknown};
    let shown = |path: &Path| {
        let whole: std::path::PathBuf = it.space.name.path_for(agent).iter().chain(path).collect();
        whole.to_string_lossy().into_owned()
    };
    let change = match (it.before, it.after) {
        _ if it.renamed_from.is_some() => MemoryChange::Renamed,
        (Absent, _) => MemoryChange::Created,
        (_, Absent) => MemoryChange::Deleted,
        (Held { content: old, .. }, Held { content: new, .. }) if old == new => MemoryChange::Mode,
        (Held { .. }, _) => MemoryChange::Edited,
        (Unknown, _) => MemoryChange::Unknown,
    };
    let kind = [it.after, it.before, it.present].into_iter().find_map(|state| match state {
        Held { kind, .. } => Some(kind.name().to_owned()),
        Unknown | Absent => None,
    });
    let modes = match (it.before, it.after) {
        (Held { mode: old, .. }, Held { mode: new, .. }) if old != new => {
            Some((format!("{old:04o}"), format!("{new:04o}")))
        }
        _ => None,
    };
    FileUndo {
        path: shown(&it.path),
        r#type: kind,
        change,
        renamed_from: it.renamed_from.as_deref().map(shown),
        modes,
        verdict: it.verdict,
        changed_by: it.interference.clone().map(|other| OthersChange {
            agent: other.agent,
            run: other.run,
            time: other
                .time
                .and_then(|it| Timestamp::try_from(it).ok())
                .map(|it| format!("{it:.3}")),
            deleted: other.is_deletion,
            between: other.is_between,
            moved_to: other.moved_to.as_deref().map(shown),
        }),
        diff: None,
        undo_diff: None,
    }
}
