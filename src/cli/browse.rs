//! `ls`, `cat` and `call`

use std::ffi::OsString;
use std::io::{self, IsTerminal};
use std::os::unix::ffi::OsStrExt;
use std::process::ExitCode;

use serde::de::DeserializeOwned;

use super::client::Client;
use super::output;
use super::project::Project;
use crate::daemon::protocol::{Browse, Request};
use crate::error::{Context, Error, Result};
use crate::runner::{self, frame};

fn ask<T: DeserializeOwned>(
    project: &Project,
    agent: String,
    path: OsString,
    what: Browse,
) -> Result<(T, Client)> {
    Client::ask(project, &Request::Browse { setup: project.setup()?, agent, path, what })
}

pub fn list(project: &Project, agent: String, path: OsString) -> Result<()> {
    let (names, _): (Vec<OsString>, _) = ask(project, agent, path, Browse::List)?;
    if io::stdout().is_terminal() {
        return names.iter().try_for_each(|name| output::line(name.display()));
    }
    output::write(
        &names.iter().flat_map(|name| [name.as_bytes(), b"\n"]).collect::<Vec<_>>().concat(),
    )
}

pub fn cat(project: &Project, agent: &str, paths: Vec<OsString>) -> Result<()> {
    for path in paths {
        let ((), mut client) = ask(project, agent.into(), path, Browse::Read)?;
        loop {
            match frame::read(&mut client.0).context(|| "the daemon went away")? {
                (frame::Kind::Stdout, data) => output::write(&data)?,
                (frame::Kind::End, _) => break,
                (_, why) => return Err(Error::io(String::from_utf8_lossy(&why))),
            }
        }
    }
    Ok(())
}

pub fn call(project: &Project, agent: String, words: &[OsString]) -> Result<ExitCode> {
    let (path, args) = words.split_first().ok_or_else(|| Error::invalid("name an action"))?;
    let (action, client): (String, _) = ask(project, agent, path.clone(), Browse::Call)?;
    Ok(runner::client::call(client.0.into_inner(), &action, args).into())
}
