//! `backup` and `backup --restore`. Neither needs a daemon, so both work when none can start.

use std::path::Path;

use super::terminal::client;
use super::{output, progress};
use crate::daemon;
use crate::error::{Context, Error, Result};
use crate::mount_table::canonicalize_outside_ctxfs;
use crate::protocol::{GetStatus, Project, canonical};
use crate::store;

pub fn back_up(project: &Project, file: &Path) -> Result<()> {
    check_is_local(project)?;
    // Inside a view, it would hand one agent the memory and history of all.
    canonicalize_outside_ctxfs(&canonical(file)?)
        .and_then(|file| progress::during("Backing up", || store::back_up(&project.data, &file)))
        .context(|| format!("cannot back up to {}", file.display()))?;
    output::line(format!("Backed up to {}", file.display()))
}

pub fn restore(project: &Project, file: &Path) -> Result<()> {
    check_is_local(project)?;
    let aside = make_way(project)
        .and_then(|_lock| {
            let aside =
                progress::during("Restoring", || store::restore(&project.data, &canonical(file)?))?;
            // It tells of the store that was replaced.
            _ = std::fs::remove_dir_all(crate::search::folder(&project.data));
            Ok(aside)
        })
        .context(|| format!("cannot restore {}", file.display()))?;
    output::line(format!("Restored {} into {}", file.display(), project.data.display()))?;
    aside.map_or(Ok(()), |aside| {
        output::line(format!("The store that it replaced is kept in {}", aside.display()))
    })
}

fn check_is_local(project: &Project) -> Result<()> {
    if project.load().is_ok_and(|config| config.store_text().is_some()) {
        return Err(Error::invalid("this store is on PostgreSQL; use pg_dump and pg_restore"));
    }
    Ok(())
}

/// Ends a daemon that has no views, and gives the lock that keeps the next from starting.
pub fn make_way(project: &Project) -> Result<std::fs::File> {
    let status = client(project).request_if_running(GetStatus)?;
    let views = status.iter().flat_map(|status| &status.views);
    let points: Vec<_> = views.map(|view| view.path.as_str()).collect();
    if !points.is_empty() {
        return Err(Error::new(
            libc::EBUSY,
            format!("views are mounted ({}); run `ctxfs stop`, then try again", points.join(", ")),
        ));
    }
    client(project).stop_daemon()?;
    if !project.data.exists() {
        // A wrong folder should not gain a data folder.
        project.load()?;
        project.make_data_dir()?;
    }
    daemon::lock(&project.data)
}
