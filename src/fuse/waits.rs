//! Replies that have to wait. They hold no thread, and a signal to the caller ends the wait.

use std::collections::HashMap;
use std::sync::Arc;

use fuser::RequestId;
use futures_util::FutureExt;
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::oneshot;

use ctxfs_core::error::{Error, Result};

pub struct Waits {
    runtime: Handle,
    interrupts: Arc<Mutex<HashMap<RequestId, oneshot::Sender<()>>>>,
}

impl Waits {
    pub fn new(runtime: Handle) -> Self {
        Self { runtime, interrupts: Arc::default() }
    }

    pub fn answer_when_done<T: Send + 'static>(
        &self,
        request: RequestId,
        work: impl Future<Output = Result<T>> + Send + 'static,
        answer: impl FnOnce(Result<T>) + Send + 'static,
    ) {
        let _in_runtime = self.runtime.enter();
        let mut work = Box::pin(work);
        if let Some(result) = work.as_mut().now_or_never() {
            return answer(result);
        }
        let (interrupt, interrupted) = oneshot::channel();
        let interrupts = self.interrupts.clone();
        interrupts.lock().insert(request, interrupt);
        self.runtime.spawn(async move {
            let result = tokio::select! {
                biased;
                result = work => result,
                _ = interrupted => Err(Error::plain(libc::EINTR)),
            };
            interrupts.lock().remove(&request);
            answer(result);
        });
    }

    /// Says whether the request was waiting.
    pub fn interrupt(&self, request: RequestId) -> bool {
        self.interrupts.lock().remove(&request).is_some()
    }

    pub fn interrupt_all(&self) {
        self.interrupts.lock().clear();
    }
}
