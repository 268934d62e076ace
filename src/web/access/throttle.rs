//! Bounds how often a wrong token, code or link can be tried.

use std::collections::{HashMap, HashSet};
use std::net::{IpAddr, Ipv6Addr};
use std::time::{Duration, Instant};

use axum::http::StatusCode;
use parking_lot::Mutex;

use super::Peer;
use crate::reply::Problem;
use ctxfs_core::error::Result;

const MAX_FAILURES: u32 = 20;
const WINDOW: Duration = Duration::from_secs(60);
const MAX_REMEMBERED: usize = 10_000;

#[derive(Default)]
pub struct Throttle(Mutex<State>);

#[derive(Default)]
struct State {
    /// By address: when the count began, and the failures, with the attempts that are under way.
    failures: HashMap<Option<IpAddr>, (Instant, u32)>,
    /// The hashes of secrets that have worked. A stranger's guesses must not lock their holders
    /// out, and behind a proxy all have one address.
    proven: HashSet<String>,
}

impl Throttle {
    /// `check` gives `None` for a secret that is wrong.
    pub async fn attempt<T>(
        &self,
        peer: Option<Peer>,
        hash: &str,
        check: impl Future<Output = Result<Option<T>>>,
    ) -> Result<Option<T>, Problem> {
        let address = peer.map(|peer| network(peer.remote));
        let is_counted = self.begin(address, hash)?;
        let found = check.await;
        let mut state = self.0.lock();
        if let Ok(None) = found {
            state.proven.remove(hash);
            return Ok(None);
        }
        if let Some((_, count)) = state.failures.get_mut(&address).filter(|_| is_counted) {
            *count = count.saturating_sub(1);
        }
        if found.is_ok() && state.proven.len() < MAX_REMEMBERED {
            state.proven.insert(hash.to_owned());
        }
        Ok(found?)
    }

    /// Says whether the attempt counts.
    fn begin(&self, address: Option<IpAddr>, hash: &str) -> Result<bool, Problem> {
        let mut state = self.0.lock();
        if state.proven.contains(hash) {
            return Ok(false);
        }
        state.failures.retain(|_, (since, count)| *count > 0 && since.elapsed() < WINDOW);
        let is_full = state.failures.len() >= MAX_REMEMBERED;
        if is_full || state.failures.get(&address).is_some_and(|(_, count)| *count >= MAX_FAILURES)
        {
            return Err(Problem::new(
                StatusCode::TOO_MANY_REQUESTS,
                "there have been too many failed sign-ins; wait a minute",
            ));
        }
        state.failures.entry(address).or_insert((Instant::now(), 0)).1 += 1;
        Ok(true)
    }
}

/// One host has a whole /64 to choose from.
fn network(address: IpAddr) -> IpAddr {
    match address {
        IpAddr::V6(ip) => Ipv6Addr::from_bits(ip.to_bits() >> 64 << 64).into(),
        other => other,
    }
}
