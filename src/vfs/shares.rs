//! What one view may have of the daemon at a time, so that its excess costs only itself.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use parking_lot::Mutex;
use rustix::process::{Resource, getrlimit};
use tokio::sync::{Semaphore, SemaphorePermit};

use ctxfs_core::blocking::Threads;
use ctxfs_core::error::{Error, Result};
use ctxfs_core::share::{Claim, Share};

const CALLS_IN_FLIGHT: usize = 256;
/// Calls that feed each other could otherwise wait for ever.
const WAIT_FOR_TURN: Duration = Duration::from_secs(60);
const MEMORY_MIB: u64 = 128;
const OPEN_CALLS: u64 = 1024;
const OPEN_FILES: u64 = 16_384;
/// Each is a descriptor of the daemon's, of which a view gets a sixteenth.
static OPEN_DOCUMENTS: LazyLock<u64> =
    LazyLock::new(|| (getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX) / 16).min(4096));

pub struct Shares {
    /// For searches, and the other built-in actions that compute.
    pub work: Threads,
    /// For what waits for the store. They are apart, so that a slow search holds up no call.
    pub store: Threads,
    /// In bytes. All views of an agent have the same.
    pub uploads: Share,
    calls: Semaphore,
    memory: Share,
    open: [Share; 3],
}

#[derive(Clone, Copy)]
pub enum FileKind {
    Call,
    Document,
    Other,
}

/// What each agent's uploads take.
#[derive(Default)]
pub struct Uploads(Mutex<HashMap<Arc<str>, Share>>);

impl Uploads {
    pub fn of(&self, agent: &Arc<str>) -> Share {
        let mut all = self.0.lock();
        all.retain(|_, share| share.has_other_users());
        all.entry(agent.clone()).or_default().clone()
    }
}

/// Bytes of the daemon's memory.
pub struct Memory(Claim);

impl Shares {
    pub fn new(uploads: Share) -> Self {
        Self {
            work: Threads::new(2),
            store: Threads::new(4),
            uploads,
            calls: Semaphore::new(CALLS_IN_FLIGHT),
            memory: Share::default(),
            open: Default::default(),
        }
    }

    pub async fn turn_to_call(&self) -> Result<SemaphorePermit<'_>> {
        let turn = tokio::time::timeout(WAIT_FOR_TURN, self.calls.acquire()).await;
        turn.ok().and_then(Result::ok).ok_or_else(|| {
            Error::io(format!(
                "this view has had {CALLS_IN_FLIGHT} calls in flight for a minute; make fewer at once"
            ))
        })
    }

    /// It starts out empty.
    pub fn memory(&self) -> Memory {
        Memory(self.memory.claim())
    }

    /// For one file that is about to be opened.
    pub fn open(&self, kind: FileKind) -> Result<Claim> {
        let (most, what) = match kind {
            FileKind::Call => (OPEN_CALLS, "calls"),
            FileKind::Document => (*OPEN_DOCUMENTS, "documents"),
            FileKind::Other => (OPEN_FILES, "files"),
        };
        let mut claim = self.open[kind as usize].claim();
        claim.grow(1, most).then_some(claim).ok_or_else(|| {
            Error::new(libc::EMFILE, format!("this view has {most} {what} open; close some first"))
        })
    }
}

impl Memory {
    pub fn grow(&mut self, bytes: usize) -> Result<()> {
        self.0.grow(bytes as u64, MEMORY_MIB << 20).then_some(()).ok_or_else(|| {
            let message = format!(
                "this view's calls and fetched files would hold over {MEMORY_MIB} MiB at once; \
                 let some end first"
            );
            Error::new(libc::ENOMEM, message)
        })
    }

    pub fn shrink(&mut self, bytes: usize) {
        self.0.set(self.0.amount().saturating_sub(bytes as u64));
    }
}
