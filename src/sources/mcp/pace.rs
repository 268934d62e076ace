//! How fast one server's messages are read, so that one which floods ctxfs slows only itself.

use std::time::{Duration, Instant};

/// Each second, it may send this much in answers.
const BYTES_A_SECOND: f64 = (64 << 20) as f64;
/// A shorter message counts for this much.
const MIN_MESSAGE_BYTES: usize = 4 << 10;
/// Anything but an answer counts so many times.
const UNASKED_WEIGHT: usize = 16;
/// It may be this far ahead of its pace.
const BURST: Duration = Duration::from_secs(1);

pub struct Pace {
    /// When all that it has sent so far was due.
    due: Instant,
}

impl Pace {
    pub fn new() -> Self {
        Self { due: Instant::now() }
    }

    pub fn note(&mut self, bytes: usize, is_answer: bool) {
        let weight = bytes.max(MIN_MESSAGE_BYTES) * if is_answer { 1 } else { UNASKED_WEIGHT };
        let time = Duration::from_secs_f64(weight as f64 / BYTES_A_SECOND);
        self.due = self.due.max(Instant::now()) + time;
    }

    /// How long to wait before passing on what was noted.
    pub fn delay(&self) -> Duration {
        self.due.saturating_duration_since(Instant::now() + BURST)
    }

    pub fn delayed<T>(&self, value: T) -> impl Future<Output = T> + use<T> {
        let delay = self.delay();
        async move {
            if !delay.is_zero() {
                tokio::time::sleep(delay).await;
            }
            value
        }
    }
}
