//! How long `stat` waits for conversions. The wait holds one of the mount's threads, so it is
//! limited.

use std::thread;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::oneshot::Receiver;
use tokio::sync::oneshot::error::TryRecvError;

const MAX_WAIT: Duration = Duration::from_secs(1);
/// For all the waits of a period together.
const BUDGET: Duration = Duration::from_secs(5);
const PERIOD: Duration = Duration::from_secs(60);
const POLL: Duration = Duration::from_millis(2);

#[derive(Default)]
pub struct WaitBudget(Mutex<Spent>);

#[derive(Default)]
struct Spent {
    time: Duration,
    since: Option<Instant>,
}

impl WaitBudget {
    /// Does nothing while another thread waits, or once the budget is spent.
    pub fn wait_for<T>(&self, start: impl FnOnce() -> Receiver<T>) {
        let Some(mut spent) = self.0.try_lock() else { return };
        let began = Instant::now();
        if spent.since.is_none_or(|since| since.elapsed() > PERIOD) {
            *spent = Spent { time: Duration::ZERO, since: Some(began) };
        }
        let limit = BUDGET.saturating_sub(spent.time).min(MAX_WAIT);
        if limit.is_zero() {
            return;
        }
        let mut outcome = start();
        while matches!(outcome.try_recv(), Err(TryRecvError::Empty)) && began.elapsed() < limit {
            thread::sleep(POLL);
        }
        spent.time += began.elapsed();
    }
}
