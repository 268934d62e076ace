//! The connections that transactions and queries take turns with.

use std::time::Instant;

use parking_lot::{Condvar, Mutex};

use super::connection::Connection;
use super::dial::Dialer;
use ctxfs_core::error::{Error, Result};

const MAX_CONNECTIONS: usize = 12;

#[derive(Default)]
pub struct Pool {
    state: Mutex<State>,
    freed: Condvar,
}

#[derive(Default)]
struct State {
    idle: Vec<Connection>,
    taken: usize,
}

/// The right to one connection.
pub struct Lease<'a> {
    pool: &'a Pool,
    connection: Option<Connection>,
}

impl Pool {
    pub fn lease(&self, deadline: Instant) -> Result<Lease<'_>> {
        let mut state = self.state.lock();
        let is_full = |state: &mut State| state.taken == MAX_CONNECTIONS;
        self.freed.wait_while_until(&mut state, is_full, deadline);
        if is_full(&mut state) {
            return Err(Error::new(libc::EBUSY, "the store's database is overloaded; try again"));
        }
        state.taken += 1;
        Ok(Lease { pool: self, connection: state.idle.pop() })
    }
}

impl Lease<'_> {
    /// A connection from before the last outage may lead nowhere, and is not tried.
    pub fn connection(&mut self, dialer: &Dialer, era: u64) -> Result<&Connection> {
        let kept = self.connection.take().filter(|connection| connection.era == era);
        Ok(self.connection.insert(kept.map_or_else(|| Connection::open(dialer, era), Ok)?))
    }
}

impl Drop for Lease<'_> {
    fn drop(&mut self) {
        let connection = self.connection.take().filter(Connection::reset);
        let mut state = self.pool.state.lock();
        state.idle.extend(connection);
        state.taken -= 1;
        self.pool.freed.notify_one();
    }
}
