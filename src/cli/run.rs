//! `run`: one command, confined, with an agent's view.

use std::env;
use std::io::Write;
use std::os::fd::{AsFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use rustix::process::{Signal, getpid, kill_process};

use super::arguments::RunArguments;
use super::client::Client;
use super::output;
use super::project::Project;
use crate::config::Ledger;
use crate::daemon::protocol::{Request, RunGranted, RunRequest};
use crate::descriptors;
use crate::error::{Context, Error, Result};
use crate::harness::sandbox::{Identity, Sandbox, Spec, VIEW};
use crate::harness::signals::{Signals, readable};
use crate::harness::streams::{Streams, is_interactive};

const PASSED_ON: [Signal; 8] = [
    Signal::HUP,
    Signal::INT,
    Signal::QUIT,
    Signal::TERM,
    Signal::TSTP,
    Signal::USR1,
    Signal::USR2,
    Signal::WINCH,
];

pub fn run(project: &Project, arguments: RunArguments) -> Result<ExitCode> {
    let RunArguments { agent, workspace, command } = arguments;
    let identity = Identity::for_caller()?;
    let request = Request::Run(RunRequest {
        setup: project.setup()?,
        agent: agent.name,
        workspace: workspace.map(|named| find_workspace(project, &named)).transpose()?,
        config_links: project.config_links.clone(),
        appears_as: VIEW.into(),
        owner: (identity.uid, identity.gid),
        command: command.iter().map(|word| word.to_string_lossy().into_owned()).collect(),
    });
    let (granted, mut daemon): (RunGranted, _) = Client::ask(project, &request)?;
    output::report_failed(granted.sources);
    let mut spec = Spec::new(identity, granted.sandbox, command)?;
    spec.program.proxy_port = granted.proxy_port;
    if is_interactive() {
        for name in ["TERM", "COLORTERM"] {
            if let Ok(value) = env::var(name) {
                spec.program.variables.entry(name.to_owned()).or_insert(value);
            }
        }
    }

    let (mut streams, stdio) = Streams::new()?;
    let signals = Signals::catch(&PASSED_ON)?;
    let mut sandbox = Sandbox::start(spec, stdio, |device| serve_view(&mut daemon, &device))?;
    if let Some(listener) = sandbox.proxy.take() {
        descriptors::send(daemon.0.get_ref(), &[listener.as_fd()]).map_err(|_| daemon_left())?;
    }
    streams.relay(sandbox.terminal.take())?;
    let exit = attend(sandbox, &streams, signals, &daemon)?;
    daemon.0.get_mut().write_all(&[exit]).map_err(|_| daemon_left())?;
    daemon.answer::<()>()?;
    streams.finish()?;
    Ok(exit.into())
}

fn find_workspace(project: &Project, named: &Path) -> Result<PathBuf> {
    let using = || format!("cannot use {} as the workspace", named.display());
    let path = Ledger::read(&project.data)?.resolve(named).context(using)?;
    if !path.metadata().context(using)?.is_dir() {
        return Err(Error::plain(libc::ENOTDIR)).context(using);
    }
    if path.to_str().is_none() {
        return Err(Error::invalid("its path is not UTF-8; rename it")).context(using);
    }
    Ok(path)
}

fn serve_view(daemon: &mut Client, device: &OwnedFd) -> Result<()> {
    descriptors::send(daemon.0.get_ref(), &[device.as_fd()]).map_err(|_| daemon_left())?;
    daemon.answer()?.ok_or_else(daemon_left)
}

/// Gives the command's exit code, once nothing is left of the sandbox.
fn attend(
    mut sandbox: Sandbox,
    streams: &Streams,
    signals: Signals,
    daemon: &Client,
) -> Result<u8> {
    loop {
        let watched = [sandbox.as_fd(), signals.as_fd(), daemon.0.get_ref().as_fd()];
        match readable(watched)? {
            [true, ..] => return sandbox.wait(),
            [_, true, _] => match signals.take()? {
                Some(Signal::WINCH) => streams.resize(),
                Some(Signal::TSTP) => pause(&sandbox)?,
                Some(signal) => sandbox.signal(signal),
                None => {}
            },
            _ => return Err(daemon_left()),
        }
    }
}

/// Returns when this process is continued. The kernel would drop a SIGTSTP for the command, as no
/// shell in its session could continue it.
fn pause(sandbox: &Sandbox) -> Result<()> {
    sandbox.signal(Signal::STOP);
    kill_process(getpid(), Signal::STOP)?;
    sandbox.signal(Signal::CONT);
    Ok(())
}

fn daemon_left() -> Error {
    Error::io("the daemon has stopped, and the run with it")
}
