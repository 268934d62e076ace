//! History's archives, packed into a table, so that a backup is one file.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use rusqlite::Connection;

use super::damaged;
use super::files::sync;
use super::sqlite_error;
use crate::sql::{Tx, params};
use ctxfs_core::error::{Context, Result};

const PART_BYTES: u64 = 1 << 20;

/// Takes in each `<agent>/<day>.jsonl.gz` of a folder, which need not exist.
pub fn pack(archive: &Path, copy: &Connection) -> Result<()> {
    let transaction = copy.unchecked_transaction().map_err(sqlite_error)?;
    copy.execute_batch("CREATE TABLE packed (path BLOB NOT NULL, data BLOB NOT NULL)")
        .map_err(sqlite_error)?;
    for agent in children(archive)? {
        for day in children(&agent)?.iter().filter(|day| day.extension() == Some("gz".as_ref())) {
            let name = day.strip_prefix(archive).unwrap_or(day);
            pack_file(Tx::Sqlite(copy), day, name)
                .context(|| format!("cannot copy {}", day.display()))?;
        }
    }
    transaction.commit().map_err(sqlite_error)
}

fn pack_file(tx: Tx, path: &Path, name: &Path) -> Result<()> {
    let file = File::open(path)?;
    let mut part = Vec::new();
    while (&file).take(PART_BYTES).read_to_end(&mut part)? > 0 {
        let sql = "INSERT INTO packed VALUES (?1, ?2)";
        tx.run(sql, params![name.as_os_str().as_bytes(), &part[..]])?;
        part.clear();
    }
    Ok(())
}

/// Moves the files out of the table, into a new folder.
pub fn unpack(copy: &Connection, archive: &Path) -> Result<()> {
    fs::create_dir(archive)?;
    Tx::Sqlite(copy).all("SELECT path, data FROM packed ORDER BY rowid", &[], |row| {
        let name: Vec<_> = Path::new(OsStr::from_bytes(row.bytes(0)?)).components().collect();
        let [Component::Normal(agent), Component::Normal(day)] = name[..] else {
            return Err(damaged("an archive has an impossible name"));
        };
        let folder = archive.join(agent);
        fs::create_dir_all(&folder)?;
        let mut file = File::options().append(true).create(true).open(folder.join(day))?;
        file.write_all(row.bytes(1)?)?;
        file.sync_all()?;
        sync(&folder)
    })?;
    copy.execute_batch("DROP TABLE packed").map_err(sqlite_error)?;
    sync(archive)
}

fn children(folder: &Path) -> Result<Vec<PathBuf>> {
    if !folder.is_dir() {
        return Ok(Vec::new());
    }
    fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect()
}
