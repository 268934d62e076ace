//! `backup` and `backup --restore`. Neither needs a daemon, so both work when none can start.

use std::path::Path;
use std::sync::Arc;

use super::exec::INTERRUPTIONS;
use super::output;
use super::terminal::client;
use ctxfs_core::error::Result;
use ctxfs_daemon::offline;
use ctxfs_protocol::Project;
use ctxfs_sandbox::signals::Signals;

pub fn back_up(project: &Project, file: &Path) -> Result<()> {
    interruptible(|is_interrupted| {
        offline::back_up(&client(project), file, is_interrupted).map_err(|error| {
            match error.errno {
                libc::EINTR => error.reworded("interrupted, so no backup was written"),
                _ => error,
            }
        })?;
        output::line(format!("Backed up to {}", file.display()))
    })
}

pub fn restore(project: &Project, file: &Path) -> Result<()> {
    interruptible(|is_interrupted| {
        let aside = offline::restore(&client(project), file, is_interrupted)?;
        output::line(format!("Restored {} into {}", file.display(), project.data.display()))?;
        aside.map_or(Ok(()), |aside| {
            output::line(format!("The store that it replaced is kept in {}", aside.display()))
        })
    })
}

/// A signal ends this process only once `work` has cleared up, and what came of it has been said.
fn interruptible(
    work: impl FnOnce(&Arc<dyn Fn() -> bool + Send + Sync>) -> Result<()>,
) -> Result<()> {
    let signals = Arc::new(Signals::catch(&INTERRUPTIONS)?);
    let watched = signals.clone();
    let outcome = work(&(Arc::new(move || watched.has_come()) as _));
    if signals.has_come() {
        match &outcome {
            Ok(()) => _ = signals.take(),
            Err(error) => output::complain(error),
        }
    }
    outcome
}
