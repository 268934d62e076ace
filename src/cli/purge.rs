//! `purge`

use std::ffi::OsString;

use super::client::Client;
use super::output;
use super::project::Project;
use crate::daemon::protocol::{PurgeReport, Request};
use crate::error::{Error, Result};
use crate::wording::{count, shown, spelt_out};

pub fn purge(project: &Project, agent: String, path: OsString) -> Result<()> {
    let nothing = format!(
        "{} has neither content nor versions in the view of {agent}; check the path and --agent",
        shown(path.as_encoded_bytes())
    );
    let request = Request::Purge { setup: project.setup()?, agent, path };
    let (PurgeReport { paths, survivors }, _) = Client::ask(project, &request)?;
    if paths.is_empty() {
        return Err(Error::new(libc::ENOENT, nothing));
    }
    for (path, versions) in paths {
        output::line(format!("purged {} ({})", spelt_out(&path), count(versions, "version")))?;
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
