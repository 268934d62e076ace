//! Each command in the history, with its task, output and exit code.

use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::Arc;

use serde_json::json;

use crate::service::Service;
use crate::service::items::{Items, blocking_stream};
use ctxfs_core::error::Result;
use ctxfs_core::record::{Call, CallResult, Entry, Exec, Kind, Output, Record, Run, RunStart};
use ctxfs_core::reports::Selection;
use ctxfs_core::wording::{shell_word, single_quoted};
use ctxfs_protocol::{ExportTraces, Trace};
use ctxfs_store::Store;

impl Service {
    pub async fn export_traces(self: &Arc<Self>, request: ExportTraces) -> Result<Items<Trace>> {
        let service = self.clone();
        Ok(blocking_stream(move |send| export(&service, request, send)))
    }
}

fn export(
    service: &Service,
    ExportTraces { selection, last }: ExportTraces,
    send: &dyn Fn(Trace) -> Result<()>,
) -> Result<()> {
    let store = &*service.services.store;
    let selection = Selection { kinds: vec![Kind::Exec, Kind::Call, Kind::Result], ..selection };
    let runs = Runs::read(service, &selection)?;
    let emit = |start: &Entry, end: &Record| {
        let (output, exit, error) = match end {
            Record::Exec(Exec::Line { output, exit, .. }) => (Some(output), Some(exit), None),
            Record::Result(CallResult::Ended { output, exit, error, .. }) => {
                (Some(output), Some(exit), error.as_ref())
            }
            Record::Result(CallResult::CutOff { error, .. }) => (None, None, Some(error)),
            _ => (None, None, None),
        };
        send(Trace {
            task: start.run.as_ref().and_then(|run| runs.tasks.get(run)).cloned(),
            command: command(store, &start.record)?,
            output: output.map(|output| text_of(store, output)).transpose()?.flatten(),
            exit: exit.copied(),
            error: error.cloned(),
            agent: start.agent.clone(),
            run: start.run.clone(),
            time: start.time.clone(),
        })
    };
    let mut open_calls = HashMap::new();
    let mut tail = VecDeque::new();
    service.each_record(selection, |entry| {
        let start = match &entry.record {
            Record::Exec(Exec::Line { .. }) => Some(entry.clone()),
            Record::Result(result) => open_calls.remove(&(entry.agent.clone(), result.call())),
            Record::Call(_) if !runs.is_made_of_lines(entry.run.as_deref()) => {
                open_calls.insert((entry.agent.clone(), entry.seq), entry.clone());
                None
            }
            _ => None,
        };
        let Some(start) = start else { return Ok(()) };
        let Some(last) = last else { return emit(&start, &entry.record) };
        tail.push_back((start, entry.record));
        if tail.len() > last {
            tail.pop_front();
        }
        Ok(())
    })?;
    tail.iter().try_for_each(|(start, end)| emit(start, end))
}

#[derive(Default)]
struct Runs {
    tasks: HashMap<String, String>,
    /// Those of `ctxfs exec` and `ctxfs mcp`, where every call comes from a line.
    with_lines: HashSet<String>,
}

impl Runs {
    /// A run may have started, and a line may end, outside the selected time.
    fn read(service: &Service, selection: &Selection) -> Result<Self> {
        let agents = selection.agents.clone();
        let run = selection.run.clone();
        let kinds = vec![Kind::Run, Kind::Exec];
        let mut runs = Self::default();
        service.each_record(Selection { agents, run, kinds, ..Selection::default() }, |entry| {
            match (entry.run, entry.record) {
                (Some(run), Record::Run(Run::Start(RunStart { task: Some(task), .. }))) => {
                    runs.tasks.insert(run, task);
                }
                (Some(run), Record::Exec(Exec::Line { .. })) => _ = runs.with_lines.insert(run),
                _ => {}
            }
            Ok(())
        })?;
        Ok(runs)
    }

    fn is_made_of_lines(&self, run: Option<&str>) -> bool {
        run.is_some_and(|run| self.with_lines.contains(run))
    }
}

/// A line as it was given, or a call as one would type it at the mount's root. `None` if the
/// arguments are no longer all there.
fn command(store: &Store, record: &Record) -> Result<Option<String>> {
    let Call { path, arguments, confirmed, .. } = match record {
        Record::Exec(Exec::Line { line, .. }) => return Ok(Some(line.clone())),
        Record::Call(call) => call,
        _ => return Ok(None),
    };
    let args = match &arguments.args_sha256 {
        Some(sha256) if arguments.args_kept => {
            kept(store, sha256)?.and_then(|json| json.parse().ok())
        }
        Some(_) => None,
        None => Some(arguments.args.clone()),
    };
    let Some(args) = args else { return Ok(None) };
    let flag =
        |name: &str| format!("--{}{name}", if args.contains_key(name) { "ctx." } else { "" });
    let mut words = vec![shell_word(path).into_owned()];
    if !args.is_empty() {
        words.extend([flag("json"), single_quoted(&json!(args).to_string())]);
    }
    for (name, value) in &arguments.options {
        words.push(flag(&name.replace('_', "-")));
        words.extend(value.as_str().map(|value| shell_word(value).into_owned()));
    }
    words.extend(confirmed.then(|| flag("confirm")));
    Ok(Some(words.join(" ")))
}

fn text_of(store: &Store, output: &Output) -> Result<Option<String>> {
    match output.digested.blob_name() {
        Some(sha256) => kept(store, sha256),
        None => Ok(output.text.clone()),
    }
}

/// A blob, if it is text and has not been dropped.
fn kept(store: &Store, sha256: &str) -> Result<Option<String>> {
    Ok(store.blob_if_kept(sha256)?.and_then(|bytes| String::from_utf8(bytes).ok()))
}
