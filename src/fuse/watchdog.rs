//! A process that lets a killed daemon finish dying.
//!
//! The invalidator can be waiting in the kernel for a page that a request has locked, and not even
//! `SIGKILL` ends that wait. The thread then keeps all the daemon's descriptors open, so the kernel
//! never ends the connection, the request is never answered, and every mount hangs. The watchdog
//! shares those descriptors, and fails each request until the last thread is gone.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::mem::{ManuallyDrop, zeroed};
use std::os::fd::{FromRawFd, OwnedFd};
use std::ptr;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{OFlags, fcntl_setfl};
use rustix::process::{
    Pid, PidfdFlags, Signal, WaitOptions, getpid, getppid, kill_process, pidfd_open,
    set_parent_process_death_signal, setsid, waitpid,
};

use super::adapter::MAX_WRITE_BYTES;

/// Asks for the requests that were read and not answered. Linux has it from 6.9 on.
const NOTIFY_RESEND: i32 = 7;
const ROUND: Timespec = Timespec { tv_sec: 0, tv_nsec: 100_000_000 };

/// Dropping it ends the process, so that a daemon's orderly end closes its descriptors at once.
pub struct Watchdog {
    process: Pid,
    /// The watchdog polls it.
    _daemon: OwnedFd,
}

impl Watchdog {
    /// # Safety
    ///
    /// This process must have no other thread yet, since the watchdog goes on in a copy of it.
    pub unsafe fn start() -> io::Result<Self> {
        let parent = getpid();
        let daemon = pidfd_open(parent, PidfdFlags::empty())?;
        // SAFETY: without a stack or `CLONE_VM` this is a fork, and no other thread holds a lock.
        let child = unsafe {
            libc::syscall(libc::SYS_clone, libc::CLONE_FILES | libc::SIGCHLD, 0, 0, 0, 0)
        };
        if child < 0 {
            return Err(io::Error::last_os_error());
        }
        let Some(process) = Pid::from_raw(child as i32) else {
            _ = watch(parent, &daemon);
            // SAFETY: it ends this process without a destructor closing what the daemon shares.
            unsafe { libc::_exit(0) }
        };
        Ok(Self { process, _daemon: daemon })
    }
}

impl Drop for Watchdog {
    fn drop(&mut self) {
        _ = kill_process(self.process, Signal::KILL);
        _ = waitpid(Some(self.process), WaitOptions::empty());
    }
}

fn watch(parent: Pid, daemon: &OwnedFd) -> io::Result<()> {
    // What kills the daemon by its name or its group must spare this.
    rustix::thread::set_name(c"fuse-watchdog")?;
    setsid()?;
    await_death_of_main_thread(parent)?;
    while poll(&mut [PollFd::new(daemon, PollFlags::IN)], Some(&ROUND))? == 0 {
        for entry in fs::read_dir("/proc/self/fd")?.flatten() {
            let is_fuse = fs::read_link(entry.path()).is_ok_and(|it| it.ends_with("dev/fuse"));
            if let Some(number) = entry.file_name().to_str().and_then(|it| it.parse().ok())
                && is_fuse
            {
                // SAFETY: no thread of the daemon is left to close it, and it is not closed here.
                _ = fail_requests(&ManuallyDrop::new(unsafe { File::from_raw_fd(number) }));
            }
        }
    }
    Ok(())
}

/// A pidfd would tell only of the last thread's end, which is what may never come.
fn await_death_of_main_thread(parent: Pid) -> io::Result<()> {
    // SAFETY: the calls get sets that live here, and zeroes are a valid set to fill.
    unsafe {
        let mut signals = zeroed();
        libc::sigfillset(&mut signals);
        libc::sigprocmask(libc::SIG_BLOCK, &signals, ptr::null_mut());
        set_parent_process_death_signal(Some(Signal::USR1))?;
        libc::sigemptyset(&mut signals);
        libc::sigaddset(&mut signals, libc::SIGUSR1);
        let mut sender: libc::siginfo_t = zeroed();
        // From anybody else, the signal would set this against a daemon that lives.
        while getppid() == Some(parent) && sender.si_pid() != parent.as_raw_pid() {
            libc::sigwaitinfo(&signals, &mut sender);
        }
    }
    Ok(())
}

/// Returns an error once no request waits.
fn fail_requests(mut device: &File) -> io::Result<()> {
    fcntl_setfl(device, OFlags::NONBLOCK)?;
    _ = device.write(&header(NOTIFY_RESEND, &[0; 8]));
    let mut request = vec![0; 2 * MAX_WRITE_BYTES as usize];
    while device.read(&mut request)? > 0 {
        // The kernel refuses a reply to a request that takes none.
        _ = device.write(&header(-libc::ENOTCONN, &request[8..16]));
    }
    Ok(())
}

/// A `fuse_out_header` with nothing after it. A notification has the `unique` 0.
fn header(error: i32, unique: &[u8]) -> Vec<u8> {
    [&16_u32.to_ne_bytes(), &error.to_ne_bytes(), unique].concat()
}
