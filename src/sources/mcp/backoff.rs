//! How long to leave a server alone after it failed.

use std::time::{Duration, Instant};

use ctxfs_core::error::Error;

const FIRST: Duration = Duration::from_millis(500);
const LONGEST: Duration = Duration::from_secs(30);
/// An instance that ran for this long was healthy, so the count starts again.
const HEALTHY_UPTIME: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct Backoff {
    /// In a row.
    pub failures: u32,
    /// What went wrong last.
    pub why: Option<Error>,
    until: Option<Instant>,
}

impl Backoff {
    /// The first failure costs no wait.
    pub fn note(&mut self, ran_for: Duration, why: Error) {
        self.failures = if ran_for < HEALTHY_UPTIME { self.failures + 1 } else { 1 };
        self.why = Some(why);
        let doublings = self.failures.checked_sub(2);
        self.until = doublings.map(|n| Instant::now() + LONGEST.min(FIRST * (1 << n.min(16))));
    }

    pub fn remaining(&self) -> Duration {
        self.until.map(|until| until.saturating_duration_since(Instant::now())).unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_wait_doubles_up_to_a_limit_and_a_sound_run_ends_it() {
        let mut backoff = Backoff::default();
        let mut halves_after = |ran_for| {
            backoff.note(ran_for, Error::io("it stopped"));
            backoff.remaining().as_millis().div_ceil(500)
        };
        assert_eq!([Duration::ZERO; 9].map(&mut halves_after), [0, 1, 2, 4, 8, 16, 32, 60, 60]);
        assert_eq!(halves_after(HEALTHY_UPTIME), 0);
    }
}
