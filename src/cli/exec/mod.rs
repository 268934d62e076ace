//! `exec`: one line of bash, confined, with its result dressed for a model.

mod input;

use std::os::fd::AsFd;
use std::process::ExitCode;
use std::time::Instant;

use rustix::process::Signal;

use super::arguments::ExecArguments;
use super::output;
use super::run::read_task;
use super::terminal::client;
use ctxfs_core::error::Result;
use ctxfs_core::run::{Kind, LINE_TIMEOUT, RunSummary};
use ctxfs_protocol::Project;
use ctxfs_sandbox::capture::Capture;
use ctxfs_sandbox::confinement::{Stdio, lines};
use ctxfs_sandbox::run::present::{self, Ending, Presenter};
use ctxfs_sandbox::run::{Event, Plan, Running, find_workspace};
use ctxfs_sandbox::signals::Signals;

pub const INTERRUPTIONS: [Signal; 3] = [Signal::HUP, Signal::INT, Signal::TERM];

pub fn exec(project: &Project, arguments: ExecArguments) -> Result<ExitCode> {
    let ExecArguments { confinement, timeout, session, line } = arguments;
    let mut plan = Plan::new(Kind::Line, confinement.agent.name(project)?, lines::bash(&line));
    plan.workspace =
        confinement.workspace.map(|named| find_workspace(project, &named)).transpose()?;
    plan.timeouts.total = Some(timeout.unwrap_or(LINE_TIMEOUT));
    plan.session = session;
    plan.task = confinement.task.as_deref().map(read_task).transpose()?;
    let client = client(project);
    let granted = plan.request(&client)?;

    let signals = Signals::catch(&INTERRUPTIONS)?;
    let (mut capture, [stdout, stderr]) = Capture::new()?;
    let (stdin, lender) = input::lend()?;
    let (mut run, mut presenter) =
        Presenter::start(&client, granted, Stdio::Pipes([stdin, stdout, stderr]))?;
    let began = Instant::now();
    let presented = attend(&mut run, &mut capture, &signals)
        .and_then(|ending| presenter.present(&line, ending, began.elapsed(), capture));
    let presented = presented.unwrap_or_else(|error| present::lost(&error, began.elapsed()));

    // The result stands, whatever becomes of the daemon now.
    run.sandbox.kill();
    _ = run.end().and_then(|ended| ended.conclude(RunSummary::default()));
    drop((lender.map(|thread| thread.join()), signals));
    output::write((presented.text + "\n").as_bytes())?;
    Ok(presented.exit.into())
}

fn attend(run: &mut Running, capture: &mut Capture, signals: &Signals) -> Result<Ending> {
    let mut cut = None;
    while cut.is_none() {
        let watched: Vec<_> = [signals.as_fd()].into_iter().chain(capture.watched()).collect();
        match run.next(&watched, None)? {
            Event::Readable(0) => {
                let exit = |signal: Signal| 128 + signal.as_raw() as u8;
                cut = signals.take()?.map(|it| Ending::noted(exit(it), "stopped: interrupted"));
            }
            Event::Readable(index) => {
                capture.read(index - 1)?;
                cut = capture.is_overrun.then(Ending::overrun);
            }
            Event::Ended | Event::Deadline => break,
        }
    }
    if cut.is_some() {
        run.sandbox.kill();
    }
    let exit = run.sandbox.wait()?;
    Ok(run.stop.as_ref().map(Ending::stopped).or(cut).unwrap_or(Ending::by_itself(exit)))
}
