//! `backup` and `backup --restore`. Neither needs a daemon, so both work when none can start.

use std::path::Path;

use super::output;
use super::terminal::client;
use ctxfs_core::error::Result;
use ctxfs_daemon::offline;
use ctxfs_protocol::Project;

pub fn back_up(project: &Project, file: &Path) -> Result<()> {
    offline::back_up(&client(project), file)?;
    output::line(format!("Backed up to {}", file.display()))
}

pub fn restore(project: &Project, file: &Path) -> Result<()> {
    let aside = offline::restore(&client(project), file)?;
    output::line(format!("Restored {} into {}", file.display(), project.data.display()))?;
    aside.map_or(Ok(()), |aside| {
        output::line(format!("The store that it replaced is kept in {}", aside.display()))
    })
}
