//! `history export --traces`: each command with its task, output and exit code.

use std::collections::{HashMap, HashSet, VecDeque};

use serde_json::json;

use super::arguments::Filters;
use super::{blob, each_record};
use crate::cli::output;
use crate::error::Result;
use crate::protocol::Project;
use crate::record::{Call, CallResult, Entry, Exec, Kind, Output, Record, Run};
use crate::store::Selection;
use crate::wording::{shell_word, single_quoted};

pub fn export(project: &Project, filters: Filters) -> Result<()> {
    let last = filters.last;
    let kinds = vec![Kind::Exec, Kind::Call, Kind::Result];
    let selection = Selection { kinds, ..filters.into() };
    let runs = Runs::read(project, &selection)?;
    let print = |start: &Entry, end: &Record| {
        let (output, exit, error) = match end {
            Record::Exec(Exec::Line { output, exit, .. }) => (Some(output), Some(exit), None),
            Record::Result(CallResult::Ended { output, exit, error, .. }) => {
                (Some(output), Some(exit), error.as_ref())
            }
            Record::Result(CallResult::CutOff { error, .. }) => (None, None, Some(error)),
            _ => (None, None, None),
        };
        let trace = json!({
            "task": start.run.as_ref().and_then(|run| runs.tasks.get(run)),
            "command": command(project, &start.record)?,
            "output": output.map(|output| text_of(project, output)).transpose()?,
            "exit": exit,
            "error": error,
            "agent": start.agent,
            "run": start.run,
            "time": start.time,
        });
        output::line(output::escaped_json(&trace.to_string()))
    };
    let mut open_calls = HashMap::new();
    let mut tail = VecDeque::new();
    each_record(project, selection, |entry| {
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
        let Some(last) = last else { return print(&start, &entry.record) };
        tail.push_back((start, entry.record));
        if tail.len() > last {
            tail.pop_front();
        }
        Ok(())
    })?;
    tail.iter().try_for_each(|(start, end)| print(start, end))
}

#[derive(Default)]
struct Runs {
    tasks: HashMap<String, String>,
    /// Those of `ctxfs exec` and `ctxfs mcp`, where every call comes from a line.
    with_lines: HashSet<String>,
}

impl Runs {
    /// A run may have started, and a line may end, outside the selected time.
    fn read(project: &Project, selection: &Selection) -> Result<Self> {
        let (agents, run) = (selection.agents.clone(), selection.run.clone());
        let kinds = vec![Kind::Run, Kind::Exec];
        let mut runs = Self::default();
        each_record(project, Selection { agents, run, kinds, ..Selection::default() }, |entry| {
            match (entry.run, entry.record) {
                (Some(run), Record::Run(Run::Start { task: Some(task), .. })) => {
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
fn command(project: &Project, record: &Record) -> Result<Option<String>> {
    let Call { path, arguments, confirmed } = match record {
        Record::Exec(Exec::Line { line, .. }) => return Ok(Some(line.clone())),
        Record::Call(call) => call,
        _ => return Ok(None),
    };
    let args = match &arguments.args_sha256 {
        Some(sha256) if arguments.args_kept => {
            kept(project, sha256)?.and_then(|json| json.parse().ok())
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

fn text_of(project: &Project, output: &Output) -> Result<Option<String>> {
    match output.digested.blob_name() {
        Some(sha256) => kept(project, sha256),
        None => Ok(output.text.clone()),
    }
}

/// A blob, if it is text and has not been dropped.
fn kept(project: &Project, sha256: &str) -> Result<Option<String>> {
    match blob(project, sha256.to_owned()) {
        Err(error) if error.errno == libc::EINVAL => Ok(None),
        bytes => Ok(String::from_utf8(bytes?).ok()),
    }
}
