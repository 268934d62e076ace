//! `ls`, `cat` and `call`

use std::ffi::OsString;
use std::io::{self, IsTerminal};
use std::os::unix::ffi::OsStrExt;
use std::process::ExitCode;

use super::output;
use super::terminal::client;
use ctxfs_core::error::{Error, Result};
use ctxfs_protocol::{CallAction, ListFolder, Project, ReadFile, ViewPath};
use ctxfs_runner as runner;

fn view_path(project: &Project, agent: String, path: OsString) -> Result<ViewPath> {
    Ok(ViewPath { setup: project.setup()?, agent, path })
}

pub fn list(project: &Project, agent: String, path: OsString) -> Result<()> {
    let names = client(project).request(ListFolder(view_path(project, agent, path)?))?;
    if io::stdout().is_terminal() {
        return names.iter().try_for_each(|name| output::line(name.display()));
    }
    output::write(
        &names.iter().flat_map(|name| [name.as_bytes(), b"\n"]).collect::<Vec<_>>().concat(),
    )
}

pub fn cat(project: &Project, agent: &str, paths: Vec<OsString>) -> Result<()> {
    for path in paths {
        let request = ReadFile(view_path(project, agent.into(), path)?);
        let ((), mut file) = client(project).open(request)?;
        while let Some(chunk) = file.next_chunk()? {
            output::write(&chunk)?;
        }
    }
    Ok(())
}

pub fn call(project: &Project, agent: String, words: &[OsString]) -> Result<ExitCode> {
    let (path, args) = words.split_first().ok_or_else(|| Error::invalid("name an action"))?;
    let request = CallAction(view_path(project, agent, path.clone())?);
    let (action, connection) = client(project).open(request)?;
    Ok(runner::client::call(connection.into_channel(), &action, args).into())
}
