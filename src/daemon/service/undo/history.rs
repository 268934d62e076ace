//! What an undo needs of the history: the run's own changes, and who else deleted what.

use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use jiff::Timestamp;

use ctxfs_core::error::{Error, Result};
use ctxfs_core::record::{Entry, Kind, Record, Run};
use ctxfs_core::reports::Selection;
use ctxfs_store::{PathUndo, Store, Timeline};

/// A record's time is cut to milliseconds.
const TICK: Duration = Duration::from_millis(1);
/// From the start of a change until its record is written.
const LONGEST_CHANGE: Duration = Duration::from_secs(10);

/// When the run started, and its records of changes.
pub fn of_run(
    store: &Arc<Store>,
    run: &str,
    agent: &str,
) -> Result<(SystemTime, Vec<(SystemTime, Record)>)> {
    let selection = Selection {
        agents: vec![agent.to_owned()],
        run: Some(run.to_owned()),
        kinds: vec![Kind::Run, Kind::Create, Kind::Write, Kind::Attr, Kind::Rename, Kind::Delete],
        ..Selection::default()
    };
    let mut began = None;
    let mut records = Vec::new();
    each_entry(store, selection, |time, entry| match entry.record {
        Record::Run(Run::Start(_)) => _ = began.get_or_insert(time),
        record => records.push((time, record)),
    })?;
    let is_damaged = records.iter().any(|(_, record)| record.kind() == Kind::Unknown);
    began.filter(|_| !is_damaged).map(|began| (began, records)).ok_or_else(|| {
        Error::invalid(format!(
            "the records of run {run} are blanked or damaged, so its changes are not known; \
             `tools/ctx/restore --at` takes a folder back to a time"
        ))
    })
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
            take(UNIX_EPOCH + time.as_duration().unsigned_abs(), entry);
        }
    }
}
