//! A run's clocks, tokens and status, and whether it must stop. A plain mount has them too.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::SetOnce;

use crate::replay::Replay;
use crate::transcript::Transcript;
use crate::trees::status::Status;
use ctxfs_core::run::{Cause, Kind, Stop, Timeouts};
use ctxfs_core::secret::Secrets;
use ctxfs_core::wording::{duration, one_line};

const MAX_STATUS_BYTES: usize = 200;
/// A deadline is looked at no more often than this.
const LEAST_WAIT: Duration = Duration::from_millis(20);

pub struct RunState {
    /// `None` for a view that is not a run's.
    pub kind: Option<Kind>,
    pub task: Option<String>,
    pub replay: Option<Replay>,
    pub status: Arc<Status>,
    pub output: Mutex<Transcript>,
    began: Instant,
    clock: Mutex<Clock>,
    tokens: AtomicU64,
    cost: Mutex<Option<f64>>,
    stop: SetOnce<Stop>,
}

/// It stands still while a person is awaited.
struct Clock {
    counted: Duration,
    since: Instant,
    last_active: Duration,
    calls: usize,
    waits: usize,
}

/// Lasts as long as a call, or a wait for a person.
pub struct ClockGuard(Arc<RunState>, fn(&mut Clock) -> &mut usize);

impl Clock {
    fn now(&mut self) -> Duration {
        let since = std::mem::replace(&mut self.since, Instant::now());
        if self.waits == 0 {
            self.counted += self.since - since;
        }
        if self.calls > 0 {
            self.last_active = self.counted;
        }
        self.counted
    }
}

impl RunState {
    pub fn new(kind: Option<Kind>, task: Option<String>) -> Self {
        let began = Instant::now();
        let zero = Duration::ZERO;
        let clock = Clock { counted: zero, since: began, last_active: zero, calls: 0, waits: 0 };
        Self {
            kind,
            task,
            replay: None,
            status: Status::new(),
            output: Mutex::default(),
            began,
            clock: clock.into(),
            tokens: 0.into(),
            cost: Mutex::default(),
            stop: SetOnce::new(),
        }
    }

    /// Masked and short, for a person.
    pub fn status_line(&self, secrets: &Secrets) -> String {
        one_line(&secrets.mask(&self.status.line()), MAX_STATUS_BYTES)
    }

    pub fn age(&self) -> Duration {
        self.began.elapsed()
    }

    /// All that the model has reported for this run, input and output.
    pub fn tokens(&self) -> u64 {
        self.tokens.load(Relaxed)
    }

    pub fn add_tokens(&self, tokens: u64) {
        _ = self.tokens.try_update(Relaxed, Relaxed, |used| Some(used.saturating_add(tokens)));
    }

    /// `None` until a turn has had a price.
    pub fn cost(&self) -> Option<f64> {
        *self.cost.lock()
    }

    pub fn add_cost(&self, cost: f64) {
        *self.cost.lock().get_or_insert_default() += cost;
    }

    /// For when the command starts. What went before does not count towards its timeouts.
    pub fn start_clock(&self) {
        let mut clock = self.clock.lock();
        clock.since = Instant::now();
        clock.counted = Duration::ZERO;
        clock.last_active = Duration::ZERO;
    }

    /// Notes a sign of life.
    pub fn touch(&self) {
        let mut clock = self.clock.lock();
        clock.last_active = clock.now();
    }

    /// The run is not idle meanwhile.
    pub fn busy(self: &Arc<Self>) -> ClockGuard {
        self.guard(|clock| &mut clock.calls)
    }

    pub fn awaiting_person(self: &Arc<Self>) -> ClockGuard {
        self.guard(|clock| &mut clock.waits)
    }

    fn guard(self: &Arc<Self>, count: fn(&mut Clock) -> &mut usize) -> ClockGuard {
        let mut clock = self.clock.lock();
        clock.now();
        *count(&mut clock) += 1;
        ClockGuard(self.clone(), count)
    }

    pub fn is_waiting_for_person(&self) -> bool {
        self.clock.lock().waits > 0
    }

    /// Has the run ended. The first cause is the one that counts.
    pub fn stop(&self, cause: Cause, why: String) {
        _ = self.stop.set(Stop { cause, why });
    }

    pub fn stopped(&self) -> Option<&Stop> {
        self.stop.get()
    }

    /// Returns when the run has to end.
    pub async fn watch(&self, timeouts: Timeouts) -> &Stop {
        loop {
            let Some(left) = self.check(timeouts) else { return self.stop.wait().await };
            if let Ok(stop) = tokio::time::timeout(left.max(LEAST_WAIT), self.stop.wait()).await {
                return stop;
            }
        }
    }

    /// Gives the least time that is left.
    fn check(&self, Timeouts { total, idle }: Timeouts) -> Option<Duration> {
        let mut clock = self.clock.lock();
        let now = clock.now();
        let limits = [
            (total, now, Cause::Timeout, "it reached its timeout of"),
            (idle, now - clock.last_active, Cause::Idle, "it had no output, command or call for"),
        ];
        let left = limits.into_iter().filter_map(|(limit, used, cause, words)| {
            if used >= limit? {
                self.stop(cause, format!("{words} {}", duration(limit?)));
            }
            Some(limit?.saturating_sub(used))
        });
        left.min()
    }
}

impl Drop for ClockGuard {
    fn drop(&mut self) {
        let mut clock = self.0.clock.lock();
        clock.now();
        *self.1(&mut clock) -= 1;
    }
}
