//! `purge`

use std::ffi::OsString;
use std::os::fd::AsFd;

use super::arguments::NamedAgent;
use super::exec::INTERRUPTIONS;
use super::history::redact;
use super::output;
use super::terminal::client;
use ctxfs_core::error::{Error, Result};
use ctxfs_core::wording::{count, shown, spelt_out};
use ctxfs_protocol::{GetStatus, Project, Purge, PurgeReport, ViewPath};
use ctxfs_sandbox::signals::{Signals, readable_by};

pub fn purge(project: &Project, agent: NamedAgent, path: OsString) -> Result<()> {
    let agent = agent.name(project)?;
    let nothing = format!(
        "{} has neither content nor versions in the view of {agent}; unless it was purged \
         already, check the path and --agent",
        shown(path.as_encoded_bytes())
    );
    let request = Purge(ViewPath { setup: project.setup()?, agent, path });
    let PurgeReport { paths, survivors, namesakes, redacted, also_held_by } =
        request_to_the_end(project, request)?;
    if paths.is_empty() {
        return Err(Error::new(libc::ENOENT, nothing));
    }
    for (path, versions) in paths {
        output::line(format!("purged {} ({})", spelt_out(&path), count(versions, "version")))?;
    }
    if let Some(summary) = redact::summary(&redacted) {
        output::complain(summary);
    }
    redact::warn_of_the_rest(&redacted);
    for path in namesakes {
        let path = spelt_out(&path);
        output::complain(format_args!("{path} once had that name, and keeps its own versions"));
    }
    for agent in also_held_by {
        output::complain(format_args!(
            "{agent} could not read it, so its records keep their like text; `history redact` blanks that"
        ));
    }
    if survivors.is_empty() {
        return Ok(());
    }
    let survivors: Vec<_> = survivors.iter().map(|path| spelt_out(path)).collect();
    Err(Error::invalid(format!(
        "some of the content had moved on, and is still there; purge these too: {}",
        survivors.join(", ")
    )))
}

/// The daemon does not stop halfway because this command has left, so that is said.
fn request_to_the_end(project: &Project, request: Purge) -> Result<PurgeReport> {
    let client = client(project);
    // A daemon must not inherit the signals that are held back below.
    client.request(GetStatus)?;
    let signals = Signals::catch(&INTERRUPTIONS)?;
    let (ended, end) = std::io::pipe()?;
    std::thread::scope(|scope| {
        let purging = scope.spawn(|| (client.request_if_running(request), drop(end)).0);
        if readable_by(&[ended.as_fd(), signals.as_fd()], None)? == Some(1) {
            output::complain(
                "interrupted, but the daemon goes on; run the purge again to be sure of its end",
            );
            drop(signals);
        }
        purging.join().unwrap_or(Ok(None))?.ok_or_else(|| {
            Error::io("the daemon ended during the purge, which may be partly done; run it again")
        })
    })
}
