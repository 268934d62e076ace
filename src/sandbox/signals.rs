//! Signals as something to read, so that one `poll` can wait for them and for descriptors.

use std::io;
use std::mem::{self, MaybeUninit};
use std::os::fd::{AsFd, BorrowedFd, FromRawFd, OwnedFd};
use std::ptr;
use std::time::Instant;

use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::retry_on_intr;
use rustix::process::Signal;

use ctxfs_core::error::Result;

/// Holds signals back from this thread, and from those that it starts, until it is dropped.
pub struct Signals(OwnedFd);

impl Signals {
    pub fn catch(signals: &[Signal]) -> Result<Self> {
        let set = block_only(signals);
        // SAFETY: the set is initialised, and the new descriptor has no other owner.
        match unsafe { libc::signalfd(-1, &raw const set, libc::SFD_CLOEXEC) } {
            -1 => Err(io::Error::last_os_error().into()),
            descriptor => Ok(Self(unsafe { OwnedFd::from_raw_fd(descriptor) })),
        }
    }

    pub fn has_come(&self) -> bool {
        poll(&mut [PollFd::new(self, PollFlags::IN)], Some(&Default::default())) == Ok(1)
    }

    pub fn take(&self) -> Result<Option<Signal>> {
        let mut info = [0; mem::size_of::<libc::signalfd_siginfo>()];
        rustix::io::read(&self.0, &mut info)?;
        Ok(info
            .first_chunk()
            .map(|number| i32::from_ne_bytes(*number))
            .and_then(Signal::from_named_raw))
    }
}

impl AsFd for Signals {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

impl Drop for Signals {
    fn drop(&mut self) {
        block_only(&[]);
    }
}

/// As `nohup` leaves SIGHUP. [`Signals`] would get it all the same.
pub fn is_ignored(signal: Signal) -> bool {
    let mut action = MaybeUninit::<libc::sigaction>::zeroed();
    // SAFETY: this only reads the action, and zeroes are a valid one.
    unsafe {
        libc::sigaction(signal.as_raw(), ptr::null(), action.as_mut_ptr());
        action.assume_init().sa_sigaction == libc::SIG_IGN
    }
}

/// Safe to call between `fork` and `exec`.
pub fn block_only(signals: &[Signal]) -> libc::sigset_t {
    let mut set = MaybeUninit::uninit();
    // SAFETY: `sigemptyset` initialises the set before the rest use it.
    unsafe {
        libc::sigemptyset(set.as_mut_ptr());
        for signal in signals {
            libc::sigaddset(set.as_mut_ptr(), signal.as_raw());
        }
        libc::pthread_sigmask(libc::SIG_SETMASK, set.as_ptr(), ptr::null_mut());
        set.assume_init()
    }
}

/// A thread that `work` starts will take no signal that is meant for [`Signals`].
pub(super) fn with_all_blocked<T>(work: impl FnOnce() -> T) -> T {
    let mut all = MaybeUninit::uninit();
    let mut before = MaybeUninit::uninit();
    // SAFETY: each set is filled before it is read.
    unsafe {
        libc::sigfillset(all.as_mut_ptr());
        libc::pthread_sigmask(libc::SIG_SETMASK, all.as_ptr(), before.as_mut_ptr());
    }
    let outcome = work();
    // SAFETY: as above.
    unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, before.as_ptr(), ptr::null_mut()) };
    outcome
}

/// Waits until one of them can be read or has ended, and says which.
pub(crate) fn readable<const N: usize>(descriptors: [BorrowedFd; N]) -> Result<[bool; N]> {
    let mut watched = descriptors.map(|one| PollFd::from_borrowed_fd(one, PollFlags::IN));
    retry_on_intr(|| poll(&mut watched, None))?;
    Ok(watched.map(|one| !one.revents().is_empty()))
}

/// The same, but gives only the first, or `None` once the deadline has passed.
pub fn readable_by(descriptors: &[BorrowedFd], deadline: Option<Instant>) -> Result<Option<usize>> {
    let mut watched: Vec<_> =
        descriptors.iter().map(|one| PollFd::from_borrowed_fd(*one, PollFlags::IN)).collect();
    retry_on_intr(|| {
        let left = deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
        if left.is_some_and(|left| left.is_zero()) {
            return Ok(0);
        }
        poll(&mut watched, left.and_then(|left| left.try_into().ok()).as_ref())
    })?;
    Ok(watched.iter().position(|one| !one.revents().is_empty()))
}
