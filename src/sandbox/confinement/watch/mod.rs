//! Holds each `execve` in the sandbox until the daemon has judged it.
//!
//! It runs in the process that started the sandbox. The daemon could deadlock here, as a program's
//! path and memory may lie in the view. Process 1 could not read a process that made itself
//! undumpable, whereas the owner of a user namespace may read all within it, under Yama too.

mod listener;
mod process;

use std::io::{self, BufRead, BufReader, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::thread;

use rustix::process::{Gid, Uid};
use rustix::thread::{set_thread_groups, set_thread_res_gid, set_thread_res_uid};

use self::listener::{Attempt, Listener};
use self::process::Process;
use super::Identity;
use crate::signals::with_all_blocked;
use ctxfs_core::run::Start;

pub struct Watch {
    listener: Listener,
    /// The owner of the sandbox's user namespace, if that is not the caller.
    borrowed: Option<(Uid, Gid)>,
    is_required: bool,
    has_warned: bool,
    /// A search of `PATH` may go on after a refusal, and find the same program again.
    last_refused: Option<(u32, Vec<String>)>,
}

impl Watch {
    pub(super) fn new(listener: OwnedFd, owner: &Identity, is_required: bool) -> Self {
        let borrowed =
            owner.is_borrowed.then(|| (Uid::from_raw(owner.uid), Gid::from_raw(owner.gid)));
        let listener = Listener(listener);
        Self { listener, borrowed, is_required, has_warned: false, last_refused: None }
    }

    /// Its thread ends with the sandbox or the daemon. From then on no program can start.
    pub fn begin(mut self, daemon: UnixStream) -> io::Result<()> {
        let attend = move || -> io::Result<()> {
            // In a container, root often lacks the right to read other users' processes.
            if let Some((uid, gid)) = self.borrowed {
                set_thread_groups(&[])?;
                set_thread_res_gid(gid, gid, gid)?;
                set_thread_res_uid(uid, uid, uid)?;
            }
            let mut daemon = BufReader::new(daemon);
            while let Some(attempt) = self.listener.next()? {
                let may_run = self.decide(&attempt, &mut daemon)?;
                self.listener.answer(&attempt, may_run);
            }
            Ok(())
        };
        with_all_blocked(|| thread::Builder::new().name("watch".into()).spawn(attend)).map(drop)
    }

    fn decide(
        &mut self,
        attempt: &Attempt,
        daemon: &mut BufReader<UnixStream>,
    ) -> io::Result<bool> {
        let mut process = Process::new(attempt.thread);
        let start = process.start(attempt);
        if !self.listener.is_waiting(attempt) {
            return Ok(false);
        }
        let start = match start {
            Ok(Some(start)) => start,
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
                self.warn_of_unreadable();
                return Ok(!self.is_required);
            }
            // The kernel will refuse it, with the error that the caller expects.
            Ok(None) | Err(_) => return Ok(true),
        };
        let is_same = |(thread, args): &(u32, _)| *thread == attempt.thread && *args == start.args;
        if self.last_refused.as_ref().is_some_and(is_same) {
            return Ok(false);
        }
        let Some(refusal) = ask(daemon, &start)? else { return Ok(true) };
        _ = process.tell(&format!("ctxfs: {refusal}"));
        self.last_refused = Some((attempt.thread, start.args));
        Ok(false)
    }

    fn warn_of_unreadable(&mut self) {
        if !std::mem::replace(&mut self.has_warned, true) {
            let outcome = if self.is_required { "refused" } else { "neither recorded nor banned" };
            _ = writeln!(
                io::stderr(),
                "ctxfs: the system keeps ctxfs from reading what the agent starts, so that is \
                 {outcome}. Check that kernel.yama.ptrace_scope is below 3."
            );
        }
    }
}

/// Gives the line that says why not, if it may not run.
fn ask(daemon: &mut BufReader<UnixStream>, start: &Start) -> io::Result<Option<String>> {
    daemon.get_mut().write_all((serde_json::to_string(start)? + "\n").as_bytes())?;
    let mut answer = String::new();
    if daemon.read_line(&mut answer)? == 0 {
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    Ok(Some(answer).filter(|answer| answer != "\n"))
}
