//! The store's SQL and values, as PostgreSQL takes and gives them.

use std::error::Error;

use bytes::BytesMut;
use tokio_postgres::Row;
use tokio_postgres::types::{FromSql, IsNull, ToSql, Type, to_sql_checked};

use crate::sql::Param;

type Converted<T> = Result<T, Box<dyn Error + Sync + Send>>;

/// No statement of the store has a `?` but for its values.
pub fn numbered_with_dollars(sql: &str) -> String {
    sql.replace('?', "$")
}

pub fn type_of(param: &Param) -> Type {
    match param {
        Param::Null => Type::UNKNOWN,
        Param::Int(_) => Type::INT8,
        Param::Text(_) => Type::TEXT,
        Param::Bytes(_) => Type::BYTEA,
    }
}

pub fn references<'a>(params: &'a [Param]) -> Vec<&'a (dyn ToSql + Sync)> {
    params.iter().map(|param| param as _).collect()
}

/// `None` for a type that the store does not use.
pub fn cell(row: &Row, column: usize) -> Option<Param<'_>> {
    row.try_get(column).ok()
}

impl ToSql for Param<'_> {
    fn to_sql(&self, kind: &Type, out: &mut BytesMut) -> Converted<IsNull> {
        match self {
            Self::Null => Ok(IsNull::Yes),
            Self::Int(value) => value.to_sql_checked(kind, out),
            Self::Text(value) => value.to_sql_checked(kind, out),
            Self::Bytes(value) => value.to_sql_checked(kind, out),
        }
    }

    fn accepts(_: &Type) -> bool {
        true
    }

    to_sql_checked!();
}

impl<'a> FromSql<'a> for Param<'a> {
    fn from_sql(kind: &Type, raw: &'a [u8]) -> Converted<Self> {
        match *kind {
            Type::INT8 => FromSql::from_sql(kind, raw).map(Self::Int),
            Type::TEXT => FromSql::from_sql(kind, raw).map(Self::Text),
            _ => Ok(Self::Bytes(raw)),
        }
    }

    fn from_sql_null(_: &Type) -> Converted<Self> {
        Ok(Self::Null)
    }

    fn accepts(kind: &Type) -> bool {
        matches!(*kind, Type::INT8 | Type::TEXT | Type::BYTEA)
    }
}
