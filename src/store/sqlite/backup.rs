//! Backups of a SQLite store. A backup is a compact store, with its archives and a checksum.

use std::fs::{self, DirBuilder, File};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rusqlite::types::ValueRef;
use rusqlite::{Connection, OpenFlags};
use sha2::{Digest, Sha256};

use super::files::{Files, sync};
use super::format::{FORMAT, check_pages, tables};
use super::packed;
use super::sqlite_error;
use super::{connect, damaged};
use crate::questions;
use crate::sql::{Tx, params};
use ctxfs_core::error::{Context, Error, Result};
use ctxfs_core::record::hex;

const CHECKSUM_TABLE: &str = "\"checksum\"";
const DRAFT: &str = ".ctxfs-backup-";
/// SQLite takes so many steps between two looks at whether to go on.
const STEPS_AT_ONCE: i32 = 1000;

/// Once it says yes, the work fails with `EINTR`, and leaves nothing behind.
pub type IsInterrupted = Arc<dyn Fn() -> bool + Send + Sync>;

/// Writes the store as it is at one moment to a new file, whether or not a daemon is using it.
pub fn back_up(data_dir: &Path, to: &Path, is_interrupted: &IsInterrupted) -> Result<()> {
    let files = Files::within(data_dir);
    files.check_present()?;
    let database = files.database;
    let taken = || Error::new(libc::EEXIST, "it exists already; name a new file");
    if to.symlink_metadata().is_ok() {
        return Err(taken());
    }
    let folder = to.parent().ok_or_else(taken)?;
    fs::metadata(folder)?;
    remove_abandoned_drafts(folder);
    // A folder, since SQLite puts its journal beside the file.
    let scratch = tempfile::Builder::new()
        .prefix(DRAFT)
        .permissions(PermissionsExt::from_mode(0o700))
        .tempdir_in(folder)?;
    let in_use = File::open(&scratch)?;
    _ = in_use.lock();
    let draft = tempfile::NamedTempFile::new_in(&scratch)?;
    let copy = checked_copy(&database, draft.path(), is_interrupted)
        .context(|| format!("cannot copy {}", database.display()))?;
    let sum = checksum(&copy)?;
    copy.execute_batch(&format!("CREATE TABLE {CHECKSUM_TABLE} (sha256 TEXT NOT NULL)"))
        .map_err(sqlite_error)?;
    Tx::Sqlite(&copy).run(&format!("INSERT INTO {CHECKSUM_TABLE} VALUES (?1)"), params![&*sum])?;
    drop(copy);
    draft.as_file().sync_all()?;
    check(is_interrupted)?;
    draft.persist_noclobber(to).map_err(|failure| failure.error)?;
    sync(folder)
}

/// Those of backups that were killed. One that is still going holds a lock on its own.
fn remove_abandoned_drafts(folder: &Path) {
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        let path = entry.path();
        if entry.file_name().as_bytes().starts_with(DRAFT.as_bytes())
            && entry.file_type().is_ok_and(|kind| kind.is_dir())
            // One that is still empty may be about to be locked.
            && fs::read_dir(&path).is_ok_and(|mut files| files.next().is_some())
            && File::open(&path).is_ok_and(|draft| draft.try_lock().is_ok())
        {
            _ = fs::remove_dir_all(path);
        }
    }
}

fn check(is_interrupted: &IsInterrupted) -> Result<()> {
    if is_interrupted() { Err(Error::new(libc::EINTR, "it was interrupted")) } else { Ok(()) }
}

fn heed(connection: &mut Connection, is_interrupted: &IsInterrupted) -> Result<()> {
    let is_interrupted = is_interrupted.clone();
    connection.progress_handler(STEPS_AT_ONCE, Some(move || is_interrupted())).map_err(sqlite_error)
}

/// Makes a backup the store, and gives the folder in which the present one was set aside.
/// The caller holds the data folder's lock.
pub fn restore(
    data_dir: &Path,
    from: &Path,
    is_interrupted: &IsInterrupted,
) -> Result<Option<PathBuf>> {
    let files = Files::within(data_dir);
    if !fs::metadata(from)?.is_file() || from.starts_with(&files.incoming) {
        return Err(Error::invalid("it is not a backup; name a file that `ctxfs backup` wrote"));
    }
    if files.incoming.exists() {
        fs::remove_dir_all(&files.incoming)?;
    }
    DirBuilder::new().mode(0o700).create(&files.incoming)?;
    let incoming = Files::within(&files.incoming);
    if let Err(error) =
        prepare(from, &incoming, is_interrupted).and_then(|()| check(is_interrupted))
    {
        fs::remove_dir_all(&incoming.folder)?;
        return Err(error.reworded(format!("{error}. The present store is unchanged")));
    }
    let aside = files.set_aside(&["archive"])?;
    fs::rename(&incoming.archive, &files.archive)?;
    fs::rename(&incoming.database, &files.database)?;
    fs::remove_dir_all(&incoming.folder)?;
    sync(data_dir)?;
    Ok(aside)
}

fn prepare(backup: &Path, incoming: &Files, is_interrupted: &IsInterrupted) -> Result<()> {
    File::options().write(true).create_new(true).mode(0o600).open(&incoming.database)?;
    let copy = checked_copy(backup, &incoming.database, is_interrupted)?;
    packed::unpack(&copy, &incoming.archive)?;
    FORMAT.migrate(&copy)?;
    // An approval may have been used since, and must not let its call go a second time.
    questions::close_all(Tx::Sqlite(&copy))?;
    copy.execute_batch("PRAGMA journal_mode = WAL").map_err(sqlite_error)?;
    drop(copy);
    sync(&incoming.database)
}

/// Copies a store or a backup into an empty file, with its archives but with no checksum.
fn checked_copy(from: &Path, to: &Path, is_interrupted: &IsInterrupted) -> Result<Connection> {
    let mut original = FORMAT.inspect(from)?;
    heed(&mut original, is_interrupted)?;
    Tx::Sqlite(&original)
        .run("VACUUM INTO CAST(?1 AS TEXT)", params![to.as_os_str().as_bytes()])?;
    drop(original);
    let mut copy = connect(to, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
    heed(&mut copy, is_interrupted)?;
    check_pages(&copy)?;
    FORMAT.check_tables(&copy)?;
    if tables(&copy)?.iter().any(|table| table == CHECKSUM_TABLE) {
        let sql = format!("SELECT 1 FROM {CHECKSUM_TABLE} WHERE sha256 = ?1");
        if !Tx::Sqlite(&copy).exists(&sql, params![&*checksum(&copy)?])? {
            return Err(damaged("its content does not match its checksum"));
        }
        copy.execute_batch(&format!("DROP TABLE {CHECKSUM_TABLE}")).map_err(sqlite_error)?;
    } else {
        // A day's file is written before its rows go, so each that the copy names is there by now.
        packed::pack(&Files::within(from.parent().unwrap_or(from)).archive, &copy)?;
    }
    Ok(copy)
}

/// Of every value in every table. SQLite checks a file's structure, but not what the rows hold.
fn checksum(store: &Connection) -> Result<String> {
    let mut hash = Sha256::new();
    let mut add = |kind: u8, bytes: &[u8]| {
        hash.update([kind]);
        hash.update((bytes.len() as u64).to_be_bytes());
        hash.update(bytes);
    };
    for table in tables(store)?.iter().filter(|table| *table != CHECKSUM_TABLE) {
        add(b'T', table.as_bytes());
        let mut statement =
            store.prepare(&format!("SELECT * FROM {table} NOT INDEXED")).map_err(sqlite_error)?;
        let columns = statement.column_count();
        let mut rows = statement.query(()).map_err(sqlite_error)?;
        while let Some(row) = rows.next().map_err(sqlite_error)? {
            for column in 0..columns {
                match row.get_ref(column).map_err(sqlite_error)? {
                    ValueRef::Null => add(b'n', &[]),
                    ValueRef::Integer(value) => add(b'i', &value.to_be_bytes()),
                    ValueRef::Real(value) => add(b'r', &value.to_be_bytes()),
                    ValueRef::Text(value) => add(b't', value),
                    ValueRef::Blob(value) => add(b'b', value),
                }
            }
        }
    }
    Ok(hex(&hash.finalize()))
}
