//! The kernel's side of the watch: seccomp's user notifications.

use std::io;
use std::os::fd::{AsRawFd, OwnedFd};

use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::retry_on_intr;

use crate::confinement::checked;

pub struct Listener(OwnedFd);

/// A system call that waits for its answer.
pub struct Attempt {
    id: u64,
    pub thread: u32,
    pub call: Call,
}

pub enum Call {
    Run(Program),
    /// A `ptrace` that begins to trace this thread, or with `None` its caller.
    Trace(Option<i32>),
    /// A `sigaction` for SIGCHLD, with the address of the new action.
    HandleChildren(u64),
    /// A `setitimer`, with the address of the new setting.
    SetTimer(u64),
}

/// The arguments of an `execve` or `execveat`.
pub struct Program {
    /// The descriptor that a relative path starts from, if not the working folder.
    pub base: Option<i32>,
    pub path_at: u64,
    pub arguments_at: u64,
}

pub enum Answer {
    Continue,
    Fail(i32),
}

impl Listener {
    pub fn new(descriptor: OwnedFd) -> Self {
        const SYNC_WAKE_UP: libc::c_ulong = 1;
        // Since Linux 6.6 a caller can hand its core straight to the watch, and so hardly waits.
        // SAFETY: this request takes a number.
        unsafe {
            libc::ioctl(descriptor.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SET_FLAGS, SYNC_WAKE_UP)
        };
        Self(descriptor)
    }

    /// `None` once no process is left.
    pub fn next(&self) -> io::Result<Option<Attempt>> {
        loop {
            let mut watched = [PollFd::new(&self.0, PollFlags::IN)];
            retry_on_intr(|| poll(&mut watched, None))?;
            if watched[0].revents().contains(PollFlags::HUP) {
                return Ok(None);
            }
            // SAFETY: it holds only numbers, and the kernel wants them zero.
            let mut notice: libc::seccomp_notif = unsafe { std::mem::zeroed() };
            // SAFETY: this request takes that type.
            match unsafe { self.control(libc::SECCOMP_IOCTL_NOTIF_RECV, &mut notice) } {
                Ok(()) => return Ok(Some(Attempt::from(notice))),
                // A signal has taken the caller away meanwhile.
                Err(error) if matches!(error.raw_os_error(), Some(libc::ENOENT | libc::EINTR)) => {}
                Err(error) => return Err(error),
            }
        }
    }

    /// If not, what was read about its thread may be another's.
    pub fn is_waiting(&self, attempt: &Attempt) -> bool {
        // SAFETY: this request takes an id.
        unsafe { self.control(libc::SECCOMP_IOCTL_NOTIF_ID_VALID, &mut { attempt.id }) }.is_ok()
    }

    pub fn answer(&self, attempt: &Attempt, answer: Answer) {
        let (error, flags) = match answer {
            Answer::Continue => (0, libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32),
            Answer::Fail(errno) => (-errno, 0),
        };
        let mut answer = libc::seccomp_notif_resp { id: attempt.id, val: 0, error, flags };
        // SAFETY: this request takes that type. It fails only if the caller has left.
        _ = unsafe { self.control(libc::SECCOMP_IOCTL_NOTIF_SEND, &mut answer) };
    }

    /// # Safety
    /// `T` must be the type that `request` takes.
    unsafe fn control<T>(&self, request: libc::Ioctl, argument: &mut T) -> io::Result<()> {
        checked(unsafe { libc::ioctl(self.0.as_raw_fd(), request, std::ptr::from_mut(argument)) })
    }
}

impl From<libc::seccomp_notif> for Attempt {
    fn from(libc::seccomp_notif { id, pid: thread, data, .. }: libc::seccomp_notif) -> Self {
        let [first, second, third, ..] = data.args;
        let call = match libc::c_long::from(data.nr) {
            libc::SYS_ptrace => {
                Call::Trace((first as u32 != libc::PTRACE_TRACEME).then_some(second as i32))
            }
            libc::SYS_rt_sigaction => Call::HandleChildren(second),
            libc::SYS_setitimer => Call::SetTimer(second),
            libc::SYS_execve => {
                Call::Run(Program { base: None, path_at: first, arguments_at: second })
            }
            _ => {
                let base = Some(first as i32).filter(|base| *base != libc::AT_FDCWD);
                Call::Run(Program { base, path_at: second, arguments_at: third })
            }
        };
        Self { id, thread, call }
    }
}
