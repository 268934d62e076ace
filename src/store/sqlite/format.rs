//! The format of a SQLite store: making one, telling whether a file is one, and migrating it.

use std::collections::BTreeSet;
use std::path::Path;

use rusqlite::{Connection, OpenFlags};

use super::sqlite_error;
use super::{connect, damaged};
use crate::sql::{SCHEMA, Tx, params};
use ctxfs_core::error::{Cause, Context, Error, Result};

/// "ctxf", in the header of every store and backup.
const APPLICATION_ID: i32 = 0x6374_7866;

pub struct Format<'a> {
    /// Makes a store of the newest version.
    pub schema: &'a str,
    /// The oldest version that it can migrate.
    pub oldest: i64,
    /// The first leads from `oldest` to the next version, and so on. Once released, a step never changes.
    pub migrations: &'a [&'a str],
}

pub const FORMAT: Format = Format {
    schema: SCHEMA,
    oldest: 2,
    migrations: &[
        include_str!("../../../schemas/migrations/expiries.sql"),
        // See `scrub.rs`.
        concat!(
            include_str!("../../../schemas/migrations/bounds.sql"),
            "CREATE TABLE unscrubbed (unused BIGINT);"
        ),
        include_str!("../../../schemas/migrations/runs.sql"),
        include_str!("../../../schemas/migrations/marks.sql"),
    ],
};

pub struct Table {
    pub name: String,
    pub columns: Vec<String>,
    pub key: Vec<String>,
}

impl Table {
    pub fn key_in<'a, T>(&'a self, row: &'a [T]) -> impl Iterator<Item = &'a T> {
        self.key.iter().filter_map(|key| row.get(self.columns.iter().position(|it| it == key)?))
    }
}

impl Format<'_> {
    pub fn tables(&self) -> Result<Vec<Table>> {
        let model = Connection::open_in_memory().map_err(sqlite_error)?;
        self.create(&model)?;
        let tx = Tx::Sqlite(&model);
        tx.all("SELECT name FROM sqlite_schema WHERE type = 'table'", &[], |row| {
            let name = row.text(0)?;
            let names = |filter| {
                let sql = format!("SELECT name FROM pragma_table_info(?1) {filter}");
                tx.all(&sql, params![name], |row| Ok(row.text(0)?.to_owned()))
            };
            let columns = names("ORDER BY cid")?;
            let key = names("WHERE pk > 0 ORDER BY pk")?;
            Ok(Table { name: name.into(), columns, key })
        })
    }

    fn version(&self) -> i64 {
        self.oldest + self.migrations.len() as i64
    }

    pub fn create(&self, empty: &Connection) -> Result<()> {
        let schema = self.schema;
        let version = self.version();
        empty
            .execute_batch(&format!(
                "BEGIN; {schema}
             PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {version}; COMMIT"
            ))
            .map_err(sqlite_error)
    }

    /// Opens a store of this version or an older one, in a way that cannot change it.
    pub fn inspect(&self, path: &Path) -> Result<Connection> {
        let store = connect(path, OpenFlags::SQLITE_OPEN_READ_ONLY)?;
        if number(&store, "application_id")? != i64::from(APPLICATION_ID) {
            return Err(super::corrupt("it is not a ctxfs store"));
        }
        match (number(&store, "user_version")?, self.version()) {
            (..1, _) => Err(damaged("it names no format")),
            (found, _) if found < self.oldest => Err(Error::invalid(format!(
                "it has format {found}, which no release of ctxfs wrote; move it aside to start \
                 with an empty store"
            ))),
            (found, known) if found > known => Err(Error::invalid(format!(
                "a newer ctxfs wrote it (format {found}; this one knows {known}); \
                 upgrade ctxfs to use it"
            ))
            .because(Cause::StoreTooNew)),
            _ => Ok(store),
        }
    }

    /// Takes every step that is due, or none.
    pub fn migrate(&self, store: &Connection) -> Result<()> {
        let found = number(store, "user_version")?;
        if found == self.version() {
            return Ok(());
        }
        let transaction = store.unchecked_transaction().map_err(sqlite_error)?;
        for (step, to) in
            self.migrations.iter().zip(self.oldest + 1..).filter(|&(_, to)| to > found)
        {
            store
                .execute_batch(step)
                .map_err(sqlite_error)
                .context(|| format!("cannot migrate it to format {to}"))?;
        }
        store
            .execute_batch(&format!("PRAGMA user_version = {}", self.version()))
            .map_err(sqlite_error)?;
        self.check_tables(store)?;
        transaction.commit().map_err(sqlite_error)
    }

    /// Checks that each table can be entered, and that one of this version lacks no column.
    pub fn check_tables(&self, store: &Connection) -> Result<()> {
        for table in tables(store)? {
            Tx::Sqlite(store).exists(&format!("SELECT * FROM {table} LIMIT 1"), &[])?;
        }
        if number(store, "user_version")? < self.version() {
            return Ok(());
        }
        let model = Connection::open_in_memory().map_err(sqlite_error)?;
        self.create(&model)?;
        match columns(&model)?.difference(&columns(store)?).next() {
            Some(column) => Err(damaged(format!("it lacks the column {column}"))),
            None => Ok(()),
        }
    }
}

/// Reads the whole file, and checks every page and index.
pub fn check_pages(store: &Connection) -> Result<()> {
    let verdict = Tx::Sqlite(store)
        .first("PRAGMA integrity_check(1)", &[], |row| Ok(row.text(0)?.to_owned()))?;
    match verdict.as_deref().and_then(|verdict| verdict.lines().last()) {
        Some("ok") => Ok(()),
        fault => Err(damaged(fault.unwrap_or("it cannot be checked"))),
    }
}

pub fn number(store: &Connection, pragma: &str) -> Result<i64> {
    Ok(Tx::Sqlite(store).first(&format!("PRAGMA {pragma}"), &[], |row| row.int(0))?.unwrap_or(0))
}

/// Their names, quoted for SQL.
pub fn tables(store: &Connection) -> Result<Vec<String>> {
    let sql = "SELECT format('\"%w\"', name) FROM sqlite_schema WHERE type = 'table' ORDER BY name";
    Tx::Sqlite(store).all(sql, &[], |row| Ok(row.text(0)?.to_owned()))
}

fn columns(store: &Connection) -> Result<BTreeSet<String>> {
    let sql = "SELECT t.name || '.' || c.name FROM sqlite_schema t, pragma_table_info(t.name) c
               WHERE t.type = 'table'";
    Ok(Tx::Sqlite(store).all(sql, &[], |row| Ok(row.text(0)?.to_owned()))?.into_iter().collect())
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::super::Sqlite;
    use super::*;

    const FIRST: Format =
        Format { schema: "CREATE TABLE notes (text);", oldest: 1, migrations: &[] };
    const ADD: &str = "ALTER TABLE notes ADD COLUMN size";
    const FILL: &str = "UPDATE notes SET size = length(text)";
    const SCHEMA: &str = "CREATE TABLE notes (text, size);";

    fn first_store() -> tempfile::TempDir {
        let dir = tempfile::tempdir().unwrap();
        let store = Sqlite::open(dir.path(), &FIRST).unwrap();
        store.write(|tx| tx.run("INSERT INTO notes VALUES ('kept')", &[])).unwrap();
        dir
    }

    #[test]
    fn an_older_store_takes_each_step_once_and_is_then_too_new_for_the_old_release() {
        let dir = first_store();
        drop(
            Sqlite::open(dir.path(), &Format { schema: SCHEMA, oldest: 1, migrations: &[ADD] })
                .unwrap(),
        );
        let third = Format { schema: SCHEMA, oldest: 1, migrations: &[ADD, FILL] };
        for _ in 0..2 {
            let store = Sqlite::open(dir.path(), &third).unwrap();
            let size = store.read(|tx| tx.first("SELECT size FROM notes", &[], |row| row.int(0)));
            assert_eq!(size, Ok(Some(4)));
        }
        let refusal = Sqlite::open(dir.path(), &FIRST).err().unwrap().to_string();
        assert!(refusal.contains("format 3; this one knows 1"), "{refusal}");
    }

    #[test]
    fn steps_that_fail_or_miss_the_schema_change_nothing() {
        for (migrations, complaint) in [
            ([ADD, "UPDATE nowhere SET size = 1"], "cannot migrate it to format 3"),
            (["DELETE FROM notes", "CREATE TABLE other (size)"], "lacks the column notes.size"),
        ] {
            let dir = first_store();
            let bytes = || fs::read(dir.path().join("store.db")).unwrap();
            let before = bytes();
            let format = Format { schema: SCHEMA, oldest: 1, migrations: &migrations };
            let refusal = Sqlite::open(dir.path(), &format).err().unwrap().to_string();
            assert!(refusal.contains(complaint), "{refusal}");
            assert!(Sqlite::open(dir.path(), &FIRST).is_ok() && bytes() == before);
        }
    }
}
