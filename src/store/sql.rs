//! The little that the store's operations ask of a database.

use rusqlite::types::{Assign, ValueRef};
use rusqlite::{Connection, ToSql, params_from_iter};

use super::fleet::Notification;
use super::postgres::{self, Postgres};
use super::sqlite::sqlite_error;
use ctxfs_core::error::{Error, Result};

pub const SCHEMA: &str = include_str!("../../schemas/store.sql");

#[derive(Clone, Copy, Debug)]
pub enum Param<'a> {
    Null,
    Int(i64),
    Text(&'a str),
    Bytes(&'a [u8]),
}

/// The values for `?1`, `?2` and so on.
macro_rules! params {
    ($($value:expr),* $(,)?) => { &[$($crate::sql::Param::from($value)),*] };
}
pub(super) use params;

impl From<i64> for Param<'_> {
    fn from(value: i64) -> Self {
        Self::Int(value)
    }
}

impl From<u64> for Param<'_> {
    fn from(value: u64) -> Self {
        Self::Int(value.try_into().unwrap_or(i64::MAX))
    }
}

impl From<u32> for Param<'_> {
    fn from(value: u32) -> Self {
        Self::Int(value.into())
    }
}

impl From<bool> for Param<'_> {
    fn from(value: bool) -> Self {
        Self::Int(value.into())
    }
}

impl<'a> From<&'a str> for Param<'a> {
    fn from(value: &'a str) -> Self {
        Self::Text(value)
    }
}

impl<'a> From<&'a [u8]> for Param<'a> {
    fn from(value: &'a [u8]) -> Self {
        Self::Bytes(value)
    }
}

impl<T: Into<Self>> From<Option<T>> for Param<'_> {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}

impl ToSql for Param<'_> {
    fn to_sql(&self, slot: Assign) -> rusqlite::Result<()> {
        match *self {
            Self::Null => slot.assign_null(),
            Self::Int(value) => slot.assign_int(value),
            Self::Text(value) => slot.assign_transient_text(value),
            Self::Bytes(value) => slot.assign_transient_blob(value),
        }
    }
}

#[derive(Clone, Copy)]
pub enum Tx<'a> {
    Sqlite(&'a Connection),
    /// A transaction on PostgreSQL.
    Postgres(&'a postgres::Connection),
    /// PostgreSQL, for reading alone. Each statement may go over another connection.
    Pool(&'a Postgres),
}

impl Tx<'_> {
    /// Gives the number of rows changed.
    pub fn run(self, sql: &str, params: &[Param]) -> Result<usize> {
        match self {
            Self::Sqlite(sqlite) => Ok(sqlite
                .prepare_cached(sql)
                .map_err(sqlite_error)?
                .execute(params_from_iter(params))
                .map_err(sqlite_error)?),
            Self::Postgres(connection) => connection.execute(sql, params),
            Self::Pool(_) => unreachable!("a change needs a transaction"),
        }
    }

    /// Gives the `id` of the new row.
    pub fn insert(self, sql: &str, params: &[Param]) -> Result<i64> {
        if let Self::Sqlite(sqlite) = self {
            self.run(sql, params)?;
            return Ok(sqlite.last_insert_rowid());
        }
        self.first(&format!("{sql} RETURNING id"), params, |row| row.int(0))?
            .ok_or_else(|| damaged(0))
    }

    pub fn first<T>(
        self,
        sql: &str,
        params: &[Param],
        read: impl FnMut(Row) -> Result<T>,
    ) -> Result<Option<T>> {
        Ok(self.up_to(1, sql, params, read)?.pop())
    }

    pub fn all<T>(
        self,
        sql: &str,
        params: &[Param],
        read: impl FnMut(Row) -> Result<T>,
    ) -> Result<Vec<T>> {
        self.up_to(usize::MAX, sql, params, read)
    }

    pub fn exists(self, sql: &str, params: &[Param]) -> Result<bool> {
        Ok(self.first(sql, params, |_| Ok(()))?.is_some())
    }

    /// Whether daemons on other hosts may use this database, which then has `postgres.sql` too.
    pub fn is_shared(self) -> bool {
        !matches!(self, Self::Sqlite(_))
    }

    /// Those daemons hear it once this transaction has committed.
    pub fn notify(self, notification: impl FnOnce() -> Notification) {
        if let Self::Postgres(connection) = self {
            connection.notify(&serde_json::json!(notification()).to_string());
        }
    }

    fn up_to<T>(
        self,
        most: usize,
        sql: &str,
        params: &[Param],
        mut read: impl FnMut(Row) -> Result<T>,
    ) -> Result<Vec<T>> {
        let rows = match self {
            Self::Postgres(connection) => connection.query(sql, params)?,
            Self::Pool(pool) => pool.query(sql, params)?,
            Self::Sqlite(sqlite) => {
                let mut statement = sqlite.prepare_cached(sql).map_err(sqlite_error)?;
                let mut rows = statement.query(params_from_iter(params)).map_err(sqlite_error)?;
                let mut found = Vec::new();
                while found.len() < most
                    && let Some(row) = rows.next().map_err(sqlite_error)?
                {
                    found.push(read(Row::Sqlite(row))?);
                }
                return Ok(found);
            }
        };
        rows.iter().take(most).map(|row| read(Row::Postgres(row))).collect()
    }
}

#[derive(Clone, Copy)]
pub enum Row<'a> {
    Sqlite(&'a rusqlite::Row<'a>),
    Postgres(&'a tokio_postgres::Row),
}

impl<'a> Row<'a> {
    pub fn int<T: TryFrom<i64>>(self, column: usize) -> Result<T> {
        self.maybe_int(column)?.ok_or_else(|| damaged(column))
    }

    pub fn maybe_int<T: TryFrom<i64>>(self, column: usize) -> Result<Option<T>> {
        match self.cell(column)? {
            Param::Null => Ok(None),
            Param::Int(value) => T::try_from(value).map(Some).map_err(|_| damaged(column)),
            _ => Err(damaged(column)),
        }
    }

    pub fn bytes(self, column: usize) -> Result<&'a [u8]> {
        match self.cell(column)? {
            Param::Bytes(bytes) => Ok(bytes),
            Param::Text(text) => Ok(text.as_bytes()),
            _ => Err(damaged(column)),
        }
    }

    pub fn text(self, column: usize) -> Result<&'a str> {
        match self.cell(column)? {
            Param::Text(text) => Ok(text),
            _ => Err(damaged(column)),
        }
    }

    pub fn cell(self, column: usize) -> Result<Param<'a>> {
        let cell = match self {
            Self::Postgres(row) => postgres::cell(row, column),
            Self::Sqlite(row) => match row.get_ref(column).map_err(sqlite_error)? {
                ValueRef::Null => Some(Param::Null),
                ValueRef::Integer(value) => Some(Param::Int(value)),
                // A record that was tampered with need not be text, and `verify` has to read it.
                ValueRef::Text(text) => {
                    Some(str::from_utf8(text).map_or(Param::Bytes(text), Param::Text))
                }
                ValueRef::Blob(bytes) => Some(Param::Bytes(bytes)),
                ValueRef::Real(_) => None,
            },
        };
        cell.ok_or_else(|| damaged(column))
    }
}

fn damaged(column: usize) -> Error {
    Error::io(format!("the store is damaged: column {column} of a row holds an impossible value"))
}
