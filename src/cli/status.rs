//! `status`

use std::iter;
use std::time::Duration;

use super::arguments::Format;
use super::output;
use super::terminal::client;
use crate::error::Result;
use crate::health::Health;
use crate::protocol::{GetStatus, Project, RunStatus, Status, ViewStatus};
use crate::reports::EngineKind;
use crate::sources::mcp::Log;
use crate::wording::{count, duration};

const QUOTED_LINES: usize = 3;

pub fn status(project: &Project, format: Format) -> Result<()> {
    let status = client(project).request_if_running(GetStatus)?.unwrap_or_else(|| Status {
        pid: None,
        config: project.config.display().to_string(),
        data: project.data.display().to_string(),
        views: Vec::new(),
        runs: Vec::new(),
        sources: Vec::new(),
        store: None,
    });
    if format == Format::Json {
        return output::json(&serde_json::json!(status));
    }
    let absent = if project.config.exists() {
        "not running"
    } else {
        "not running, and there is no such config"
    };
    let daemon = status.pid.map_or(absent.into(), |pid| format!("running, pid {pid}"));
    let mut rows = vec![
        ["daemon".into(), daemon],
        ["config".into(), status.config],
        ["data".into(), status.data],
    ];
    if let Some(store) = status.store.filter(|store| store.engine != EngineKind::Sqlite) {
        let state = store.error.map_or("connected".into(), |error| format!("away: {error}"));
        rows.push(["store".into(), format!("{}, {state}", store.engine)]);
    }
    for ViewStatus { path, agent, status: line } in &status.views {
        let row = match status.runs.iter().find(|run| path.ends_with(&run.run)) {
            Some(run) => ["run".into(), format!("{} ({agent}), {}", run.run, course(run))],
            None => ["view".into(), format!("{path} ({agent})")],
        };
        rows.push(row);
        rows.extend((!line.is_empty()).then(|| ["  status".into(), line.clone()]));
    }
    for source in &status.sources {
        let text = format!("{} ({}): {}", source.name, source.kind, summary(source));
        rows.extend(labelled("source", text.lines().map(String::from)));
        let log = Log::of(&source.name, &project.data);
        let lines = log.last_lines(QUOTED_LINES);
        if source.kind == "mcp" && !lines.is_empty() {
            rows.extend(labelled(
                "  log",
                iter::once(log.path().display().to_string()).chain(lines),
            ));
        }
    }
    output::table(&rows)
}

fn course(run: &RunStatus) -> String {
    let mut facts = vec![duration(Duration::from_secs(run.seconds))];
    facts.extend((run.tokens > 0).then(|| format!("{} tokens", run.tokens)));
    facts.extend(run.waiting_for_person.then(|| "waiting for a person".into()));
    facts.join(", ")
}

/// A row for each line, with the label on the first.
fn labelled(label: &str, lines: impl Iterator<Item = String>) -> impl Iterator<Item = [String; 2]> {
    iter::once(label).chain(iter::repeat("")).zip(lines).map(|(label, line)| [label.into(), line])
}

pub fn summary(source: &Health) -> String {
    match (&source.error, source.actions) {
        (Some(error), _) => format!("{}: {error}", source.state),
        (None, 0) if source.kind == "folder" => "ok".into(),
        (None, actions) => count(actions, "action"),
    }
}
