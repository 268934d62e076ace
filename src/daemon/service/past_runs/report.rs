//! One run, as a person reviews it.

use std::sync::Arc;

use indexmap::{IndexMap, IndexSet};

use crate::service::{Service, approvals};
use ctxfs_core::error::Result;
use ctxfs_core::marks::Marks;
use ctxfs_core::past_run::RunFacts;
use ctxfs_core::policy::is_episode;
use ctxfs_core::record::{CallResult, Denied, Exec, Record, Run, RunEnd, RunStart};
use ctxfs_protocol::{Listed, MemoryDeed, OutsideWrite, Refusal, RunReport, ShowRun};
use ctxfs_store::{Class, Store};

/// Of each class of record.
const MAX_READ: u64 = 1000;

impl Service {
    pub async fn show_run(self: &Arc<Self>, request: ShowRun) -> Result<RunReport> {
        self.blocking(move |service| service.report(service.find_run(&request.run)?)).await
    }

    fn report(&self, mut facts: RunFacts) -> Result<RunReport> {
        let store = &self.services.store;
        let start = match store.steps_of(&facts, Class::Run, 1)?.0.pop().map(|it| it.entry.record) {
            Some(Record::Run(Run::Start(start))) => start,
            _ => RunStart::default(),
        };
        let end = match store.last_step(&facts, Class::Run)?.map(|it| it.entry.record) {
            Some(Record::Run(Run::End(end))) => end,
            _ => RunEnd::default(),
        };
        facts.task = start.task.unwrap_or(facts.task);
        let view = self.view_of_run(&facts.run);
        let status = view.map(|view| view.run_state.status_line(view.secrets()));
        let mut requests = approvals::waiting(store)?;
        requests.retain(|request| request.run.as_ref() == Some(&facts.run));
        Ok(RunReport {
            command: start.command,
            cause: end.cause,
            last_status: status.filter(|line| !line.is_empty()).or(end.last_status),
            marked_by: marked_by(store, &facts)?,
            outside_writes: self.outside_writes(&facts)?,
            connections: connections(store, &facts)?,
            memory: memory(store, &facts)?,
            workspace: Listed { items: end.changed, more: end.more_changed.unwrap_or(0) },
            autoruns: end.autoruns,
            branch: end.branch,
            commit: end.commit,
            refused: refusals(store, &facts)?,
            row: self.row(facts, &requests, &store.unsent()?),
            requests,
        })
    }

    /// It blocks.
    pub(in crate::service) fn outside_writes(
        &self,
        run: &RunFacts,
    ) -> Result<Listed<OutsideWrite>> {
        let store = &self.services.store;
        let (calls, count) = store.steps_of(run, Class::Write, MAX_READ)?;
        let more = count - calls.len();
        let last = calls.last().map_or(0, |step| step.entry.seq);
        let mut results = store.results_between(run, 0, last)?;
        let writes = calls.into_iter().filter_map(|step| {
            let Record::Call(call) = step.entry.record else { return None };
            let (exit, status, error) = match results.remove(&step.entry.seq) {
                Some(CallResult::Ended { exit, status, error, .. }) => (Some(exit), status, error),
                Some(CallResult::CutOff { error, .. }) => (None, None, Some(error)),
                None => (None, None, None),
            };
            Some(OutsideWrite {
                seq: step.entry.seq,
                time: step.entry.time,
                path: call.path,
                effect: call.effect,
                origin: call.origin,
                args: call.arguments.args,
                args_sha256: call.arguments.args_sha256,
                exit,
                status,
                error,
            })
        });
        Ok(Listed { items: writes.collect(), more })
    }
}

/// The first records of a class, and how many more there are.
fn first(
    store: &Store,
    run: &RunFacts,
    class: Class,
) -> Result<(impl Iterator<Item = Record>, usize)> {
    let (steps, count) = store.steps_of(run, class, MAX_READ)?;
    let more = count - steps.len();
    Ok((steps.into_iter().map(|step| step.entry.record), more))
}

fn marked_by(store: &Store, run: &RunFacts) -> Result<Vec<(Marks, String)>> {
    let mut known = Marks::NONE;
    let firsts = first(store, run, Class::Mark)?.0.filter_map(|record| {
        let Record::Mark { marks, from } = record else { return None };
        let new = marks - known;
        known |= marks;
        (!new.is_empty()).then_some((new, from))
    });
    Ok(firsts.collect())
}

fn connections(store: &Store, run: &RunFacts) -> Result<Listed<String>> {
    let (records, more) = first(store, run, Class::Connection)?;
    let hosts = records.filter_map(|record| match record {
        Record::Connect(connect) => Some(format!("{}:{}", connect.host, connect.port)),
        _ => None,
    });
    Ok(Listed { items: hosts.collect::<IndexSet<_>>().into_iter().collect(), more })
}

fn memory(store: &Store, run: &RunFacts) -> Result<Listed<MemoryDeed>> {
    let (records, more) = first(store, run, Class::Memory)?;
    // A file that the run both made and removed, such as an editor's, is no change.
    let mut deeds = IndexMap::<String, String>::new();
    let remove = |deeds: &mut IndexMap<String, String>, path: String, deed: String| {
        if deeds.shift_remove(&path).is_none_or(|earlier| earlier != "created") {
            deeds.insert(path, deed);
        }
    };
    for record in records {
        match record {
            Record::Create { path, .. } => {
                deeds
                    .entry(path.path)
                    .and_modify(|deed| *deed = "written".into())
                    .or_insert("created".into());
            }
            Record::Write(write) => {
                let deed = deeds.entry(write.path.path).or_default();
                if deed != "created" {
                    *deed = "written".into();
                }
            }
            Record::Attr { path, mode } => {
                _ = deeds.entry(path.path).or_insert(format!("mode {mode}"))
            }
            Record::Delete(path) => remove(&mut deeds, path.path, "deleted".into()),
            Record::Rename(rename) => {
                remove(&mut deeds, rename.from, format!("renamed to {}", rename.path.path));
                deeds.insert(rename.path.path, "written".into());
            }
            _ => {}
        }
    }
    let deeds = deeds.into_iter().filter(|(path, _)| !is_episode(path.as_ref()));
    Ok(Listed { items: deeds.map(|(path, deed)| MemoryDeed { path, deed }).collect(), more })
}

fn refusals(store: &Store, run: &RunFacts) -> Result<Listed<Refusal>> {
    let (records, more) = first(store, run, Class::Refusal)?;
    let mut counts = IndexMap::<_, usize>::new();
    for refusal in records.filter_map(|record| match record {
        Record::Denied(Denied::File { path, operation, reason }) => {
            Some((format!("{operation} {}", path.path), reason))
        }
        Record::Denied(Denied::Call { path, reason, .. }) => Some((path, reason)),
        Record::Connect(it) => {
            Some((format!("{}:{}", it.host, it.port), it.reason.unwrap_or_default()))
        }
        Record::Exec(Exec::Program { banned, .. }) => Some((banned?, "banned".to_owned())),
        _ => None,
    }) {
        *counts.entry(refusal).or_default() += 1;
    }
    let items = counts.into_iter().map(|((what, reason), times)| Refusal { what, reason, times });
    Ok(Listed { items: items.collect(), more })
}
