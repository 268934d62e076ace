//! The small process between the daemon and a source's program. Every orphan below it becomes its
//! child, so it can end them all: when told to, when the program exits, and when the daemon's pipe closes.

use std::collections::HashSet;
use std::ffi::OsString;
use std::io::{self, Write};
use std::os::fd::{FromRawFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};
use std::time::{Duration, Instant};
use std::{fs, thread};

use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::Errno;
use rustix::process::{self, Pid, Signal, WaitOptions};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::oneshot;

use ctxfs_core::encoding::script_flaw;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Server,
    /// Its stdin ends early, so it is by stderr that the reaper knows the daemon to be there.
    Command,
}

impl Role {
    /// The name under which ctxfs acts as a reaper. `killall ctxfs` does not match it.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Server => "mcp-reaper",
            Self::Command => "command-reaper",
        }
    }
}

/// As a shell does, the reaper exits with this plus the signal that ended the server.
pub(crate) const SIGNALLED: i32 = 128;
const CANNOT_RUN: u8 = 127;

/// For the server to leave by itself, once its stdin is closed.
const EXIT_GRACE: Duration = Duration::from_millis(300);
/// Between SIGTERM and SIGKILL, and again before giving up on what cannot be killed.
const SIGNAL_GRACE: Duration = Duration::from_secs(2);
const STEP: Duration = Duration::from_millis(10);

/// `words` are the program's path and its arguments.
pub fn main(role: Role, words: impl Iterator<Item = OsString>) -> ExitCode {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build();
    match runtime.and_then(|runtime| runtime.block_on(watch(role, words))) {
        Ok(mut descendants) => {
            descendants.end(if role == Role::Server { EXIT_GRACE } else { Duration::ZERO });
            ExitCode::from(descendants.status.and_then(|code| code.try_into().ok()).unwrap_or(1))
        }
        Err(error) => {
            writeln!(io::stderr(), "cannot run the program: {error}").ok();
            ExitCode::from(CANNOT_RUN)
        }
    }
}

/// Starts the server, and returns when it is time to end it and all that it started.
async fn watch(role: Role, words: impl Iterator<Item = OsString>) -> io::Result<Descendants> {
    fs::write("/proc/self/comm", role.name()).ok();
    process::set_child_subreaper(Some(process::getpid()))?;
    let mut child_ended = signal(SignalKind::child())?;
    let mut told = signal(SignalKind::terminate())?;
    let mut abandoned = daemon_gone(role)?;
    let mut descendants = Descendants { server: start(words)?, status: None };
    while descendants.status.is_none() {
        tokio::select! {
            _ = child_ended.recv() => drop(descendants.reap()),
            _ = told.recv() => break,
            _ = &mut abandoned => break,
        }
    }
    Ok(descendants)
}

fn start(mut words: impl Iterator<Item = OsString>) -> io::Result<Pid> {
    let program = words.next().unwrap_or_default();
    let mut command = Command::new(&program);
    // SAFETY: nothing else in this process uses stdout. With no copy left here, the daemon notices
    // when the server closes it.
    let stdout = unsafe { OwnedFd::from_raw_fd(libc::STDOUT_FILENO) };
    command.args(words).stdout(stdout).process_group(0);
    // SAFETY: the closure makes one system call, and neither allocates nor locks.
    unsafe {
        command.pre_exec(|| Ok(process::set_parent_process_death_signal(Some(Signal::KILL))?))
    };
    let explain = |error| script_flaw(program.as_ref()).map_or(error, io::Error::other);
    command.spawn().map(|child| Pid::from_child(&child)).map_err(explain)
}

/// Resolves once the daemon's end of the pipe is closed. It reads nothing: that is for the server.
fn daemon_gone(role: Role) -> io::Result<oneshot::Receiver<()>> {
    let (closed, is_closed) = oneshot::channel();
    thread::Builder::new().spawn(move || {
        let pipe =
            if role == Role::Server { rustix::stdio::stdin() } else { rustix::stdio::stderr() };
        while poll(&mut [PollFd::new(&pipe, PollFlags::empty())], None) == Err(Errno::INTR) {}
        closed.send(()).ok();
    })?;
    Ok(is_closed)
}

struct Descendants {
    server: Pid,
    /// The server's, once it is reaped.
    status: Option<i32>,
}

impl Descendants {
    /// Collects the dead, and tells whether anyone is left.
    fn reap(&mut self) -> bool {
        loop {
            match process::wait(WaitOptions::NOHANG) {
                Ok(Some((pid, status))) if pid == self.server && self.status.is_none() => {
                    let by_signal = status.terminating_signal().map(|signal| SIGNALLED + signal);
                    self.status = status.exit_status().or(by_signal);
                }
                Ok(Some(_)) | Err(Errno::INTR) => {}
                Ok(None) => return true,
                Err(_) => return false,
            }
        }
    }

    /// Only children and the groups that they lead are signalled: until they are reaped, their ids
    /// cannot have gone to a stranger. The death of each hands over the next generation.
    fn end(&mut self, grace: Duration) {
        let began = Instant::now();
        while self.reap() && self.status.is_none() && began.elapsed() < grace {
            thread::sleep(STEP);
        }
        for signal in [Signal::TERM, Signal::KILL] {
            let began = Instant::now();
            let mut signalled = HashSet::new();
            while self.reap() && began.elapsed() < SIGNAL_GRACE {
                for child in children().filter(|child| signalled.insert(*child)) {
                    let as_leader = process::kill_process_group(child, signal);
                    as_leader.or_else(|_| process::kill_process(child, signal)).ok();
                }
                thread::sleep(STEP);
            }
        }
    }
}

fn children() -> impl Iterator<Item = Pid> {
    let me = std::process::id().to_string();
    fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(move |entry| {
        let pid = Pid::from_raw(entry.file_name().to_str()?.parse().ok()?)?;
        let stat = fs::read(entry.path().join("stat")).ok()?;
        // The name before the state and the parent may hold anything.
        let stat = String::from_utf8_lossy(&stat);
        (stat.rsplit_once(") ")?.1.split(' ').nth(1)? == me).then_some(pid)
    })
}
