//! What an undo needs of the history: the run's own changes, and who else deleted what.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use jiff::Timestamp;

use ctxfs_core::error::{Error, Result};
use ctxfs_core::past_run::RunFacts;
use ctxfs_core::record::{Entry, Kind, Record, system_time};
use ctxfs_core::reports::Selection;
use ctxfs_store::{Class, PathUndo, Step, Store, Timeline};

/// A record's time is cut to milliseconds.
const TICK: Duration = Duration::from_millis(1);
/// From the start of a change until its record is written.
const LONGEST_CHANGE: Duration = Duration::from_secs(10);

/// The run's records of changes.
pub fn of_run(store: &Store, run: &RunFacts) -> Result<Vec<(SystemTime, Record)>> {
    let (steps, _) = store.steps_of(run, Class::Memory, u32::MAX.into())?;
    let timed = |Step { entry, .. }| {
        let time =
            entry.time.parse::<Timestamp>().ok().filter(|_| entry.record.kind() != Kind::Unknown);
        time.map(|time| (system_time(time), entry.record)).ok_or_else(|| {
            Error::invalid(format!(
                "the records of run {} are blanked or damaged, so its changes are not known; \
                 `tools/ctx/restore --at` takes a folder back to a time",
                run.run
            ))
        })
    };
    steps.into_iter().map(timed).collect()
}

/// A version does not say who ended it, but the first fitting record after its end does.
pub fn name_deleters(store: &Arc<Store>, paths: &mut [PathUndo]) -> Result<()> {
    let mut unnamed: Vec<_> = paths
        .iter_mut()
        .filter_map(|PathUndo { space, path, interference, .. }| {
            let other = interference.as_mut().filter(|it| it.is_deletion)?;
            Some((other.time?, &space.name, &*path, other))
        })
        .collect();
    unnamed.sort_by_key(|it| it.0);
    let (Some(first), Some(last)) = (unnamed.first(), unnamed.last()) else { return Ok(()) };
    let selection = Selection {
        kinds: vec![Kind::Delete, Kind::Rename],
        since: Timestamp::try_from(first.0 - TICK).ok(),
        until: Timestamp::try_from(last.0 + LONGEST_CHANGE).ok(),
        ..Selection::default()
    };
    each_entry(store, selection, |time, entry| {
        let gone = match &entry.record {
            Record::Delete(deleted) => &deleted.path,
            Record::Rename(rename) => &rename.from,
            _ => return,
        };
        let start = unnamed.partition_point(|it| it.0 + LONGEST_CHANGE < time);
        for (_, space, path, other) in
            unnamed[start..].iter_mut().take_while(|it| it.0 < time + TICK)
        {
            if other.agent.is_none() && space.path_for(&entry.agent).join(&path).starts_with(gone) {
                (other.agent, other.run) = (Some(entry.agent.clone()), entry.run.clone());
            }
        }
    })
}

fn each_entry(
    store: &Arc<Store>,
    selection: Selection,
    mut take: impl FnMut(SystemTime, Entry),
) -> Result<()> {
    let mut timeline = Timeline::new(store.clone(), selection, None)?;
    loop {
        let page = timeline.next_page()?;
        if page.is_empty() {
            return Ok(());
        }
        for line in page {
            let timed =
                Entry::parse(line).and_then(|it| Some((it.time.parse::<Timestamp>().ok()?, it)));
            let (time, entry) = timed
                .ok_or_else(|| Error::io("a record is damaged; see `ctxfs history verify`"))?;
            take(system_time(time), entry);
        }
    }
}
