//! `sync`: refreshes mirrors now.

use std::process::ExitCode;

use super::output;
use super::terminal::client;
use ctxfs_core::error::Result;
use ctxfs_core::health::Synced;
use ctxfs_core::wording::count;
use ctxfs_protocol::{Project, SyncMirrors, SyncedMirror};

pub fn sync(project: &Project, sources: Vec<String>) -> Result<ExitCode> {
    let mirrors = client(project).request(SyncMirrors { setup: project.setup()?, sources })?;
    if mirrors.is_empty() {
        output::line("No source has `git`, `rclone` or `web`, so there is nothing to sync.")?;
    }
    for SyncedMirror { name, outcome } in &mirrors {
        match outcome {
            Ok(Synced { files, fetched, removed }) => {
                let files = count(*files, "file");
                output::line(format_args!(
                    "knowledge/{name}: {files}, {fetched} fetched, {removed} removed"
                ))?;
            }
            Err(why) => output::complain(format_args!("knowledge/{name} stays as it was: {why}")),
        }
    }
    Ok(if mirrors.iter().all(|it| it.outcome.is_ok()) {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    })
}
