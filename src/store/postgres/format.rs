//! The format of a store on PostgreSQL: making it, and migrating it.

use super::connection::Connection;
use super::dial::Fault;
use super::{key, use_key};
use crate::sql::{SCHEMA, Tx, params};
use ctxfs_core::error::{Cause, Context, Error, Result};

const OWN_TABLES: &str = include_str!("../../../schemas/postgres.sql");
/// Each is as long as the server's wait for a lock.
const TRIES: usize = 20;
const CANNOT_CREATE: &str = "cannot make its tables";

pub struct Format<'a> {
    /// The first leads from version 1 to 2, and so on. Once released, a step never changes.
    pub migrations: &'a [&'a str],
}

pub const FORMAT: Format = Format {
    migrations: &[
        include_str!("../../../schemas/migrations/expiries.sql"),
        concat!(
            include_str!("../../../schemas/migrations/bounds.sql"),
            "ALTER TABLE staged
             ADD COLUMN daemon TEXT NOT NULL DEFAULT current_setting('ctxfs.daemon');"
        ),
        include_str!("../../../schemas/migrations/runs.sql"),
        include_str!("../../../schemas/migrations/marks.sql"),
    ],
};

impl Format<'_> {
    /// Makes or migrates the tables, once, however many daemons start together. With tables of
    /// this version, it needs no right but to read.
    pub fn prepare(&self, connection: &Connection) -> Result<()> {
        let lock = format!("BEGIN; SELECT pg_advisory_xact_lock({})", key("format"));
        let mut tries = 1..TRIES;
        while let Err(error) = connection.script(&lock) {
            if connection.fault() != Some(Fault::Busy) || tries.next().is_none() {
                return Err(error);
            }
            connection.script("ROLLBACK")?;
        }
        match self.check(connection)? {
            None => create(connection, self.version()).context(|| CANNOT_CREATE)?,
            Some(found) => self.migrate(connection, found)?,
        }
        connection.script("COMMIT")
    }

    /// Gives the version of the tables, if it is a known one, or `None` if they can be made.
    pub fn check(&self, connection: &Connection) -> Result<Option<usize>> {
        let tx = Tx::Postgres(connection);
        match (version(tx)?, self.version()) {
            (None, _) => check_can_create(tx).context(|| CANNOT_CREATE).map(|()| None),
            (Some(found), known) if found > known => Err(Error::invalid(format!(
                "a newer ctxfs wrote it (format {found}; this one knows {known}); \
                 upgrade ctxfs to use it"
            ))
            .because(Cause::StoreTooNew)),
            (found, _) => Ok(found),
        }
    }

    fn version(&self) -> usize {
        1 + self.migrations.len()
    }

    fn migrate(&self, connection: &Connection, found: usize) -> Result<()> {
        // A daemon that knows only the old format would damage the new one.
        let alone = "SELECT 1 WHERE pg_try_advisory_xact_lock(?1)";
        if found < self.version() && !Tx::Postgres(connection).exists(alone, params![use_key()])? {
            return Err(Error::invalid(
                "it needs migrating, and an older ctxfs is using it; run `ctxfs stop` on every host",
            ));
        }
        for (step, to) in self.migrations.iter().zip(2..).filter(|&(_, to)| to > found) {
            connection
                .script(&format!("{} UPDATE format SET version = {to}", translated(step)))
                .context(|| format!("cannot migrate it to format {to}"))?;
        }
        Ok(())
    }
}

fn version(tx: Tx) -> Result<Option<usize>> {
    let sql = "SELECT 1 FROM pg_tables WHERE schemaname = 'ctxfs' AND tablename = 'format'";
    if !tx.exists(sql, &[])? {
        return Ok(None);
    }
    let version = tx.first("SELECT version FROM ctxfs.format", &[], |row| row.int(0))?;
    version.map(Some).ok_or_else(|| Error::io("it is damaged: its table `format` is empty"))
}

fn check_can_create(tx: Tx) -> Result<()> {
    if !tx
        .exists("SELECT 1 WHERE current_setting('server_encoding') IN ('UTF8', 'SQL_ASCII')", &[])?
    {
        return Err(Error::invalid("create the database with ENCODING 'UTF8'"));
    }
    let sql = "SELECT 1 WHERE COALESCE(
                   (SELECT has_schema_privilege(oid, 'CREATE')
                    FROM pg_namespace WHERE nspname = 'ctxfs'),
                   has_database_privilege(current_database(), 'CREATE'))";
    if !tx.exists(sql, &[])? {
        return Err(Error::denied(
            "permission denied to this role; docs/guide/fleet.md has the grants",
        ));
    }
    Ok(())
}

fn create(connection: &Connection, version: usize) -> Result<()> {
    // An administrator may have made it, for a role that cannot.
    if !Tx::Postgres(connection)
        .exists("SELECT 1 FROM pg_namespace WHERE nspname = 'ctxfs'", &[])?
    {
        connection.script("CREATE SCHEMA ctxfs")?;
    }
    let shared_tables = translated(SCHEMA);
    connection
        .script(&format!("{shared_tables} {OWN_TABLES} INSERT INTO format VALUES ({version})"))
}

/// From SQLite's types to PostgreSQL's.
fn translated(sql: &str) -> String {
    sql.replace("INTEGER PRIMARY KEY", "BIGINT GENERATED BY DEFAULT AS IDENTITY PRIMARY KEY")
        .replace(" WITHOUT ROWID", "")
        .replace(" BLOB", " BYTEA")
        .replace(" TEXT", " TEXT COLLATE \"C\"")
}
