//! Holds each `execve` in the sandbox until the daemon has judged it.
//!
//! It runs in the process that started the sandbox. The daemon could deadlock here, as a program's
//! path and memory may lie in the view. Process 1 could not read a process that made itself
//! undumpable, whereas the owner of a user namespace may read all within it, under Yama too.

mod listener;
mod process;

use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::thread;
use std::time::{Duration, Instant};

use rustix::process::{Gid, Uid};
use rustix::thread::{set_thread_groups, set_thread_res_gid, set_thread_res_uid};

use self::listener::{Answer, Attempt, Call, Listener, Program};
use self::process::Process;
use super::Identity;
use super::stage_socket::StageSocket;
use super::tracer::{self, Order};
use crate::signals::{readable_by, with_all_blocked};
use ctxfs_core::error::Result;
use ctxfs_core::run::Start;

/// A thread that waits for this watch, or for the disk, cannot be let go meanwhile.
const RELEASE_TIMEOUT: Duration = Duration::from_secs(1);

pub struct Watch {
    listener: Listener,
    /// To process 1, which is the tracer.
    tracer: StageSocket,
    /// The owner of the sandbox's user namespace, if that is not the caller.
    borrowed: Option<(Uid, Gid)>,
    is_required: bool,
    has_warned: bool,
    /// A search of `PATH` may go on after a refusal, and find the same program again.
    last_refused: Option<(u32, Vec<String>)>,
}

impl Watch {
    pub(super) fn new(
        listener: OwnedFd,
        tracer: StageSocket,
        owner: &Identity,
        is_required: bool,
    ) -> Self {
        let borrowed =
            owner.is_borrowed.then(|| (Uid::from_raw(owner.uid), Gid::from_raw(owner.gid)));
        let listener = Listener::new(listener);
        Self { listener, tracer, borrowed, is_required, has_warned: false, last_refused: None }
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
                let answer = match &attempt.call {
                    Call::Run(program) if self.decide(&attempt, program, &mut daemon)? => {
                        Answer::Continue
                    }
                    Call::Run(_) => Answer::Fail(libc::EPERM),
                    Call::Trace(traced) => {
                        self.make_way(&attempt, *traced).unwrap_or(Answer::Continue)
                    }
                    Call::HandleChildren(_) | Call::SetTimer(_) => {
                        _ = self.consider_tracing(&attempt);
                        Answer::Continue
                    }
                };
                self.listener.answer(&attempt, answer);
            }
            Ok(())
        };
        with_all_blocked(|| thread::Builder::new().name("watch".into()).spawn(attend)).map(drop)
    }

    /// Has a process traced while it handles SIGCHLD without `SA_RESTART`, or has a repeating timer.
    fn consider_tracing(&self, attempt: &Attempt) -> Result<()> {
        let mut process = Process::new(attempt.thread);
        let is_exposed = match attempt.call {
            Call::HandleChildren(at) => {
                let [handler, flags] = process.words(at)?;
                handler > libc::SIG_IGN as u64 && flags & libc::SA_RESTART as u64 == 0
            }
            // It begins with its interval.
            Call::SetTimer(at) if process.words(at)? != [0, 0] => true,
            _ => return Ok(()),
        };
        if !is_exposed && !process.is_traced()? {
            return Ok(());
        }
        // Process 1 itself cannot be asked while it waits here.
        let [thread @ (2..), ..] = process.inner_numbers()?[..] else { return Ok(()) };
        let done =
            self.order(if is_exposed { Order::Follow(thread) } else { Order::Leave(thread) })?;
        // One that is let go first has to return from this call.
        if is_exposed {
            readable_by(&[done.as_fd()], Some(Instant::now() + RELEASE_TIMEOUT))?;
        }
        Ok(())
    }

    fn order(&self, order: Order) -> Result<io::PipeReader> {
        let (done, its_end) = io::pipe()?;
        self.tracer.send(&order, &[its_end.as_fd()]).map(|()| done)
    }

    /// Has process 1 let go of a thread that a debugger is about to trace.
    fn make_way(&self, attempt: &Attempt, traced: Option<i32>) -> Result<Answer> {
        let thread = match (&Process::new(attempt.thread).inner_numbers()?[..], traced) {
            ([], _) => return Ok(Answer::Continue),
            ([caller, ..], None) => Some(*caller),
            ([_], traced) => traced,
            // The number is that of a namespace further in, and could mean any.
            _ => None,
        };
        let mut done = self.order(Order::Yield(thread))?;
        let deadline = Some(Instant::now() + RELEASE_TIMEOUT);
        while readable_by(&[done.as_fd()], deadline)?.is_some() && done.read(&mut [0])? > 0 {
            if traced.is_none() {
                // It can be let go only between two calls, so it has to make this one again.
                return Ok(Answer::Fail(tracer::RESTART as i32));
            }
        }
        Ok(Answer::Continue)
    }

    fn decide(
        &mut self,
        attempt: &Attempt,
        program: &Program,
        daemon: &mut BufReader<UnixStream>,
    ) -> io::Result<bool> {
        let mut process = Process::new(attempt.thread);
        let start = process.start(program);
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
