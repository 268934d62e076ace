//! The SQLite engine: one writer, a pool of readers, and a write-ahead log.
//!
//! A commit reaches the log without an `fsync`, so it survives the daemon's death but not yet a
//! power cut. [`Sqlite::sync`] then syncs the log without holding up the writer.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::Duration;

use parking_lot::Mutex;
use rusqlite::{Connection, ErrorCode};

use super::sql::Tx;
use crate::error::{Context, Error, Result};

const FORMAT: i64 = 1;
const SCHEMA: &str = include_str!("../../schemas/store.sql");
const IDLE_READERS: usize = 8;

pub struct Sqlite {
    path: PathBuf,
    readers: Mutex<Vec<Connection>>,
    writer: Mutex<Connection>,
    /// SQLite holds no lock on the log, so a second descriptor cannot release one.
    log: File,
}

impl Sqlite {
    pub fn open(path: &Path) -> Result<Self> {
        Self::open_or_create(path).context(|| format!("cannot open the store {}", path.display()))
    }

    fn open_or_create(path: &Path) -> Result<Self> {
        let writer = connect(path)?;
        let format: i64 = writer.pragma_query_value(None, "user_version", |row| row.get(0))?;
        if format > FORMAT {
            return Err(Error::invalid("a newer ctxfs wrote it; upgrade ctxfs to use it"));
        }
        writer.execute_batch(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;
             PRAGMA wal_autocheckpoint = 8000; PRAGMA journal_size_limit = 67108864;",
        )?;
        if format == 0 {
            writer.execute_batch(&format!(
                "BEGIN; {SCHEMA} PRAGMA user_version = {FORMAT}; COMMIT"
            ))?;
        }
        let mut log = path.as_os_str().to_owned();
        log.push("-wal");
        let log = File::open(log)?;
        if let Some(folder) = path.parent() {
            File::open(folder)?.sync_all()?;
        }
        Ok(Self {
            path: path.to_owned(),
            readers: Mutex::default(),
            writer: Mutex::new(writer),
            log,
        })
    }

    /// Each statement sees all that was committed before it began.
    pub fn read<T>(&self, work: impl FnOnce(Tx) -> Result<T>) -> Result<T> {
        let idle = self.readers.lock().pop();
        let reader = idle.map_or_else(|| connect(&self.path), Ok)?;
        let result = work(Tx(&reader));
        let mut readers = self.readers.lock();
        if readers.len() < IDLE_READERS {
            readers.push(reader);
        }
        result
    }

    /// Commits all of `work`, or none of it.
    pub fn write<T>(&self, work: impl FnOnce(Tx) -> Result<T>) -> Result<T> {
        let writer = self.writer.lock();
        let tx = Tx(&writer);
        tx.run("BEGIN IMMEDIATE", &[])?;
        let _rollback = RollbackUnlessCommitted(&writer);
        let value = work(tx)?;
        tx.run("COMMIT", &[])?;
        Ok(value)
    }

    pub fn sync(&self) -> Result<()> {
        self.log.sync_data().context(|| "cannot sync the store")
    }
}

fn connect(path: &Path) -> Result<Connection> {
    let connection = Connection::open(path)?;
    connection.busy_timeout(Duration::from_secs(10))?;
    connection.set_prepared_statement_cache_capacity(128);
    Ok(connection)
}

struct RollbackUnlessCommitted<'a>(&'a Connection);

impl Drop for RollbackUnlessCommitted<'_> {
    fn drop(&mut self) {
        if !self.0.is_autocommit()
            && let Err(error) = self.0.execute_batch("ROLLBACK")
        {
            tracing::error!("cannot roll back: {error}");
        }
    }
}

impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Self {
        match error.sqlite_error_code() {
            Some(ErrorCode::DiskFull) => {
                Self::new(libc::ENOSPC, "the disk that holds the store is full; free some space")
            }
            _ => Self::io(format!("the store failed: {error}")),
        }
    }
}
