//! Tries all that ctxfs needs, and says how to mend what fails. It starts no daemon.

mod data;
mod kernel;
mod models;
mod mounts;
mod report;
mod sandbox;
mod sources;

use std::sync::mpsc;
use std::thread;
use std::time::Duration;

pub use self::report::{Finding, Level};
use self::report::{Report, Sink};
use ctxfs_config::{Config, Inputs};
use ctxfs_core::error::{Cause, Error, Result};
use ctxfs_core::wording::duration;
use ctxfs_protocol::{Client, Project};
use ctxfs_search::models::Role;

/// For what answers at once when it is well.
const TIMEOUT: Duration = Duration::from_secs(5);
/// For what has to start programs, on a machine that may be busy.
const TRIAL_TIMEOUT: Duration = Duration::from_secs(20);

pub fn diagnose(client: &Client, sink: Sink) -> Result<()> {
    let project = &client.project;
    let mut report = Report { reporter: &*client.reporter, sink };
    report.check("kernel", kernel::version)?;
    report.check("fuse", kernel::fuse)?;
    report.check("fusermount3", kernel::fusermount)?;
    sandbox::check(&mut report)?;
    for finding in report.while_checking("mounts", || mounts::check(project)) {
        report.add("mounts", finding)?;
    }

    let config = project.load();
    report.check("config", || check_config(project, config.as_ref()))?;
    report.check("data", || data::folder(project))?;
    let mut status = None;
    report.check("daemon", || data::daemon(client, &mut status))?;
    report.check("store", || data::store(project, config.as_ref().ok()))?;
    match &config {
        Ok(config) => {
            let served = status.map(|status| status.sources).unwrap_or_default();
            sources::check(&mut report, project, config, &served)?;
            for role in [Role::Embedder, Role::Reranker] {
                report.check(role.key(), || models::check(config, role))?;
            }
        }
        Err(_) => {
            for subject in ["sources", "models"] {
                report.add(subject, Finding::skipped("needs the config"))?;
            }
        }
    }
    Ok(())
}

fn check_config(project: &Project, loaded: Result<&Config, &Error>) -> Finding {
    let path = project.config.display();
    let inputs = Inputs::accepted(&project.data).unwrap_or_default();
    match (loaded, inputs.changed().first()) {
        (Ok(_), None) => Finding::ok(path),
        (Ok(_), Some(changed)) => Finding::warning(
            format_args!("{} has changed, and an agent could have changed it", changed.display()),
            "`ctxfs reload` shows the difference, and `ctxfs reload --accept` applies it",
        ),
        (Err(error), _) if error.is_not_found() && !project.config.exists() => Finding::warning(
            format_args!("there is none at {path}"),
            "Run `ctxfs init` to write one, or name one with --config FILE",
        ),
        (Err(error), _) => Finding::fault(error, "Correct it, or name another with --config FILE"),
    }
}

/// Gives up on `work` after `limit`, and leaves its thread to end with the process.
fn within<T: Send + 'static>(
    limit: Duration,
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    let silence = Error::io(format!("no answer within {}", duration(limit)));
    let (done, outcome) = mpsc::channel();
    thread::Builder::new().spawn(move || _ = done.send(work()))?;
    outcome.recv_timeout(limit).unwrap_or(Err(silence.because(Cause::NoAnswer)))
}
