//! Keeps a signal from failing an `execve` that waits to be judged.
//!
//! Until the watch has taken up a call, the kernel lets a handled signal end its wait with `EINTR`,
//! which no program expects of `execve`. So process 1 traces those that such signals reach all the
//! time, and has the call start over. It traces no others, and none past its `execve`: a traced
//! process is also woken by the signals that it ignores, which cuts a blocked `write` short.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::PathBuf;
use std::rc::Rc;

use libc::{c_long, c_uint};
use serde::{Deserialize, Serialize};

use super::checked;
use super::seccomp::OWN_REQUEST;

/// The kernel's own errors: start over if the handler has `SA_RESTART`, or always.
#[cfg(target_arch = "x86_64")]
const RESTART_IF_ASKED: i64 = 512;
pub const RESTART: i64 = 513;

#[derive(Default)]
pub struct Tracer {
    /// Those that are let go at their next stop, each with the pipe that closes then.
    leaving: HashMap<i32, Rc<File>>,
}

/// What the watch asks of process 1. Each names a thread.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Order {
    /// Trace its process, and what that forks. Where tracing is forbidden, they run untraced.
    Follow(i32),
    /// Let go of its process.
    Leave(i32),
    /// Let go of the thread, or with `None` of all, for a debugger.
    Yield(Option<i32>),
}

impl Tracer {
    /// For a thread that has stopped with this status.
    pub fn resume(&mut self, thread: i32, status: i32) {
        let signal = libc::WSTOPSIG(status);
        let event = status >> 16;
        let is_job_stop = event == libc::PTRACE_EVENT_STOP && signal != libc::SIGTRAP;
        if !is_job_stop {
            restart_call(thread);
        }
        let leaving = self.leaving.remove(&thread);
        let how = match (leaving.is_some() || event == libc::PTRACE_EVENT_EXEC, is_job_stop) {
            (true, _) => libc::PTRACE_DETACH,
            (false, true) => libc::PTRACE_LISTEN,
            (false, false) => libc::PTRACE_CONT,
        };
        // It fails only for one that has been killed meanwhile.
        _ = request(how, thread, if event == 0 { signal.into() } else { 0 });
    }

    pub fn forget(&mut self, thread: i32) {
        self.leaving.remove(&thread);
    }

    /// `done` closes once it has been carried out.
    pub fn obey(&mut self, order: Order, done: File) {
        const OPTIONS: i32 = libc::PTRACE_O_TRACEFORK
            | libc::PTRACE_O_TRACEVFORK
            | libc::PTRACE_O_TRACECLONE
            | libc::PTRACE_O_TRACEEXEC;
        match order {
            Order::Follow(thread) => {
                for thread in threads_of(format!("/proc/{thread}").into()) {
                    self.leaving.remove(&thread);
                    _ = request(libc::PTRACE_SEIZE, thread, OPTIONS.into());
                }
            }
            Order::Leave(thread) => {
                self.release(threads_of(format!("/proc/{thread}").into()), done)
            }
            Order::Yield(Some(thread)) => self.release([thread], done),
            Order::Yield(None) => {
                let processes = fs::read_dir("/proc").into_iter().flatten().flatten();
                self.release(processes.flat_map(|it| threads_of(it.path())), done);
            }
        }
    }

    /// `done` gets a byte if any was traced, and closes once none is.
    fn release(&mut self, threads: impl IntoIterator<Item = i32>, done: File) {
        let done = Rc::new(done);
        for thread in threads {
            if request(libc::PTRACE_INTERRUPT, thread, 0).is_ok() {
                self.leaving.insert(thread, done.clone());
            }
        }
        if Rc::strong_count(&done) > 1 {
            _ = (&*done).write_all(&[0]);
        }
    }
}

fn threads_of(process: PathBuf) -> impl Iterator<Item = i32> {
    let threads = fs::read_dir(process.join("task")).into_iter().flatten().flatten();
    threads.filter_map(|thread| thread.file_name().to_str()?.parse().ok())
}

/// For a call that was waiting for the watch.
#[cfg(target_arch = "x86_64")]
fn restart_call(thread: i32) {
    use std::mem::{MaybeUninit, offset_of};

    let mut registers = MaybeUninit::<libc::user_regs_struct>::uninit();
    // SAFETY: the request fills that structure, which is read only if it has succeeded.
    let registers = unsafe {
        if libc::ptrace(libc::PTRACE_GETREGS, thread, 0_usize, registers.as_mut_ptr()) != 0 {
            return;
        }
        registers.assume_init()
    };
    let is_watched = super::seccomp::WATCHED.contains(&registers.orig_rax.cast_signed());
    if is_watched && registers.rax.cast_signed() == -RESTART_IF_ASKED {
        let result_at = offset_of!(libc::user_regs_struct, rax);
        // SAFETY: this request takes an offset and a value, and touches no memory of ours.
        unsafe { libc::ptrace(libc::PTRACE_POKEUSER, thread, result_at, -RESTART) };
    }
}

#[cfg(not(target_arch = "x86_64"))]
fn restart_call(_: i32) {}

fn request(request: c_uint, thread: i32, value: c_long) -> io::Result<()> {
    // SAFETY: each request that comes here takes a number, and no address.
    checked(unsafe {
        libc::syscall(libc::SYS_ptrace, request, thread, 0_usize, value, OWN_REQUEST)
    })
}
