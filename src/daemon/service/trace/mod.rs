//! Where a memory came from, and where a document, a result or a run went to.

mod graph;
mod walk;

use std::cmp::Ordering;
use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use indexmap::{IndexMap, IndexSet};
use jiff::Timestamp;

use self::graph::{ContentId, Graph, KINDS, Reading, RunId};
use self::walk::{Moment, backward, forward, unrecorded_writer};
use super::Service;
use super::history::{for_operator, is_within};
use ctxfs_core::action::Effect;
use ctxfs_core::error::{Error, Result};
use ctxfs_core::policy::{ROOTS, is_episode};
use ctxfs_core::reports::Selection;
use ctxfs_core::wording::{count, shown};
use ctxfs_protocol::{Listed, TraceReport, TraceText, TracedCall, TracedRun};
use ctxfs_sources::folder::original_of;

/// In each direction. The commands to undo cover them all.
const MAX_RUNS: usize = 500;

/// Where the two walks begin.
#[derive(Default)]
struct Start {
    /// What the subject holds now, and all that it has held.
    present: Vec<ContentId>,
    all: Vec<ContentId>,
    origins: Vec<Moment>,
    effects: Vec<Moment>,
    /// The subject, unless that is a run.
    path: Option<String>,
}

impl Service {
    pub async fn trace(self: &Arc<Self>, request: TraceText) -> Result<TraceReport> {
        self.blocking(move |service| {
            service.check_agents(std::slice::from_ref(&request.agent))?;
            let subject = request
                .subject
                .trim_start_matches("/context/")
                .trim_start_matches("./")
                .trim_end_matches('/');
            let is_path = subject.contains('/') || ROOTS.contains(&subject);
            let run = (!is_path).then(|| service.find_run(subject).map(|it| it.run));
            let mut graph = Graph::default();
            service.each_deed(Selection::default(), &KINDS, |deed| {
                graph.add(deed);
                Ok(())
            })?;
            let start = match run {
                // A mount has a name too, though it is no run.
                Some(found) => Start::at_run(&graph, found.as_deref().unwrap_or(subject))
                    .map_or_else(|| found.map(|_| Start::default()), Ok)?,
                None => Start::at_path(&graph, subject, &request)?,
            };
            Ok(report(&graph, start))
        })
        .await
    }
}

impl Start {
    fn at_run(graph: &Graph, name: &str) -> Option<Self> {
        let run = graph.runs.keys().position(|(_, run)| run.as_deref() == Some(name))?;
        let effects = vec![(graph.runs[run].began, run)];
        Some(Self { origins: vec![(Timestamp::MAX, run)], effects, ..Self::default() })
    }

    fn at_path(
        graph: &Graph,
        given: &str,
        TraceText { agent, version, since, .. }: &TraceText,
    ) -> Result<Self> {
        let (path, named) = for_operator(agent, given);
        let version = version.or(named);
        let is_wanted = |time: Timestamp, number| {
            since.is_none_or(|since| time >= since) && (version.is_none() || number == version)
        };
        let contents = graph.contents.iter().enumerate();
        let contents = contents.filter(|(_, it)| {
            is_within(&it.file.path, &path) && is_wanted(it.time, it.file.version)
        });
        let all: Vec<_> = contents.map(|(id, _)| id).collect();
        let present =
            Some(graph.held_below(&path)).filter(|held| !held.is_empty() && version.is_none());
        let present = present.unwrap_or_else(|| Vec::from_iter(all.last().copied()));
        let mut effects = Vec::new();
        for (run, node) in graph.runs.values().enumerate() {
            let reads = node
                .reads
                .iter()
                .filter(|it| is_of(it, &path))
                .map(|it| (it.time, it.file.version));
            let calls =
                node.calls.iter().filter(|it| is_within(&it.1.path, &path)).map(|it| (it.0, None));
            effects.extend(
                reads
                    .chain(calls)
                    .filter(|(time, number)| is_wanted(*time, *number))
                    .map(|it| (it.0, run)),
            );
        }
        if present.is_empty() && effects.is_empty() {
            let why = format!(
                "the history has no such read, write or call of {}; give a path from the mount's root, such as knowledge/handbook/returns.md",
                shown(&path)
            );
            return Err(Error::new(libc::ENOENT, why));
        }
        Ok(Self { present, all, effects, path: Some(path), ..Self::default() })
    }
}

/// A document is read through its twin.
fn is_of(read: &Reading, path: &str) -> bool {
    is_within(&read.file.path, path) || original_of(read.file.path.as_ref()) == Some(path.as_ref())
}

fn report(graph: &Graph, Start { present, all, origins, effects, path }: Start) -> TraceReport {
    let lineage = present.iter().flat_map(|id| graph.lineage(*id));
    let writers: Vec<_> = lineage.map(|id| graph.contents[id].writer).collect();
    let (origins, sources) = backward(graph, present, origins);
    let (effects, reached) = forward(graph, all, effects);
    let carriers = carriers(graph, &reached, &effects);
    let carrier =
        |run: &RunId| traced(graph, *run, |_| false, |_, _| false, |id| reached.contains(&id));
    let origin = |(run, until): (&RunId, &Timestamp)| {
        traced(
            graph,
            *run,
            |read| read.time <= *until,
            |time, _| time <= *until,
            |id| sources.contains(&id),
        )
    };
    let effect = |(run, since): (&RunId, &Timestamp)| {
        let is_subject = |it: &str| path.as_ref().is_some_and(|path| is_within(it, path));
        let carries = |read: &Reading| {
            path.as_ref().is_some_and(|path| is_of(read, path))
                || graph.content_of(read).is_some_and(|id| reached.contains(&id))
                || unrecorded_writer("", read).is_some()
        };
        let counts = |time, call: &TracedCall| {
            time >= *since && (call.effect != Some(Effect::Read) || is_subject(&call.path))
        };
        traced(
            graph,
            *run,
            |read| read.time >= *since && carries(read),
            counts,
            |id| graph.contents[id].time >= *since,
        )
    };
    let has_written = |run: &RunId| {
        let mut writes = graph.runs[*run].writes.iter().map(|id| (id, &graph.contents[*id]));
        writes.any(|(id, it)| {
            (reached.contains(id) || sources.contains(id)) && !is_episode(it.file.path.as_ref())
        })
    };
    let culprits: HashSet<_> = writers
        .into_iter()
        .chain(effects.keys().chain(&carriers).copied())
        .filter(has_written)
        .collect();
    let (mut undo, others): (Vec<_>, Vec<_>) =
        culprits.into_iter().partition(|run| graph.runs[*run].is_run);
    undo.sort_by_key(|run| std::cmp::Reverse(graph.runs[*run].writes.last()));
    let mut notes = notes_on_lines(graph, &origins, Ordering::Less);
    notes.extend(notes_on_lines(graph, &effects, Ordering::Greater));
    if !others.is_empty() {
        notes.push("What was written through a plain mount or a single command is no run's, so `undo` does not cover it; use tools/ctx/restore.".to_owned());
    }
    TraceReport {
        origins: Listed {
            items: origins.iter().take(MAX_RUNS).map(origin).collect(),
            more: origins.len().saturating_sub(MAX_RUNS),
        },
        effects: Listed {
            items: effects
                .iter()
                .map(effect)
                .chain(carriers.iter().map(carrier))
                .take(MAX_RUNS)
                .collect(),
            more: (effects.len() + carriers.len()).saturating_sub(MAX_RUNS),
        },
        notes,
        undo: undo.into_iter().filter_map(|run| graph.runs.get_index(run)?.0.1.clone()).collect(),
    }
}

/// The other runs that moved, linked or added to a file which still holds what was `reached`. They
/// have not read it, but what they did has to be undone first.
fn carriers(
    graph: &Graph,
    reached: &HashSet<ContentId>,
    effects: &IndexMap<RunId, Timestamp>,
) -> BTreeSet<RunId> {
    let held = graph.held_below("memory").into_iter().filter(|id| reached.contains(id));
    let contents = held.flat_map(|id| graph.lineage(id)).map(|id| &graph.contents[id]);
    let carried = contents.filter(|it| it.parent.is_some_and(|id| reached.contains(&id)));
    carried.map(|it| it.writer).filter(|run| !effects.contains_key(run)).collect()
}

fn traced(
    graph: &Graph,
    run: RunId,
    is_read_wanted: impl Fn(&Reading) -> bool,
    is_call_wanted: impl Fn(Timestamp, &TracedCall) -> bool,
    is_write_wanted: impl Fn(ContentId) -> bool,
) -> TracedRun {
    let ((agent, name), node) = graph.runs.get_index(run).expect("it came from the graph");
    let opened: HashSet<_> =
        node.reads.iter().filter(|it| !it.may_be_name).map(|it| &it.file.path).collect();
    let read = node.reads.iter().filter(|it| !it.may_be_name || !opened.contains(&it.file.path));
    let read: IndexSet<_> =
        read.filter(|it| is_read_wanted(it)).map(|it| it.file.clone()).collect();
    let wrote =
        node.writes.iter().filter(|id| is_write_wanted(**id)).map(|id| &graph.contents[*id].file);
    let wrote: IndexMap<_, _> = wrote.map(|file| (&file.path, file.clone())).collect();
    let mut called = IndexMap::<_, TracedCall>::new();
    for (_, call) in node.calls.iter().filter(|(time, call)| is_call_wanted(*time, call)) {
        called
            .entry((&call.path, &call.args))
            .and_modify(|it| it.times += 1)
            .or_insert_with(|| call.clone());
    }
    TracedRun {
        run: name.clone(),
        agent: agent.clone(),
        marks: node.marks,
        read: read.into_iter().collect(),
        called: called.into_values().collect(),
        wrote: wrote.into_values().collect(),
    }
}

/// Of the other lines that began on one `side` of a line among `runs`.
fn notes_on_lines(graph: &Graph, runs: &IndexMap<RunId, Timestamp>, side: Ordering) -> Vec<String> {
    let mut agents = HashSet::new();
    let lines = runs.iter().filter_map(|(run, time)| {
        let ((agent, _), node) = graph.runs.get_index(*run)?;
        (node.is_lone_line && agents.insert(agent)).then_some((agent, node.began, time))
    });
    let notes = lines.filter_map(|(agent, began, time)| {
        let others = graph.runs.iter().filter(|((of, _), it)| {
            of == agent && it.is_lone_line && it.began.cmp(&began) == side
        });
        let lines = count(Some(others.count()).filter(|others| *others > 0)?, "line");
        let (when, what, flag) = match side {
            Ordering::Less => ("before", "may have had it from there", "until"),
            _ => ("afterwards", "may have acted on it", "since"),
        };
        Some(format!(
            "{agent} ran {lines} without a session {when}, whose model {what}: ctxfs history --agent {agent} --{flag} {time}"
        ))
    });
    notes.collect()
}
