//! A project's status, whether or not its daemon runs.

use std::path::PathBuf;

use ctxfs_core::error::Result;
use ctxfs_core::health::Health;
use ctxfs_protocol::{Client, GetStatus, Project, Status};
use ctxfs_sources::Capabilities;
use ctxfs_sources::mcp::Log;

pub struct LogTail {
    pub path: PathBuf,
    pub lines: Vec<String>,
}

pub fn status(client: &Client) -> Result<Status> {
    Ok(client.request_if_running(GetStatus)?.unwrap_or_else(|| Status {
        pid: None,
        config: client.project.config.display().to_string(),
        data: client.project.data.display().to_string(),
        views: Vec::new(),
        runs: Vec::new(),
        sources: Vec::new(),
        store: None,
    }))
}

/// The last lines that the source's programs wrote to stderr, if there are any.
pub fn server_log(project: &Project, source: &Health, most: usize) -> Option<LogTail> {
    if !Capabilities::of(source.kind).runs_programs {
        return None;
    }
    let log = Log::of(&source.name, &project.data);
    let lines = log.last_lines(most);
    (!lines.is_empty()).then(|| LogTail { path: log.path().to_owned(), lines })
}
