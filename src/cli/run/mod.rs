//! `run`: one command, confined and supervised, with an agent's view.

mod after;
mod checkout;
pub mod confined;

use std::env;
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::AsFd;
use std::path::Path;
use std::process::ExitCode;
use std::time::Instant;

use rustix::process::{Signal, getpid, kill_process};

pub use self::after::wind_up;
use self::checkout::Checkout;
use self::confined::{Ended, Event, GRACE, Granted, Plan, find_workspace};
use super::arguments::RunArguments;
use super::project::Project;
use crate::encoding::decode_document;
use crate::error::{Context, Error, Result};
use crate::harness::changes::Survey;
use crate::harness::sandbox::Sandbox;
use crate::harness::signals::Signals;
use crate::harness::streams::{Streams, is_interactive};
use crate::run::{Aftermath, Kind, Timeouts};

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

/// Bounds a task, which goes into the history.
const MAX_TASK_BYTES: u64 = 256 << 10;

pub fn run(project: &Project, arguments: RunArguments) -> Result<ExitCode> {
    let RunArguments { agent, workspace, task, timeout, idle_timeout, checkout, push, command } =
        arguments;
    let agent = agent.name(project)?;
    let mut plan = Plan::new(Kind::Program, agent.clone(), command);
    plan.timeouts = Timeouts { total: timeout, idle: idle_timeout };
    plan.task = task.as_deref().map(read_task).transpose()?;
    let workspace = workspace.map(|named| find_workspace(project, &named)).transpose()?;
    plan.workspace = workspace.clone();
    let mut checkout =
        checkout.map(|named| Checkout::new(project, &mut plan, &named, push)).transpose()?;
    let granted = plan.ask(project)?;
    if let Some(checkout) = &mut checkout {
        checkout.give(&granted.spec.world)?;
    }
    let before = workspace.as_deref().map(Survey::of);
    let (ended, mut streams) = attend(granted)?;
    // A reader that has stalled must not keep a stopped run from being concluded.
    let relayed = streams.finish(ended.stop.as_ref().map(|_| Instant::now() + GRACE));
    let mut aftermath = Aftermath {
        last_output: streams.last_output(),
        is_attended: is_interactive(),
        ..Aftermath::default()
    };
    drop(streams);
    if let Some((before, workspace)) = before.zip(workspace) {
        aftermath.changed = before.changes(&Survey::of(&workspace));
    }
    if let Some(checkout) = checkout {
        checkout.finish(project, &ended, &mut aftermath);
    }
    let exit = wind_up(project, &agent, ended, aftermath)?;
    relayed.map(|()| exit.into())
}

fn read_task(path: &Path) -> Result<String> {
    let read = || {
        let mut bytes = Vec::new();
        let file: Box<dyn Read> =
            if path == "-" { Box::new(io::stdin()) } else { Box::new(File::open(path)?) };
        if file.take(MAX_TASK_BYTES + 1).read_to_end(&mut bytes)? as u64 > MAX_TASK_BYTES {
            return Err(Error::invalid(
                "it is over 256 KiB; put long material in a knowledge folder",
            ));
        }
        let text = decode_document(&bytes).ok_or(Error::invalid("it is not text"))?;
        Ok(text.into_owned())
    };
    read().context(|| format!("cannot read the task from {}", path.display()))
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
    streams.relay(run.sandbox.terminal.take(), run.sign_of_life()?)?;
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
