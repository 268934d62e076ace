//! `purge`

use std::ffi::OsString;

use super::arguments::NamedAgent;
use super::history::redact;
use super::output;
use super::terminal::client;
use ctxfs_core::error::{Error, Result};
use ctxfs_core::wording::{count, shown, spelt_out};
use ctxfs_protocol::{Project, Purge, PurgeReport, ViewPath};

pub fn purge(project: &Project, agent: NamedAgent, path: OsString) -> Result<()> {
    let agent = agent.name(project)?;
    let nothing = format!(
        "{} has neither content nor versions in the view of {agent}; check the path and --agent",
        shown(path.as_encoded_bytes())
    );
    let request = Purge(ViewPath { setup: project.setup()?, agent, path });
    let PurgeReport { paths, survivors, namesakes, redacted, also_held_by } =
        client(project).request(request)?;
    if paths.is_empty() {
        return Err(Error::new(libc::ENOENT, nothing));
    }
    for (path, versions) in paths {
        output::line(format!("purged {} ({})", spelt_out(&path), count(versions, "version")))?;
    }
    if let Some(summary) = redact::summary(&redacted) {
        output::complain(summary);
    }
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
