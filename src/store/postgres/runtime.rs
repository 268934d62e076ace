//! A runtime that can be waited on, and dropped, from any thread.

use tokio::runtime::{Builder, Runtime as Tokio};
use tokio::task::block_in_place;

use ctxfs_core::error::Result;

pub struct Runtime(Option<Tokio>);

impl Runtime {
    /// It works only within [`Self::wait`], which saves two changes of thread for each statement.
    pub fn inline() -> Result<Self> {
        Ok(Self(Some(Builder::new_current_thread().enable_all().build()?)))
    }

    /// It has one thread, so no task runs while another does.
    pub fn threaded() -> Result<Self> {
        let mut builder = Builder::new_multi_thread();
        Ok(Self(Some(builder.worker_threads(1).thread_name("store").enable_all().build()?)))
    }

    pub fn wait<T>(&self, work: impl Future<Output = T>) -> T {
        let runtime = self.0.as_ref().expect("only dropping takes it");
        block_in_place(|| runtime.block_on(work))
    }
}

impl Drop for Runtime {
    fn drop(&mut self) {
        self.0.take().into_iter().for_each(Tokio::shutdown_background);
    }
}
