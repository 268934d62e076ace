//! `trace`

use std::path::Path;

use clap::Args;
use jiff::Timestamp;
use serde_json::json;

use super::arguments::NamedAgent;
use super::flags::{Format, time};
use super::output;
use super::terminal::client;
use ctxfs_core::error::Result;
use ctxfs_core::policy::OPERATOR;
use ctxfs_core::wording::{count, spelt_out};
use ctxfs_protocol::{Listed, Project, TraceText, TracedCall, TracedFile, TracedRun};

/// Of each kind, for each run.
const MAX_LINES: usize = 20;

#[derive(Args)]
pub struct TraceArguments {
    #[command(flatten)]
    agent: NamedAgent,
    /// A file or folder in memory or knowledge, an action, `network/HOST`, a run's name, or `last`
    #[arg(value_name = "PATH|RUN")]
    subject: String,
    /// Only this version of a memory
    #[arg(long, value_name = "N")]
    version: Option<u64>,
    /// Only the path's uses from then on, such as 2026-03-01 or 2d
    #[arg(long, value_name = "TIME", value_parser = time)]
    since: Option<Timestamp>,
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

pub fn trace(project: &Project, arguments: TraceArguments) -> Result<()> {
    let TraceArguments { agent, subject, version, since, format } = arguments;
    let path = Path::new(subject.trim_start_matches("/context/").trim_start_matches("./"));
    let is_someones_own = path.starts_with("memory")
        && !["memory/shared", "memory/agents"].iter().any(|it| path.starts_with(it));
    let agent = if is_someones_own { agent.name(project)? } else { agent.or(OPERATOR.into()) };
    let report = client(project).request(TraceText { subject, agent, version, since })?;
    if let Format::Json = format {
        return output::json(&json!(report));
    }
    section("Where it came from, the latest first", &report.origins)?;
    section("Where it went, the earliest first", &report.effects)?;
    if report.effects.items.is_empty() {
        output::line("No run has read it.\n")?;
    }
    report.notes.iter().try_for_each(|note| output::line(format!("{note}\n")))?;
    if report.undo.is_empty() {
        return output::line("No run has anything in memory to take back.");
    }
    output::line("To take back what these runs wrote to memory, in this order:")?;
    report.undo.iter().try_for_each(|run| output::line(format!("  ctxfs undo {run}")))
}

fn section(heading: &str, runs: &Listed<TracedRun>) -> Result<()> {
    if runs.items.is_empty() {
        return Ok(());
    }
    output::line(heading)?;
    for TracedRun { run, agent, marks, read, called, wrote } in &runs.items {
        let run = run.as_ref().map(|run| format!("{run} of ")).unwrap_or_default();
        let marks = if marks.is_empty() { String::new() } else { format!(", marked {marks}") };
        output::line(spelt_out(&format!("  {run}{agent}{marks}")))?;
        list("read", read, file)?;
        list("called", called, call)?;
        list("wrote", wrote, file)?;
    }
    if runs.more > 0 {
        output::line(format!("  and {}", count(runs.more, "more run")))?;
    }
    output::line("")
}

fn list<T>(verb: &str, items: &[T], describe: fn(&T) -> String) -> Result<()> {
    for item in items.iter().take(MAX_LINES) {
        output::line(spelt_out(&format!("    {verb:6} {}", describe(item))))?;
    }
    match items.len().saturating_sub(MAX_LINES) {
        0 => Ok(()),
        more => output::line(format!("    {verb:6} {more} more, which --format json lists")),
    }
}

fn file(TracedFile { path, version, sha256, marks }: &TracedFile) -> String {
    let version = version.map(|number| format!("version {number}"));
    let hash = sha256.as_ref().map(|hash| format!("sha256 {}", hash.get(..12).unwrap_or(hash)));
    let marks = (!marks.is_empty()).then(|| marks.to_string());
    let details: Vec<_> = [version, hash, marks].into_iter().flatten().collect();
    if details.is_empty() { path.clone() } else { format!("{path} ({})", details.join(", ")) }
}

fn call(TracedCall { path, effect, args, times }: &TracedCall) -> String {
    let effect = effect.map(|effect| format!(" ({effect})")).unwrap_or_default();
    let times = if *times > 1 { format!(", {times} times") } else { String::new() };
    format!("{path}{effect} {args}{times}").trim_end().to_owned()
}
