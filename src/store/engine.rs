//! The two databases that a store can live in, behind one face.

use std::fmt::{self, Display};
use std::sync::Arc;

use super::postgres::Postgres;
use super::sql::Tx;
use super::sqlite::Sqlite;
use ctxfs_core::error::Result;
use ctxfs_core::node::NodeId;
use ctxfs_core::reports::{EngineKind, StoreHealth};

/// A server does not say how much room it has, and refuses a write when there is none.
const UNKNOWN_FREE_BYTES: u64 = 1 << 40;
/// What its disk is taken to hold, where a bound is a share of that.
const ASSUMED_DISK_BYTES: u64 = 100_000_000_000;

pub enum Engine {
    Sqlite(Sqlite),
    Postgres(Arc<Postgres>),
}

/// What a transaction needs to itself. One that needs several names them in this order.
#[derive(Clone, Copy)]
pub enum WriteLock<'a> {
    NewSpace,
    Space(i64),
    Chain(&'a str),
    Locks(NodeId),
}

/// Daemons of different releases share a database, so these words never change.
impl Display for WriteLock<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NewSpace => f.write_str("new space"),
            Self::Space(id) => write!(f, "space {id}"),
            Self::Chain(agent) => write!(f, "chain {agent}"),
            Self::Locks(file) => write!(f, "locks {}", file.0),
        }
    }
}

impl Engine {
    /// The database, if other daemons may be using it too.
    pub fn shared(&self) -> Option<&Arc<Postgres>> {
        match self {
            Self::Sqlite(_) => None,
            Self::Postgres(postgres) => Some(postgres),
        }
    }

    /// Each statement sees all that was committed before it began.
    pub fn read<T>(&self, work: impl FnOnce(Tx) -> Result<T>) -> Result<T> {
        match self {
            Self::Sqlite(sqlite) => sqlite.read(work),
            Self::Postgres(postgres) => work(Tx::Pool(postgres)),
        }
    }

    /// The same, for a row or two.
    pub fn glance<T>(&self, work: impl FnOnce(Tx) -> Result<T>) -> Result<T> {
        match self {
            Self::Sqlite(sqlite) => sqlite.glance(work),
            Self::Postgres(postgres) => work(Tx::Pool(postgres)),
        }
    }

    /// Commits all of `work`, or none of it. An attempt that came to nothing may be repeated, so
    /// `work` changes nothing outside the transaction.
    pub fn write<T>(&self, locks: &[WriteLock], work: impl FnMut(Tx) -> Result<T>) -> Result<T> {
        match self {
            // Its one writer holds every lock.
            Self::Sqlite(sqlite) => sqlite.write(work),
            Self::Postgres(postgres) => postgres.write(locks, work),
        }
    }

    pub fn has_free_bytes(&self, bytes: u64) -> Result<bool> {
        self.sqlite().map_or(Ok(true), |sqlite| sqlite.has_free_bytes(bytes))
    }

    pub fn free_bytes(&self) -> Result<u64> {
        self.sqlite().map_or(Ok(UNKNOWN_FREE_BYTES), Sqlite::free_bytes)
    }

    pub fn disk_bytes(&self) -> u64 {
        self.sqlite().map_or(ASSUMED_DISK_BYTES, Sqlite::disk_bytes)
    }

    /// Whoever is about to write much calls this first, and so waits for the disk in others' place.
    pub fn keep_pace(&self) {
        self.sqlite().inspect(|sqlite| sqlite.keep_pace());
    }

    /// If `work` finds the disk full, it is repeated with more of the reserve, down to `floor` bytes.
    pub fn with_reserve<T>(&self, floor: u64, mut work: impl FnMut() -> Result<T>) -> Result<T> {
        match self.sqlite() {
            Some(sqlite) => sqlite.with_reserve(floor, work),
            None => work(),
        }
    }

    /// Wipes the bytes of deleted rows. On a server, that is for its administrator to do.
    pub fn scrub(&self) -> Result<()> {
        self.sqlite().map_or(Ok(()), Sqlite::scrub)
    }

    /// A server has synced each commit by the time that it answers.
    pub fn sync(&self) -> Result<()> {
        self.sqlite().map_or(Ok(()), Sqlite::sync)
    }

    pub fn settle(&self) -> Result<()> {
        self.sqlite().map_or(Ok(()), Sqlite::settle)
    }

    pub fn health(&self) -> StoreHealth {
        let engine =
            if self.sqlite().is_some() { EngineKind::Sqlite } else { EngineKind::Postgres };
        let (since, error) = self.shared().and_then(|postgres| postgres.outage()).unzip();
        StoreHealth { engine, available: error.is_none(), since, error }
    }

    fn sqlite(&self) -> Option<&Sqlite> {
        match self {
            Self::Sqlite(sqlite) => Some(sqlite),
            Self::Postgres(_) => None,
        }
    }
}
