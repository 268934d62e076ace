//! While requests follow each other closely, one thread polls for the next, and the others stand by.
//! Waking a sleeping thread on another core costs more than most requests do.

use std::os::fd::OwnedFd;
use std::sync::OnceLock;
use std::thread::{self, ThreadId};
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};
use rustix::event::{PollFd, PollFlags, Timespec, poll};

const POLL_FOR: Duration = Duration::from_micros(80);
/// A poller that has been with one request for this long is not waited for.
const BUSY_AFTER: Duration = Duration::from_micros(500);
/// After so many requests in a row that were waiting already, a second thread helps.
const BACKLOG: u32 = 8;
/// Each poll in vain doubles the number of requests that go by before the next, up to this.
const MAX_SKIPPED: u32 = 64;

#[derive(Default)]
pub struct Polling {
    pub device: OnceLock<OwnedFd>,
    state: Mutex<State>,
    needed: Condvar,
}

#[derive(Default)]
struct State {
    /// With when it last began or ended a poll.
    poller: Option<(ThreadId, Instant)>,
    backlog: u32,
    to_skip: u32,
    skipped: u32,
}

/// Drop it once the request has been answered.
pub struct Turn<'a>(&'a Polling);

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        self.0.await_next();
    }
}

impl Polling {
    pub fn turn(&self) -> Turn<'_> {
        Turn(self)
    }

    fn await_next(&self) {
        let own = thread::current().id();
        let mut state = self.state.lock();
        let has_other_poller = |state: &State| {
            state.poller.is_some_and(|(poller, seen)| poller != own && seen.elapsed() < BUSY_AFTER)
        };
        if has_other_poller(&state) {
            while state.backlog < BACKLOG && has_other_poller(&state) {
                self.needed.wait_for(&mut state, 2 * BUSY_AFTER);
            }
            return;
        }
        if state.skipped < state.to_skip {
            state.skipped += 1;
            return;
        }
        let began = Instant::now();
        state.poller = Some((own, began));
        drop(state);
        let was_waiting = self.has_request();
        let mut has_come = was_waiting;
        while !has_come && began.elapsed() < POLL_FOR {
            has_come = self.has_request();
        }
        let mut state = self.state.lock();
        state.backlog = if was_waiting { state.backlog.saturating_add(1) } else { 0 };
        state.skipped = 0;
        state.to_skip = if has_come { 0 } else { (2 * state.to_skip + 1).min(MAX_SKIPPED) };
        state.poller = has_come.then(|| (own, Instant::now()));
        if !has_come || state.backlog == BACKLOG {
            self.needed.notify_all();
        }
    }

    fn has_request(&self) -> bool {
        self.device.get().is_none_or(|device| {
            poll(&mut [PollFd::new(device, PollFlags::IN)], Some(&Timespec::default())) != Ok(0)
        })
    }
}
