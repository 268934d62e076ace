//! `history export --traces`: each command with its task, output and exit code.

use std::collections::{HashMap, HashSet, VecDeque};

use serde_json::{Value, json};

use super::arguments::Filters;
use super::{blob, each_record};
use crate::cli::output;
use crate::cli::project::Project;
use crate::error::Result;
use crate::store::Selection;
use crate::wording::{shell_word, single_quoted};

pub fn export(project: &Project, filters: Filters) -> Result<()> {
    let last = filters.last;
    let selection = Selection { kinds: kinds(&["exec", "call", "result"]), ..filters.into() };
    let runs = Runs::read(project, &selection)?;
    let print = |start: &Value, end: &Value| {
        let trace = json!({
            "task": start["run"].as_str().and_then(|run| runs.tasks.get(run)),
            "command": command(project, start)?,
            "output": output_of(project, end)?,
            "exit": end["exit"],
            "error": end["error"],
            "agent": start["agent"],
            "run": start["run"],
            "time": start["time"],
        });
        output::line(output::escaped_json(&trace.to_string()))
    };
    let (mut open_calls, mut tail) = (HashMap::new(), VecDeque::new());
    each_record(project, selection, |record| {
        let call = |seq: &str| (record["agent"].to_string(), record[seq].as_u64());
        let start = match record["kind"].as_str() {
            Some("exec") if record["line"].is_string() => Some(record.clone()),
            Some("result") => open_calls.remove(&call("call")),
            Some("call") if !runs.is_made_of_lines(&record["run"]) => {
                open_calls.insert(call("seq"), record.clone());
                None
            }
            _ => None,
        };
        let Some(start) = start else { return Ok(()) };
        let Some(last) = last else { return print(&start, &record) };
        tail.push_back((start, record));
        if tail.len() > last {
            tail.pop_front();
        }
        Ok(())
    })?;
    tail.iter().try_for_each(|(start, end)| print(start, end))
}

fn kinds(names: &[&str]) -> Vec<String> {
    names.iter().map(|&name| name.to_owned()).collect()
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
        let kinds = kinds(&["run", "exec"]);
        let mut runs = Self::default();
        each_record(project, Selection { agents, run, kinds, ..Selection::default() }, |record| {
            let Some(run) = record["run"].as_str() else { return Ok(()) };
            if let Some(task) = record["task"].as_str() {
                runs.tasks.insert(run.to_owned(), task.to_owned());
            }
            if record["line"].is_string() {
                runs.with_lines.insert(run.to_owned());
            }
            Ok(())
        })?;
        Ok(runs)
    }

    fn is_made_of_lines(&self, run: &Value) -> bool {
        run.as_str().is_some_and(|run| self.with_lines.contains(run))
    }
}

/// A line as it was given, or a call as one would type it at the mount's root. `None` if the
/// arguments are no longer all there.
fn command(project: &Project, record: &Value) -> Result<Option<String>> {
    if let Some(line) = record["line"].as_str() {
        return Ok(Some(line.to_owned()));
    }
    let args = match record.get("args_sha256") {
        Some(_) => kept(project, record, "args_")?.and_then(|json| json.parse().ok()),
        None => Some(record["args"].clone()),
    };
    let Some(Value::Object(args)) = args else { return Ok(None) };
    let flag =
        |name: &str| format!("--{}{name}", if args.contains_key(name) { "ctx." } else { "" });
    let mut words = vec![shell_word(record["path"].as_str().unwrap_or_default()).into_owned()];
    if !args.is_empty() {
        words.extend([flag("json"), single_quoted(&json!(args).to_string())]);
    }
    for (name, value) in record["options"].as_object().into_iter().flatten() {
        words.push(flag(&name.replace('_', "-")));
        words.extend(value.as_str().map(|value| shell_word(value).into_owned()));
    }
    words.extend((record["confirmed"] == true).then(|| flag("confirm")));
    Ok(Some(words.join(" ")))
}

fn output_of(project: &Project, record: &Value) -> Result<Option<String>> {
    match record["output"].as_str() {
        Some(text) => Ok(Some(text.to_owned())),
        None => kept(project, record, ""),
    }
}

/// The record's blob, if it is text and has not been dropped.
fn kept(project: &Project, record: &Value, prefix: &str) -> Result<Option<String>> {
    let sha256 = record[format!("{prefix}sha256")].as_str();
    let Some(sha256) = sha256.filter(|_| record[format!("{prefix}kept")] == true) else {
        return Ok(None);
    };
    match blob(project, sha256.to_owned()) {
        Err(error) if error.errno == libc::EINVAL => Ok(None),
        bytes => Ok(String::from_utf8(bytes?).ok()),
    }
}
