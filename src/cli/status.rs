//! `status`

use std::iter;
use std::time::Duration;

use super::flags::Format;
use super::output;
use super::terminal::client;
use ctxfs_core::error::Result;
use ctxfs_core::reports::EngineKind;
use ctxfs_core::wording::duration;
use ctxfs_daemon::offline::{self, source_summary};
use ctxfs_protocol::{Project, RunStatus, ViewStatus};

const QUOTED_LINES: usize = 3;

pub fn status(project: &Project, format: Format) -> Result<()> {
    let status = offline::status(&client(project))?;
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
            Some(run) => ["run".into(), format!("{} ({agent}), {}", run.run, run_summary(run))],
            None => ["view".into(), format!("{path} ({agent})")],
        };
        rows.push(row);
        rows.extend((!line.is_empty()).then(|| ["  status".into(), line.clone()]));
    }
    for source in &status.sources {
        let text = format!("{} ({}): {}", source.name, source.kind, source_summary(source));
        rows.extend(labelled("source", text.lines().map(String::from)));
        if let Some(log) = offline::server_log(project, source, QUOTED_LINES) {
            let path = log.path.display().to_string();
            rows.extend(labelled("  log", iter::once(path).chain(log.lines)));
        }
    }
    output::table(&rows)
}

fn run_summary(run: &RunStatus) -> String {
    let mut facts = vec![duration(Duration::from_secs(run.seconds))];
    facts.extend((run.tokens > 0).then(|| format!("{} tokens", run.tokens)));
    facts.extend(run.waiting_for_person.then(|| "waiting for a person".into()));
    facts.join(", ")
}

/// A row for each line, with the label on the first.
fn labelled(label: &str, lines: impl Iterator<Item = String>) -> impl Iterator<Item = [String; 2]> {
    iter::once(label).chain(iter::repeat("")).zip(lines).map(|(label, line)| [label.into(), line])
}
