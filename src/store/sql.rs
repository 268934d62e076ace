//! The little that the store's operations ask of a database.

use rusqlite::types::Assign;
use rusqlite::{Connection, ToSql, params_from_iter};

use crate::error::{Error, Result};

#[derive(Clone, Copy)]
pub enum Param<'a> {
    Null,
    Int(i64),
    Text(&'a str),
    Bytes(&'a [u8]),
}

/// The values for `?1`, `?2` and so on.
macro_rules! params {
    ($($value:expr),* $(,)?) => { &[$($crate::store::sql::Param::from($value)),*] };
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
pub struct Tx<'a>(pub(super) &'a Connection);

impl Tx<'_> {
    /// Gives the number of rows changed.
    pub fn run(self, sql: &str, params: &[Param]) -> Result<usize> {
        Ok(self.0.prepare_cached(sql)?.execute(params_from_iter(params))?)
    }

    /// Gives the `id` of the new row.
    pub fn insert(self, sql: &str, params: &[Param]) -> Result<i64> {
        self.run(sql, params)?;
        Ok(self.0.last_insert_rowid())
    }

    pub fn first<T>(
        self,
        sql: &str,
        params: &[Param],
        read: impl FnOnce(Row) -> Result<T>,
    ) -> Result<Option<T>> {
        let mut statement = self.0.prepare_cached(sql)?;
        let mut rows = statement.query(params_from_iter(params))?;
        rows.next()?.map(|row| read(Row(row))).transpose()
    }

    pub fn all<T>(
        self,
        sql: &str,
        params: &[Param],
        mut read: impl FnMut(Row) -> Result<T>,
    ) -> Result<Vec<T>> {
        let mut statement = self.0.prepare_cached(sql)?;
        let mut rows = statement.query(params_from_iter(params))?;
        let mut found = Vec::new();
        while let Some(row) = rows.next()? {
            found.push(read(Row(row))?);
        }
        Ok(found)
    }

    pub fn exists(self, sql: &str, params: &[Param]) -> Result<bool> {
        Ok(self.first(sql, params, |_| Ok(()))?.is_some())
    }
}

#[derive(Clone, Copy)]
pub struct Row<'a>(&'a rusqlite::Row<'a>);

impl<'a> Row<'a> {
    pub fn int<T: TryFrom<i64>>(self, column: usize) -> Result<T> {
        self.maybe_int(column)?.ok_or_else(|| damaged(column))
    }

    pub fn maybe_int<T: TryFrom<i64>>(self, column: usize) -> Result<Option<T>> {
        let value: Option<i64> = self.0.get(column)?;
        value.map(|value| T::try_from(value).map_err(|_| damaged(column))).transpose()
    }

    pub fn bytes(self, column: usize) -> Result<&'a [u8]> {
        self.0.get_ref(column)?.as_bytes().map_err(|_| damaged(column))
    }

    pub fn text(self, column: usize) -> Result<&'a str> {
        self.0.get_ref(column)?.as_str().map_err(|_| damaged(column))
    }
}

fn damaged(column: usize) -> Error {
    Error::io(format!("the store is damaged: column {column} of a row holds an impossible value"))
}
