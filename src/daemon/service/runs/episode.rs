//! The summary of a run, for the agent's later runs: Markdown with front matter.

use std::fmt::{self, Display};
use std::time::Duration;

use jiff::Timestamp;
use serde_json::Value;

use super::activity::{Activity, Calls};
use ctxfs_core::approval::Waiting;
use ctxfs_core::record;
use ctxfs_core::run::RunSummary;
use ctxfs_core::wording::{brief, count, duration, printable};

const MAX_TASK_BYTES: usize = 2000;
const MAX_ITEMS: usize = 20;
const MAX_ITEM_BYTES: usize = 240;

/// How a run ended.
pub struct Outcome {
    pub kind: record::Outcome,
    /// What `ctxfs run` exits with, if it is still there.
    pub exit: Option<u8>,
    /// Set unless the run is done.
    pub cause: Option<String>,
}

/// Its texts have their secrets masked already, since a cut would hide one from the mask.
pub struct Episode<'a> {
    pub run: &'a str,
    pub agent: &'a str,
    pub command: &'a str,
    pub task: Option<&'a str>,
    pub status: &'a str,
    pub started: Timestamp,
    pub took: Duration,
    pub tokens: u64,
    pub outcome: &'a Outcome,
    pub activity: &'a Activity,
    pub summary: &'a RunSummary,
    /// What it asked, and no person has decided.
    pub waiting: &'a [Waiting],
}

impl Display for Episode<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let fields: [(_, Value); _] = [
            ("run", self.run.into()),
            ("agent", self.agent.into()),
            ("outcome", self.outcome.kind.name().into()),
            ("exit", self.outcome.exit.into()),
            ("started", format!("{:.0}", self.started).into()),
            ("seconds", (self.took.as_millis() as f64 / 1000.0).into()),
            ("tokens", Some(self.tokens).filter(|tokens| *tokens > 0).into()),
        ];
        writeln!(f, "---")?;
        for (key, value) in fields.iter().filter(|(_, value)| !value.is_null()) {
            writeln!(f, "{key}: {value}")?;
        }
        write!(f, "---\n{}", self.body())
    }
}

impl Episode<'_> {
    pub fn body(&self) -> String {
        let Self { run, outcome, activity, .. } = self;
        let took = duration(self.took);
        let programs = count(activity.programs, "program");
        let mut text = format!("# Run {run}: {}\n\n", outcome.kind.name());
        text += &format!("It ran for {took}, and started {programs}.\n");
        let facts = [
            ("Cause", outcome.cause.as_deref().unwrap_or_default()),
            ("Command", self.command),
            ("Last status", self.status),
        ];
        for (label, fact) in facts.iter().filter(|(_, fact)| !fact.is_empty()) {
            text += &format!("{label}: {}\n", brief(fact, MAX_ITEM_BYTES));
        }
        if let Some(task) = self.task.map(str::trim) {
            let start = &task[..task.floor_char_boundary(MAX_TASK_BYTES)];
            let more = if start.len() < task.len() { " [...]" } else { "" };
            text += &format!("\n## Task\n\n{}", quoted(&format!("{start}{more}"), "> "));
        }
        let calls = activity.calls.iter().map(|(path, Calls { made, failed })| match failed {
            0 => format!("{path}: {made}"),
            _ => format!("{path}: {made}, of which {failed} failed"),
        });
        let workspace =
            self.summary.changed.iter().map(|it| format!("/workspace/{}", it.display()));
        let errors = activity.errors.iter().map(|(error, times)| match times {
            1 => error.clone(),
            _ => format!("{times} times: {error}"),
        });
        text += &list("Calls", calls);
        let waiting = self.waiting.iter().map(|it| {
            format!(
                "{}, as request {}; state/decisions.md says once that is decided",
                it.path, it.id
            )
        });
        text += &list("Left waiting for a person", waiting);
        text += &list("Files changed", activity.changed.iter().cloned().chain(workspace));
        text + &list("Errors", errors)
    }
}

fn list(heading: &str, mut items: impl Iterator<Item = String>) -> String {
    let line = |item: String| format!("- {}\n", brief(&item, MAX_ITEM_BYTES));
    let mut lines: String = items.by_ref().take(MAX_ITEMS).map(line).collect();
    if let more @ 1.. = items.count() {
        lines += &format!("- and {more} more\n");
    }
    if lines.is_empty() { lines } else { format!("\n## {heading}\n\n{lines}") }
}

/// No line of it can pass for one of the summary's own.
pub fn quoted(text: &str, mark: &str) -> String {
    printable(text).lines().flat_map(|line| [mark, line, "\n"]).collect()
}
