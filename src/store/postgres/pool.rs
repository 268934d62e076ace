//! The connections that transactions and queries take turns with.

use std::time::Instant;

use parking_lot::{Condvar, Mutex};

use super::dial::Dialer;
use super::link::Link;
use crate::error::{Error, Result};

const MAX_LINKS: usize = 12;

#[derive(Default)]
pub struct Pool {
    state: Mutex<State>,
    freed: Condvar,
}

#[derive(Default)]
struct State {
    idle: Vec<Link>,
    taken: usize,
}

/// The right to one connection.
pub struct Seat<'a> {
    pool: &'a Pool,
    link: Option<Link>,
}

impl Pool {
    pub fn seat(&self, deadline: Instant) -> Result<Seat<'_>> {
        let mut state = self.state.lock();
        let is_full = |state: &mut State| state.taken == MAX_LINKS;
        self.freed.wait_while_until(&mut state, is_full, deadline);
        if is_full(&mut state) {
            return Err(Error::new(libc::EBUSY, "the store's database is overloaded; try again"));
        }
        state.taken += 1;
        Ok(Seat { pool: self, link: state.idle.pop() })
    }
}

impl Seat<'_> {
    /// A connection from before the last outage may lead nowhere, and is not tried.
    pub fn link(&mut self, dialer: &Dialer, era: u64) -> Result<&Link> {
        let kept = self.link.take().filter(|link| link.era == era);
        Ok(self.link.insert(kept.map_or_else(|| Link::open(dialer, era), Ok)?))
    }
}

impl Drop for Seat<'_> {
    fn drop(&mut self) {
        let link = self.link.take().filter(Link::reset);
        let mut state = self.pool.state.lock();
        state.idle.extend(link);
        state.taken -= 1;
        self.pool.freed.notify_one();
    }
}
