//! `run`: one command, confined and supervised, with an agent's view.

pub mod confined;

use std::env;
use std::os::fd::AsFd;
use std::process::ExitCode;

use rustix::process::{Signal, getpid, kill_process};

use self::confined::{Ended, Event, Granted, Plan, find_workspace};
use super::arguments::RunArguments;
use super::output;
use super::project::Project;
use crate::error::Result;
use crate::harness::sandbox::Sandbox;
use crate::harness::signals::Signals;
use crate::harness::streams::{Streams, is_interactive};
use crate::run::{Aftermath, Kind};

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
    let mut plan = Plan::new(Kind::Program, agent.name, command);
    plan.workspace = workspace.map(|named| find_workspace(project, &named)).transpose()?;
    let (ended, streams) = attend(plan.ask(project)?)?;
    let relayed = streams.finish();
    if let Some(stop) = &ended.stop {
        output::complain(format!("the run was stopped: {}", stop.why));
    }
    let conclusion = ended.conclude(Aftermath::default())?;
    relayed.map(|()| conclusion.exit.into())
}

/// Runs the command on this process's streams and signals.
fn attend(mut granted: Granted) -> Result<(Ended, Streams)> {
    if is_interactive() {
        for name in ["TERM", "COLORTERM"] {
            if let Ok(value) = env::var(name) {
                granted.spec.program.variables.entry(name.to_owned()).or_insert(value);
            }
        }
    }
    let (mut streams, stdio) = Streams::new()?;
    let signals = Signals::catch(&PASSED_ON)?;
    let mut run = granted.start(stdio)?;
    streams.relay(run.sandbox.terminal.take())?;
    while let Event::Readable(_) = run.next(&[signals.as_fd()], None)? {
        match signals.take()? {
            Some(Signal::WINCH) => streams.resize(),
            Some(Signal::TSTP) => pause(&run.sandbox)?,
            Some(signal) => run.sandbox.signal(signal),
            None => {}
        }
    }
    Ok((run.end()?, streams))
}

/// Returns when this process is continued. The kernel would drop a SIGTSTP for the command, as no
/// shell in its session could continue it.
fn pause(sandbox: &Sandbox) -> Result<()> {
    sandbox.signal(Signal::STOP);
    kill_process(getpid(), Signal::STOP)?;
    sandbox.signal(Signal::CONT);
    Ok(())
}
