//! The PostgreSQL engine. Transactions take turns through advisory locks, and are tried again
//! when a connection breaks before they commit.

mod connection;
mod dial;
mod format;
mod pool;
mod presence;
mod runtime;
mod values;

use std::fmt::Display;
use std::sync::{Arc, Weak};
use std::thread;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use sha2::{Digest, Sha256};

pub use self::connection::Connection;
use self::connection::Receipt;
use self::dial::{Dialer, Fault};
use self::pool::Pool;
pub use self::presence::NotificationHandler;
use self::presence::Presence;
pub use self::values::cell;
use super::engine::WriteLock;
use super::sql::{Param, Tx, params};
use ctxfs_config::Database;
use ctxfs_core::error::{Cause, Context, Error, Result};
use ctxfs_core::secret::Secrets;

/// How long to wait for an answer, or for a database that has gone to come back.
const TIMEOUT: Duration = Duration::from_secs(10);
/// How long to wait behind other transactions.
const LONGEST_QUEUE: Duration = Duration::from_secs(60);
const PAUSE: Duration = Duration::from_millis(50);
/// After the database was away, every daemon gets this long to return before it counts as dead.
const TIME_TO_RETURN: Duration = Duration::from_secs(5);

pub struct Postgres {
    dialer: Arc<Dialer>,
    pool: Pool,
    presence: Presence,
}

/// The number of an advisory lock.
fn key(name: impl Display) -> i64 {
    let hash = Sha256::digest(format!("ctxfs {name}"));
    hash[..8].iter().fold(0, |number, &byte| number << 8 | i64::from(byte))
}

/// Its daemon holds it, shared, for as long as it is connected.
fn life_key(daemon: &str) -> i64 {
    key(format_args!("daemon {daemon}"))
}

/// Every daemon holds it shared, and a migration alone.
fn use_key() -> i64 {
    key("in use")
}

impl Postgres {
    pub fn open(database: &Database, daemon: &str, secrets: &Secrets) -> Result<Arc<Self>> {
        let dialer = Arc::new(Dialer::new(database, daemon, secrets)?);
        let presence = Self::prepare(&dialer).and_then(|_| Presence::join(dialer.clone()));
        let presence = presence.context(|| format!("cannot open the store {dialer}"))?;
        Ok(Arc::new(Self { dialer, pool: Pool::default(), presence }))
    }

    /// A connection that keeps every daemon out while it lasts.
    pub fn alone(database: &Database) -> Result<Connection> {
        let dialer = Dialer::new(database, "", &Secrets::default())?;
        let alone = || {
            let connection = Self::prepare(&dialer)?;
            // It waits, since the server notices a daemon's end only a moment later.
            connection.script(&format!("SELECT pg_advisory_lock({})", use_key())).map_err(
                |error| {
                    let advice = "a daemon is using it; run `ctxfs stop` on every host";
                    if connection.fault() == Some(Fault::Busy) {
                        Error::invalid(advice)
                    } else {
                        error
                    }
                },
            )?;
            connection.script("SET idle_in_transaction_session_timeout = 0")?;
            Ok::<_, Error>(connection)
        };
        alone().context(|| format!("cannot open the store {dialer}"))
    }

    /// Signs in, looks at the format, and changes nothing. Gives the database's name and place.
    pub fn probe(database: &Database) -> Result<String> {
        let dialer = Dialer::new(database, "", &Secrets::default())?;
        let checked =
            Connection::open(&dialer, 0).and_then(|connection| format::FORMAT.check(&connection));
        checked.context(|| format!("cannot open the store {dialer}"))?;
        Ok(dialer.to_string())
    }

    fn prepare(dialer: &Dialer) -> Result<Connection> {
        let connection = Connection::open(dialer, 0)?;
        format::FORMAT.prepare(&connection)?;
        Ok(connection)
    }

    pub fn daemon(&self) -> &str {
        &self.dialer.daemon
    }

    pub fn listen(&self, handler: Weak<dyn NotificationHandler>) {
        self.presence.listen(handler);
    }

    /// Returns once the handler has been told of all that was committed before this call.
    pub fn catch_up(&self) -> Result<()> {
        self.presence.catch_up()
    }

    /// Waits out a short absence of the database.
    pub fn is_reachable(&self) -> bool {
        self.presence.await_database(Instant::now()).is_ok()
    }

    /// Since when the database has been away, and why.
    pub fn outage(&self) -> Option<(Timestamp, String)> {
        self.presence.outage()
    }

    /// If so, it stays so until `tx` ends.
    pub fn is_dead(&self, tx: Tx, daemon: &str) -> Result<bool> {
        if daemon == self.daemon() || self.presence.returned_within(TIME_TO_RETURN) {
            return Ok(false);
        }
        let sql = "SELECT 1 WHERE now() > pg_postmaster_start_time() + ?2 * INTERVAL '1 second'
                   AND pg_try_advisory_xact_lock(?1)";
        tx.exists(sql, params![life_key(daemon), TIME_TO_RETURN.as_secs()])
    }

    /// For a statement that changes nothing.
    pub fn query(&self, sql: &str, params: &[Param]) -> Result<Vec<tokio_postgres::Row>> {
        self.persist(|connection| connection.query(sql, params))
    }

    pub fn write<T>(
        &self,
        locks: &[WriteLock],
        mut work: impl FnMut(Tx) -> Result<T>,
    ) -> Result<T> {
        let began = Instant::now();
        loop {
            let (value, unanswered) = self.persist(|connection| {
                connection.begin(locks.iter().map(key))?;
                Ok((work(Tx::Postgres(connection))?, connection.commit()?))
            })?;
            let Some(receipt) = unanswered else { return Ok(value) };
            let in_doubt = |why| {
                Error::new(
                    libc::ETIMEDOUT,
                    format!("the change may or may not have been saved: {why}"),
                )
                .because(Cause::CommitInDoubt)
            };
            if self.was_applied(receipt).map_err(in_doubt)? {
                return Ok(value);
            }
            if began.elapsed() > TIMEOUT {
                return Err(Error::io("the connection to the store's database keeps breaking"));
            }
        }
    }

    fn was_applied(&self, receipt: Receipt) -> Result<bool> {
        self.persist(|connection| {
            // That transaction holds this lock until it has ended, one way or the other.
            connection.query("SELECT pg_advisory_xact_lock(?1)", params![receipt.connection])?;
            let sql = "SELECT 1 FROM receipts WHERE link = ?1 AND serial = ?2";
            Tx::Postgres(connection).exists(sql, params![receipt.connection, receipt.serial])
        })
    }

    /// Repeats `attempt` for as long as another try has a chance.
    fn persist<T>(&self, mut attempt: impl FnMut(&Connection) -> Result<T>) -> Result<T> {
        let began = Instant::now();
        loop {
            let mut lease = self.pool.lease(began + LONGEST_QUEUE)?;
            let era = self.presence.await_database(began)?;
            let (outcome, fault) = match lease.connection(&self.dialer, era) {
                Ok(connection) => (attempt(connection), connection.fault()),
                Err(error) => (Err(error), Some(Fault::Lost)),
            };
            drop(lease);
            let Err(error) = &outcome else { return outcome };
            match fault {
                Some(Fault::Busy) if began.elapsed() < LONGEST_QUEUE => {}
                Some(Fault::Lost) if began.elapsed() < TIMEOUT => thread::sleep(PAUSE),
                Some(Fault::Lost) => return Err(self.presence.give_up(era, error)),
                Some(Fault::Busy) | None => return outcome,
            }
        }
    }
}
