//! Takes the last traces of deleted rows out of the store's files. With `secure_delete`, SQLite
//! overwrites what it frees or moves, so only the log still has them.

use std::time::Duration;

use super::{Sqlite, sqlite_error};
use crate::sql::Tx;
use ctxfs_core::error::Result;

const WAIT_FOR_READERS: Duration = Duration::from_secs(10);

impl Sqlite {
    pub fn scrub(&self) -> Result<()> {
        // A migrated store has this table, since what it freed before was not overwritten.
        let sql = "SELECT 1 FROM sqlite_schema WHERE name = 'unscrubbed'";
        let writer = self.database.writer.lock();
        if Tx::Sqlite(&writer).exists(sql, &[])? {
            writer.execute_batch("VACUUM; DROP TABLE unscrubbed").map_err(sqlite_error)?;
        }
        drop(writer);
        self.with_reserve(0, || self.database.empty_log(WAIT_FOR_READERS))?;
        self.sync()
    }
}

#[cfg(test)]
mod tests {
    use super::super::format::Format;
    use super::*;
    use crate::sql::params;

    const NOTES: Format = Format {
        schema: "CREATE TABLE keyed (id BIGINT PRIMARY KEY, text TEXT) WITHOUT ROWID;
                 CREATE TABLE plain (id INTEGER PRIMARY KEY, text TEXT);",
        oldest: 1,
        migrations: &[],
    };

    /// Older releases of SQLite fail this: they leave copies of the rows that they move between pages.
    #[test]
    fn no_deleted_or_blanked_row_stays_in_the_files() {
        let mut random = fastrand::Rng::with_seed(18);
        for (table, repeats, removal) in [
            ("keyed", &[20, 100, 2000][..], "UPDATE keyed SET text = '' WHERE id % 2 = 0"),
            ("keyed", &[20, 100], "DELETE FROM keyed WHERE id % 2 = 0"),
            ("keyed", &[10, 30], "UPDATE keyed SET text = replace(text, 'SECRET', '######')"),
            ("plain", &[5, 100, 2000], "DELETE FROM plain WHERE id % 2 = 0"),
        ] {
            let folder = tempfile::tempdir().unwrap();
            let store = Sqlite::open(folder.path(), &NOTES).unwrap();
            let fill = |tx: Tx| {
                (0..30_000).try_for_each(|_| {
                    let id = random.i64(0..20_000);
                    let most = *random.choice(repeats).unwrap();
                    let text =
                        if id % 2 == 0 { "SECRET" } else { "public" }.repeat(random.usize(1..most));
                    tx.run(&format!("REPLACE INTO {table} VALUES (?1, ?2)"), params![id, &*text])
                        .map(drop)
                })
            };
            store.write(fill).unwrap();
            let holds = |word: &str| {
                let word = aho_corasick::AhoCorasick::new([word]).unwrap();
                let read = |name| std::fs::read(folder.path().join(name)).unwrap();
                ["store.db", "store.db-wal"].into_iter().any(|name| word.is_match(&read(name)))
            };
            assert!(holds("SECRET"));
            store.write(|tx| tx.run(removal, &[])).unwrap();
            store.scrub().unwrap();
            assert!(!holds("SECRET") && holds("public"), "{removal}");
        }
    }
}
