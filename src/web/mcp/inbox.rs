//! The calls that wait for a sandbox's thread, which polls this as a descriptor.

use std::collections::VecDeque;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::Instant;

use parking_lot::Mutex;
use rustix::event::{EventfdFlags, eventfd};
use tokio::sync::oneshot;

use super::tool::Call;
use ctxfs_core::error::{Error, Result};
use ctxfs_protocol::Presented;

const MAX_QUEUED: usize = 256;

pub struct Job {
    pub call: Call,
    pub reply: oneshot::Sender<Presented>,
}

impl Job {
    pub fn is_cancelled(&self) -> bool {
        self.reply.is_closed()
    }
}

pub struct Inbox {
    state: Mutex<State>,
    /// Readable when anything here has changed.
    bell: OwnedFd,
}

#[derive(Default)]
struct State {
    queue: VecDeque<Job>,
    closed_at: Option<Instant>,
    is_interrupted: bool,
}

impl Inbox {
    pub fn new() -> Result<Self> {
        Ok(Self {
            state: Mutex::default(),
            bell: eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?,
        })
    }

    /// Dropping the future cancels the call.
    pub async fn run(&self, call: Call) -> Result<Presented> {
        // Declared first, so that it rings once the receiver is gone.
        let _ringing = Ringing(self);
        let (reply, result) = oneshot::channel();
        let ended = || Error::io("this session has ended; start another");
        {
            let mut state = self.state.lock();
            if state.is_interrupted {
                return Err(ended());
            }
            if state.queue.len() >= MAX_QUEUED {
                return Err(Error::io(format!("{MAX_QUEUED} calls are waiting already")));
            }
            state.queue.push_back(Job { call, reply });
        }
        self.ring();
        result.await.map_err(|_| ended())
    }

    pub fn next(&self) -> Option<Job> {
        let queue = &mut self.state.lock().queue;
        queue.retain(|job| !job.is_cancelled());
        queue.pop_front()
    }

    /// The client will send no more. What it has sent is still run.
    pub fn close(&self) {
        self.state.lock().closed_at.get_or_insert_with(Instant::now);
        self.ring();
    }

    /// Nothing more is run, and the line under way is stopped.
    pub fn interrupt(&self) {
        let mut state = self.state.lock();
        state.queue.clear();
        state.is_interrupted = true;
        drop(state);
        self.close();
    }

    pub fn closed_at(&self) -> Option<Instant> {
        self.state.lock().closed_at
    }

    pub fn is_interrupted(&self) -> bool {
        self.state.lock().is_interrupted
    }

    /// Call it before looking at what has changed.
    pub fn acknowledge(&self) {
        _ = rustix::io::read(&self.bell, &mut [0; 8]);
    }

    fn ring(&self) {
        _ = rustix::io::write(&self.bell, &1u64.to_ne_bytes());
    }
}

impl AsFd for Inbox {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.bell.as_fd()
    }
}

struct Ringing<'a>(&'a Inbox);

impl Drop for Ringing<'_> {
    fn drop(&mut self) {
        self.0.ring();
    }
}
