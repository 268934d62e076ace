//! Bounds how often a wrong token, code or link can be tried.

use std::collections::{HashMap, HashSet};
use std::net::{IpAddr, Ipv6Addr};
use std::time::{Duration, Instant};

use axum::http::StatusCode;
use parking_lot::Mutex;

use super::Peer;
use crate::reply::Problem;
use ctxfs_core::error::Result;

const MAX_FAILURES: usize = 20;
const WINDOW: Duration = Duration::from_secs(60);
const MAX_REMEMBERED: usize = 10_000;

#[derive(Default)]
pub struct Throttle {
    /// The hashes of secrets that have worked. A stranger's guesses must not lock their holders
    /// out, and behind a proxy all have one address.
    proven: Mutex<HashSet<String>>,
    /// By address. Its lock lets one unproven secret be checked at a time.
    failures: tokio::sync::Mutex<HashMap<Option<IpAddr>, Failures>>,
}

struct Failures {
    since: Instant,
    /// By hash, so that a client which keeps trying a revoked token holds up only itself.
    times: HashMap<String, usize>,
}

impl Throttle {
    /// `check` gives `None` for a secret that is wrong.
    pub async fn attempt<T>(
        &self,
        peer: Option<Peer>,
        hash: &str,
        check: impl Future<Output = Result<Option<T>>>,
    ) -> Result<Option<T>, Problem> {
        if self.proven.lock().contains(hash) {
            let found = check.await?;
            if found.is_none() {
                self.proven.lock().remove(hash);
            }
            return Ok(found);
        }
        let address = peer.map(|peer| network(peer.remote));
        let mut failures = self.failures.lock().await;
        failures.retain(|_, it| it.since.elapsed() < WINDOW);
        let is_over = |it: &Failures| {
            it.times.len() >= MAX_FAILURES || it.times.get(hash) >= Some(&MAX_FAILURES)
        };
        if failures.len() >= MAX_REMEMBERED || failures.get(&address).is_some_and(is_over) {
            return Err(Problem::new(
                StatusCode::TOO_MANY_REQUESTS,
                "there have been too many failed sign-ins; wait a minute",
            ));
        }
        let found = check.await?;
        if found.is_none() {
            let own = failures
                .entry(address)
                .or_insert_with(|| Failures { since: Instant::now(), times: HashMap::new() });
            *own.times.entry(hash.to_owned()).or_default() += 1;
        } else if let mut proven = self.proven.lock()
            && proven.len() < MAX_REMEMBERED
        {
            proven.insert(hash.to_owned());
        }
        Ok(found)
    }
}

/// One host has a whole /64 to choose from.
fn network(address: IpAddr) -> IpAddr {
    match address {
        IpAddr::V6(ip) => Ipv6Addr::from_bits(ip.to_bits() >> 64 << 64).into(),
        other => other,
    }
}
