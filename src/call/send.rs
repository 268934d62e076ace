//! Sends a request and streams its answer, until it ends, times out or the caller leaves.

use std::panic::AssertUnwindSafe;
use std::time::Duration;

use async_trait::async_trait;
use futures_util::FutureExt;
use tokio::sync::{Notify, mpsc};

use super::channel::{Channel, Outgoing};
use super::printer::{CHUNK, Printer};
use crate::action::{Failure, Output, Request};

/// How many chunks may wait for a slow caller before the source has to.
const BACKLOG: usize = 4;

#[derive(Clone, Copy)]
pub struct Timeout {
    pub limit: Duration,
    /// Whether it starts anew whenever a long transfer gets on.
    pub is_renewable: bool,
}

impl Timeout {
    async fn run_out(self, progress: &Notify) {
        if !self.is_renewable {
            return tokio::time::sleep(self.limit).await;
        }
        while tokio::time::timeout(self.limit, progress.notified()).await.is_ok() {}
    }
}

pub enum Ending {
    Answered(Result<(), Failure>),
    TimedOut,
    Cancelled,
    Panicked,
}

/// What is printed in the request's last step stays queued, to leave together with the exit code.
pub async fn send(
    request: Box<dyn Request>,
    timeout: Timeout,
    channel: &mut Channel,
    printer: &mut Printer,
) -> Ending {
    let (sender, mut backlog) = mpsc::channel(BACKLOG);
    let progress = Notify::new();
    let mut output = Streaming { printer, sender, progress: &progress };
    let ending = tokio::select! {
        biased;
        () = channel.incoming.closed() => Ending::Cancelled,
        outcome = AssertUnwindSafe(request.send(&mut output)).catch_unwind() => {
            outcome.map_or(Ending::Panicked, Ending::Answered)
        }
        () = timeout.run_out(&progress) => Ending::TimedOut,
        () = forward(&mut backlog, &mut channel.outgoing) => Ending::Cancelled,
    };
    while let Ok(frames) = backlog.try_recv() {
        channel.outgoing.queue_frames(&frames);
    }
    ending
}

/// Returns when the caller can no longer be written to.
async fn forward(backlog: &mut mpsc::Receiver<Vec<u8>>, outgoing: &mut Outgoing) {
    while let Some(frames) = backlog.recv().await {
        outgoing.queue_frames(&frames);
        if outgoing.flush().await.is_err() {
            return;
        }
    }
}

struct Streaming<'a> {
    printer: &'a mut Printer,
    sender: mpsc::Sender<Vec<u8>>,
    progress: &'a Notify,
}

impl Streaming<'_> {
    async fn print(&mut self, bytes: &[u8], to: fn(&mut Printer, &[u8])) {
        for chunk in bytes.chunks(CHUNK) {
            // Room comes first, so that a timeout cannot lose bytes that were counted as printed.
            let Ok(room) = self.sender.reserve().await else { return };
            to(self.printer, chunk);
            room.send(self.printer.take_frames());
        }
    }
}

#[async_trait]
impl Output for Streaming<'_> {
    async fn stdout(&mut self, bytes: &[u8]) {
        self.print(bytes, Printer::stdout).await;
    }

    async fn stderr(&mut self, bytes: &[u8]) {
        self.print(bytes, Printer::stderr).await;
    }

    fn progress(&mut self) {
        self.progress.notify_one();
    }
}
