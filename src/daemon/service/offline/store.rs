//! Backing the store up, restoring it, and moving it between SQLite and PostgreSQL.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use crate::service::lock;
use ctxfs_config::Database;
use ctxfs_core::error::{Context, Error, Result};
use ctxfs_core::os::mount_table::canonicalize_outside_ctxfs;
use ctxfs_protocol::{Client, GetStatus, Project, canonical};
use ctxfs_search as search;
use ctxfs_store::{self as store, IsInterrupted, Moved};

#[derive(Clone, Copy)]
pub enum Destination {
    Sqlite,
    Postgres,
}

pub fn back_up(client: &Client, file: &Path, is_interrupted: &IsInterrupted) -> Result<()> {
    let Client { project, reporter } = client;
    check_is_local(project)?;
    // Inside a view, it would hand one agent the memory and history of all.
    canonicalize_outside_ctxfs(&canonical(file)?)
        .and_then(|file| {
            reporter.during("Backing up", || store::back_up(&project.data, &file, is_interrupted))
        })
        .context(|| format!("cannot back up to {}", file.display()))
}

/// Gives where the store that it replaced is kept, if there was one.
pub fn restore(
    client: &Client,
    file: &Path,
    is_interrupted: &IsInterrupted,
) -> Result<Option<PathBuf>> {
    let Client { project, reporter } = client;
    check_is_local(project)?;
    let restore = |_lock| {
        let aside = reporter.during("Restoring", || {
            store::restore(&project.data, &canonical(file)?, is_interrupted)
        })?;
        // It tells of the store that was replaced.
        _ = fs::remove_dir_all(search::folder(&project.data));
        Ok(aside)
    };
    stop_and_lock(client).and_then(restore).context(|| format!("cannot restore {}", file.display()))
}

/// `database` is the PostgreSQL side, whichever way the store moves.
pub fn migrate(
    client: &Client,
    database: &Database,
    to: Destination,
    on_progress: &dyn Fn(&Moved),
) -> Result<Moved> {
    let data = &client.project.data;
    let copy = |_lock| match to {
        Destination::Sqlite => store::move_to_sqlite(database, data, on_progress),
        Destination::Postgres => store::move_to_postgres(data, database, on_progress),
    };
    let moved =
        client.reporter.during("Copying the store", || stop_and_lock(client).and_then(copy));
    moved.context(|| "nothing was moved")
}

fn check_is_local(project: &Project) -> Result<()> {
    if project.load().is_ok_and(|config| config.store_text().is_some()) {
        return Err(Error::invalid("this store is on PostgreSQL; use pg_dump and pg_restore"));
    }
    Ok(())
}

/// Ends a daemon that has no views, and gives the lock that keeps the next from starting.
fn stop_and_lock(client: &Client) -> Result<File> {
    let project = &client.project;
    let status = client.request_if_running(GetStatus)?;
    let views = status.iter().flat_map(|status| &status.views);
    let points: Vec<_> = views.map(|view| view.path.as_str()).collect();
    if !points.is_empty() {
        return Err(Error::new(
            libc::EBUSY,
            format!("views are mounted ({}); run `ctxfs stop`, then try again", points.join(", ")),
        ));
    }
    client.stop_daemon()?;
    if !project.data.exists() {
        // A wrong folder should not gain a data folder.
        project.load()?;
        project.make_data_dir()?;
    }
    lock(&project.data)
}
