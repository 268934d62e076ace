//! Moving a store from one engine to the other, row by row. The source is left as it is.

use std::path::{Path, PathBuf};

use serde::Serialize;
use sha2::{Digest, Sha256};

use super::postgres::Postgres;
use super::sql::{Param, Tx};
use super::sqlite::{self, FORMAT, Sqlite, Table};
use ctxfs_config::Database;
use ctxfs_core::error::{Context, Error, Result};

/// A row can hold a blob of a megabyte.
const ROWS_AT_ONCE: usize = 64;

#[derive(Default, Serialize)]
pub struct Moved {
    pub rows: u64,
    pub bytes: u64,
    /// The folder that now holds the SQLite store that was in the way.
    pub aside: Option<PathBuf>,
}

/// Is told of each page of rows that has been copied.
pub type Progress<'a> = &'a dyn Fn(&Moved);

/// The caller holds the data folder's lock.
pub fn move_to_postgres(data_dir: &Path, to: &Database, progress: Progress) -> Result<Moved> {
    let source = Sqlite::open_existing(data_dir)?;
    let connection = Postgres::alone(to)?;
    connection.script("BEGIN")?;
    let target = Tx::Postgres(&connection);
    let moved = source.read(|source| copy(source, target, progress))?;
    for table in FORMAT.tables()?.iter().filter(|table| table.key == ["id"]) {
        let name = &table.name;
        let sql =
            format!("SELECT setval(pg_get_serial_sequence('{name}', 'id'), MAX(id)) FROM {name}");
        target.run(&sql, &[])?;
    }
    connection.script("COMMIT")?;
    Ok(moved)
}

/// The caller holds the data folder's lock.
pub fn move_to_sqlite(from: &Database, data_dir: &Path, progress: Progress) -> Result<Moved> {
    let connection = Postgres::alone(from)?;
    let source = Tx::Postgres(&connection);
    if !source.exists("SELECT 1 FROM spaces UNION ALL SELECT 1 FROM records LIMIT 1", &[])? {
        return Err(Error::invalid("that database holds nothing; check `store` in the config"));
    }
    let (moved, aside) = sqlite::replace(data_dir, |target| copy(source, target, progress))?;
    Ok(Moved { aside, ..moved })
}

/// Copies every table, then reads the copy back and compares the two.
fn copy(source: Tx, target: Tx, progress: Progress) -> Result<Moved> {
    let tables = FORMAT.tables()?;
    let mut moved = Moved::default();
    for Table { name, .. } in &tables {
        if target.exists(&format!("SELECT 1 FROM {name} LIMIT 1"), &[])? {
            return Err(Error::invalid("that database holds a store already; name an empty one"));
        }
    }
    for table in &tables {
        let original = each_page(source, table, |page| {
            insert(target, table, page)?;
            moved.rows += page.len() as u64;
            moved.bytes += page.iter().flatten().map(|cell| cell.bytes().len() as u64).sum::<u64>();
            progress(&moved);
            Ok(())
        });
        let original = original.context(|| format!("cannot copy the table {}", table.name))?;
        if each_page(target, table, |_| Ok(()))? != original {
            return Err(Error::io(format!("the copy of the table {} differs from it", table.name)));
        }
    }
    Ok(moved)
}

/// Goes through a table in the order of its key, and gives a hash of all its values.
fn each_page(
    tx: Tx,
    table: &Table,
    mut visit: impl FnMut(&[Vec<Cell>]) -> Result<()>,
) -> Result<[u8; 32]> {
    let name = &table.name;
    let columns = table.columns.join(", ");
    let key = table.key.join(", ");
    let select = |filter: &str| {
        format!("SELECT {columns} FROM {name} {filter} ORDER BY {key} LIMIT {ROWS_AT_ONCE}")
    };
    let after = format!("WHERE ({key}) > {}", placeholders(0, table.key.len()));
    let mut hash = Sha256::new();
    let mut page = Vec::<Vec<Cell>>::new();
    loop {
        let last_key = page.last().into_iter().flat_map(|row| table.key_in(row));
        let last_key: Vec<_> = last_key.map(Cell::param).collect();
        page = tx.all(&select(if page.is_empty() { "" } else { &after }), &last_key, |row| {
            (0..table.columns.len()).map(|column| row.cell(column).map(Cell::from)).collect()
        })?;
        if page.is_empty() {
            return Ok(hash.finalize().into());
        }
        page.iter().flatten().for_each(|cell| cell.add_to(&mut hash));
        visit(&page)?;
    }
}

fn insert(tx: Tx, table: &Table, page: &[Vec<Cell>]) -> Result<()> {
    let name = &table.name;
    let columns = table.columns.join(", ");
    let width = table.columns.len();
    let rows: Vec<_> = (0..page.len()).map(|row| placeholders(row * width, width)).collect();
    let values: Vec<_> = page.iter().flatten().map(Cell::param).collect();
    tx.run(&format!("INSERT INTO {name} ({columns}) VALUES {}", rows.join(", ")), &values).map(drop)
}

fn placeholders(before: usize, count: usize) -> String {
    let numbered: Vec<_> = (before + 1..=before + count).map(|n| format!("?{n}")).collect();
    format!("({})", numbered.join(", "))
}

enum Cell {
    Null,
    Int([u8; 8]),
    Text(String),
    Bytes(Vec<u8>),
}

impl From<Param<'_>> for Cell {
    fn from(value: Param) -> Self {
        match value {
            Param::Null => Self::Null,
            Param::Int(value) => Self::Int(value.to_be_bytes()),
            Param::Text(value) => Self::Text(value.into()),
            Param::Bytes(value) => Self::Bytes(value.into()),
        }
    }
}

impl Cell {
    fn param(&self) -> Param<'_> {
        match self {
            Self::Null => Param::Null,
            Self::Int(value) => Param::Int(i64::from_be_bytes(*value)),
            Self::Text(value) => Param::Text(value),
            Self::Bytes(value) => Param::Bytes(value),
        }
    }

    fn bytes(&self) -> &[u8] {
        match self {
            Self::Null => &[],
            Self::Int(value) => value,
            Self::Text(value) => value.as_bytes(),
            Self::Bytes(value) => value,
        }
    }

    fn add_to(&self, hash: &mut Sha256) {
        hash.update([u8::from(matches!(self, Self::Null))]);
        hash.update((self.bytes().len() as u64).to_be_bytes());
        hash.update(self.bytes());
    }
}
