//! `status`

use super::arguments::Format;
use super::client::Client;
use super::output;
use super::project::Project;
use crate::daemon::protocol::{Request, Status};
use crate::error::Result;
use crate::sources::Health;
use crate::wording::count;

pub fn status(project: &Project, format: Format) -> Result<()> {
    let status = Client::ask_if_running(project, &Request::Status)?.unwrap_or_else(|| Status {
        pid: None,
        config: project.config.display().to_string(),
        data: project.data.display().to_string(),
        views: Vec::new(),
        sources: Vec::new(),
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
    rows.extend(
        status.views.iter().map(|view| ["view".into(), format!("{} ({})", view.path, view.agent)]),
    );
    rows.extend(status.sources.iter().map(|source| {
        ["source".into(), format!("{} ({}): {}", source.name, source.kind, summary(source))]
    }));
    output::table(&rows)
}

pub fn summary(source: &Health) -> String {
    match (&source.error, source.actions) {
        (Some(error), _) => format!("failed: {error}"),
        (None, 0) if source.kind == "folder" => "ok".into(),
        (None, actions) => count(actions, "action"),
    }
}
