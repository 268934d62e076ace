//! Keeps a signal from failing an `execve` that waits to be judged.
//!
//! Until the watch has taken up a call, the kernel lets a signal end its wait with `EINTR`, which no
//! program expects of `execve`. So process 1 traces the others, and has such a call start over once
//! the signal is handled. It judges nothing, and lets go of a process that a debugger wants.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::rc::Rc;

use libc::{c_long, c_uint};
use rustix::process::Pid;

use super::checked;

/// The kernel's own errors: start over if the handler has `SA_RESTART`, always, or if none runs.
#[cfg(target_arch = "x86_64")]
const RESTART_IF_ASKED: i64 = 512;
pub const RESTART: i64 = 513;
#[cfg(target_arch = "x86_64")]
const RESTART_IF_UNHANDLED: i64 = 514;

#[derive(Default)]
pub struct Tracer {
    /// Those that are let go at their next stop, each with the pipe that closes then.
    leaving: HashMap<i32, Rc<File>>,
}

/// Follows it and all that it starts. Where tracing is forbidden, they run untraced.
pub fn follow(process: Pid) {
    // Elsewhere the kernel has settled the call's fate before a tracer sees the signal.
    if cfg!(target_arch = "x86_64") {
        let children =
            libc::PTRACE_O_TRACEFORK | libc::PTRACE_O_TRACEVFORK | libc::PTRACE_O_TRACECLONE;
        _ = request(libc::PTRACE_SEIZE, process.as_raw_pid(), children.into());
    }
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
        let how = match (&leaving, is_job_stop) {
            (Some(_), _) => libc::PTRACE_DETACH,
            (None, true) => libc::PTRACE_LISTEN,
            (None, false) => libc::PTRACE_CONT,
        };
        // It fails only for one that has been killed meanwhile.
        _ = request(how, thread, if event == 0 { signal.into() } else { 0 });
    }

    pub fn forget(&mut self, thread: i32) {
        self.leaving.remove(&thread);
    }

    /// Lets go of one thread, or of all. `done` gets a byte if any was traced, and closes once none is.
    pub fn release(&mut self, thread: Option<i32>, done: File) {
        let done = Rc::new(done);
        for thread in thread.map_or_else(all_threads, |thread| vec![thread]) {
            if request(libc::PTRACE_INTERRUPT, thread, 0).is_ok() {
                self.leaving.insert(thread, done.clone());
            }
        }
        if Rc::strong_count(&done) > 1 {
            _ = (&*done).write_all(&[0]);
        }
    }
}

fn all_threads() -> Vec<i32> {
    let processes = fs::read_dir("/proc").into_iter().flatten().flatten();
    let threads = processes.flat_map(|it| fs::read_dir(it.path().join("task"))).flatten().flatten();
    threads.filter_map(|thread| thread.file_name().to_str()?.parse().ok()).collect()
}

/// Also for a call that an ignored signal has ended, as only a traced process is woken by one.
#[cfg(target_arch = "x86_64")]
fn restart_call(thread: i32) {
    use std::mem::{MaybeUninit, offset_of};

    /// To start over would renew their timeouts, or close a descriptor twice.
    const NEVER_REPEATED: [c_long; 6] = [
        libc::SYS_close,
        libc::SYS_epoll_wait,
        libc::SYS_epoll_pwait,
        libc::SYS_epoll_pwait2,
        libc::SYS_rt_sigtimedwait,
        libc::SYS_semtimedop,
    ];
    let mut registers = MaybeUninit::<libc::user_regs_struct>::uninit();
    // SAFETY: the request fills that structure, which is read only if it has succeeded.
    let registers = unsafe {
        if libc::ptrace(libc::PTRACE_GETREGS, thread, 0_usize, registers.as_mut_ptr()) != 0 {
            return;
        }
        registers.assume_init()
    };
    let error = match (registers.orig_rax.cast_signed(), registers.rax.cast_signed().wrapping_neg())
    {
        (libc::SYS_execve | libc::SYS_execveat | libc::SYS_ptrace, RESTART_IF_ASKED) => RESTART,
        (call @ 0.., error)
            if error == i64::from(libc::EINTR) && !NEVER_REPEATED.contains(&call) =>
        {
            RESTART_IF_UNHANDLED
        }
        _ => return,
    };
    let result_at = offset_of!(libc::user_regs_struct, rax);
    // SAFETY: this request takes an offset and a value, and touches no memory of ours.
    unsafe { libc::ptrace(libc::PTRACE_POKEUSER, thread, result_at, -error) };
}

#[cfg(not(target_arch = "x86_64"))]
fn restart_call(_: i32) {}

fn request(request: c_uint, thread: i32, value: c_long) -> io::Result<()> {
    // SAFETY: each request that comes here takes a number, and no address.
    checked(unsafe { libc::syscall(libc::SYS_ptrace, request, thread, 0_usize, value) })
}
