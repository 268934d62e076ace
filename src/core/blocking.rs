//! Work that may wait for the disk, kept off the async workers.

use std::sync::Arc;

use tokio::runtime::{Handle, RuntimeFlavor};
use tokio::sync::Semaphore;

use crate::error::{Error, Result};

/// Going through this much text holds an async worker long enough for its other tasks to feel it.
const LARGE_BYTES: usize = 64 << 10;

/// So many of the daemon's threads, for one user. Further work waits its turn.
#[derive(Clone)]
pub struct Threads(Arc<Semaphore>);

impl Threads {
    pub fn new(count: usize) -> Self {
        Self(Arc::new(Semaphore::new(count)))
    }

    /// Work that has begun keeps its thread to the end, even if its caller leaves.
    pub async fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let turn = self.0.clone().acquire_owned().await;
        run(move || (work(), turn).0).await
    }
}

/// For work in an async task that takes as long as an input of so many `bytes`.
pub fn if_large<T>(bytes: usize, work: impl FnOnce() -> T) -> T {
    let has_workers = |runtime: Handle| runtime.runtime_flavor() == RuntimeFlavor::MultiThread;
    if bytes >= LARGE_BYTES && Handle::try_current().is_ok_and(has_workers) {
        return tokio::task::block_in_place(work);
    }
    work()
}

pub async fn run<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    let span = tracing::Span::current();
    tokio::task::spawn_blocking(move || span.in_scope(work))
        .await
        .unwrap_or_else(|error| Err(Error::io(error.to_string())))
}
