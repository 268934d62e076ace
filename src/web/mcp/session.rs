//! One sandbox that runs a client's lines, one at a time.

use std::ffi::OsString;
use std::fs::File;
use std::io::{Seek, Write};
use std::os::fd::AsFd;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use rustix::fs::{MemfdFlags, memfd_create};

use super::inbox::{Inbox, Job};
use ctxfs_core::error::Result;
use ctxfs_core::run::{CUT_SHORT, RunSummary, TIMED_OUT};
use ctxfs_core::wording::duration;
use ctxfs_protocol::{Client, Presented};
use ctxfs_sandbox::capture::Capture;
use ctxfs_sandbox::changes::Snapshot;
use ctxfs_sandbox::confinement::Stdio;
use ctxfs_sandbox::confinement::lines::{LineResult, Lines};
use ctxfs_sandbox::run::present::{Ending, Presenter};
use ctxfs_sandbox::run::{Event, Plan, Running, wind_up};

/// How long a line may go on once the client has closed stdin. Clients wait about two seconds.
const GRACE_AFTER_EOF: Duration = Duration::from_millis(1500);
/// A sandbox that has not obeyed by then is killed whole.
const STOP_TIMEOUT: Duration = Duration::from_secs(3);

pub struct Session {
    run: Running,
    lines: Lines,
    presenter: Presenter,
    agent: String,
    /// As it was at the start.
    workspace: Option<(Snapshot, PathBuf)>,
    was_interrupted: bool,
    pub has_ended: bool,
}

/// What passes from one line to the next, even in another sandbox.
#[derive(Default)]
pub struct ShellState {
    pub folder: Option<OsString>,
    pub notes: Vec<String>,
}

impl Session {
    /// The plan's command only names the run in its records.
    pub fn start(client: &Client, plan: Plan) -> Result<Self> {
        let agent = plan.agent.clone();
        let workspace = plan.workspace.clone();
        let mut granted = plan.request(client)?;
        granted.spec.program.command = Lines::command();
        let workspace = workspace.map(|folder| (Snapshot::of(&folder), folder));
        let (lines, orders) = Lines::new()?;
        let nowhere = || File::options().write(true).open("/dev/null");
        let stdio = Stdio::Pipes([orders, nowhere()?.into(), nowhere()?.into()]);
        let (run, presenter) = Presenter::start(client, granted, stdio)?;
        Ok(Self {
            run,
            lines,
            presenter,
            agent,
            workspace,
            was_interrupted: false,
            has_ended: false,
        })
    }

    /// Between calls: waits until something has happened.
    pub fn idle(&mut self, inbox: &Inbox, deadline: Option<Instant>) {
        match self.run.next(&[inbox.as_fd()], deadline) {
            Ok(Event::Readable(_)) => inbox.acknowledge(),
            _ => self.has_ended = true,
        }
    }

    pub fn call(
        &mut self,
        job: &Job,
        shell_state: &mut ShellState,
        inbox: &Inbox,
    ) -> Result<Presented> {
        let call = &job.call;
        let (mut capture, [stdout, stderr]) = Capture::new()?;
        let mut stdin = File::from(memfd_create("stdin", MemfdFlags::CLOEXEC)?);
        stdin.write_all(call.stdin.as_bytes())?;
        stdin.rewind()?;
        let began = Instant::now();
        self.lines.run(&call.line, shell_state.folder.clone(), [stdin.into(), stdout, stderr])?;
        let (done, cut) = self.attend(job, &mut capture, inbox)?;
        let took = began.elapsed();

        self.has_ended = done.is_none();
        self.was_interrupted = cut.is_some() && inbox.is_interrupted();
        let own = match done {
            Some(LineResult { exit, folder }) => {
                shell_state.folder = folder;
                let refused =
                    |why| Ending::noted(CUT_SHORT, format!("the line did not run: {why}"));
                exit.map_or_else(refused, Ending::by_itself)
            }
            None => {
                self.run.sandbox.kill();
                Ending::noted(CUT_SHORT, "the sandbox ended under this line")
            }
        };
        let mut ending = self.run.stop.as_ref().map(Ending::stopped).or(cut).unwrap_or(own);
        ending.notes.append(&mut shell_state.notes);
        self.presenter.present(&call.line, ending, took, capture)
    }

    /// Gives the line's report, unless the sandbox ended; and why the line was killed, if it was.
    fn attend(
        &mut self,
        job: &Job,
        capture: &mut Capture,
        inbox: &Inbox,
    ) -> Result<(Option<LineResult>, Option<Ending>)> {
        let began = Instant::now();
        let timeout = job.call.timeout;
        let mut cut = None::<(Ending, Instant)>;
        let done = loop {
            let last_orders = inbox.closed_at().map(|left| left.max(began) + GRACE_AFTER_EOF);
            let deadline = match &cut {
                Some((_, at)) => *at + STOP_TIMEOUT,
                None => last_orders.map_or(began + timeout, |last| last.min(began + timeout)),
            };
            let mut watched = vec![self.lines.as_fd(), inbox.as_fd()];
            let first_pipe = watched.len();
            watched.extend(capture.watched());
            let stopped = |why: &str| Some(Ending::noted(TIMED_OUT, format!("stopped: {why}")));
            let reason = match self.run.next(&watched, Some(deadline))? {
                Event::Readable(0) => break self.lines.done().ok(),
                Event::Readable(1) => {
                    inbox.acknowledge();
                    match inbox.is_interrupted() {
                        true => stopped("interrupted"),
                        false => stopped("the client cancelled it").filter(|_| job.is_cancelled()),
                    }
                }
                Event::Readable(index) => {
                    capture.read(index - first_pipe)?;
                    capture.is_overrun.then(Ending::overrun)
                }
                Event::Deadline if cut.is_none() && last_orders == Some(deadline) => {
                    inbox.interrupt();
                    stopped("the client has left")
                }
                Event::Deadline if cut.is_none() => stopped(&format!(
                    "it reached its timeout of {}; give a longer `timeout`, or start it with `&`",
                    duration(timeout)
                )),
                Event::Deadline | Event::Ended => break None,
            };
            if let Some(reason) = reason.filter(|_| cut.is_none()) {
                self.lines.kill();
                cut = Some((reason, Instant::now()));
            }
        };
        Ok((done, cut.map(|(ending, _)| ending)))
    }

    /// Gives the exit code if ctxfs has stopped the run, which must then not start again.
    pub fn end(mut self, client: &Client) -> Option<u8> {
        self.lines.close();
        if !matches!(self.run.next(&[], Some(Instant::now() + STOP_TIMEOUT)), Ok(Event::Ended)) {
            self.run.sandbox.kill();
        }
        let ended = self.run.end().ok()?;
        let changed = self.workspace.map(|(before, folder)| before.changes(&Snapshot::of(&folder)));
        let summary = RunSummary {
            changed: changed.unwrap_or_default(),
            unfinished: self.was_interrupted.then(|| "its session was ended under a line".into()),
            ..RunSummary::default()
        };
        let exit = ended.stop.as_ref().map(|stop| stop.cause.exit());
        if let Err(error) = wind_up(client, &self.agent, ended, summary) {
            client.reporter.warn(&error.to_string());
        }
        exit
    }
}
