//! Counts how often in a row each call has failed.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use ctxfs_config::RepeatLimit;

const MAX_STREAKS: usize = 4096;

/// Whose calls count together, and which call it is.
type Key = (u64, u64);

#[derive(Default)]
pub struct Streaks(Mutex<HashMap<Key, Streak>>);

struct Streak {
    failures: u64,
    latest: Instant,
}

impl Streaks {
    /// The failures so far, and how long they will still count.
    pub(super) fn get(&self, key: Key, window: Duration) -> Option<(u64, Duration)> {
        let all = self.0.lock();
        let streak = all.get(&key)?;
        Some((streak.failures, window.checked_sub(streak.latest.elapsed())?))
    }

    /// Gives the new count.
    pub(super) fn add(&self, key: Key, window: Duration) -> u64 {
        let mut all = self.0.lock();
        let earlier = all.remove(&key).filter(|streak| streak.latest.elapsed() < window);
        let failures = earlier.map_or(0, |streak| streak.failures) + 1;
        if all.len() >= MAX_STREAKS
            && let Some((&oldest, _)) = all.iter().min_by_key(|(_, streak)| streak.latest)
        {
            all.remove(&oldest);
        }
        all.insert(key, Streak { failures, latest: Instant::now() });
        failures
    }

    /// For when the cause of the failures may have been mended.
    pub fn clear_all(&self) {
        self.0.lock().clear();
    }

    pub(super) fn clear(&self, is_over: impl Fn(Key) -> bool) {
        self.0.lock().retain(|key, _| !is_over(*key));
    }
}

/// How a caller's failures are counted.
pub struct Repeats {
    pub streaks: Arc<Streaks>,
    /// Callers with the same scope count together.
    pub scope: u64,
    pub limit: RepeatLimit,
}
