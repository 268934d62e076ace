//! The SQLite engine: one writer, a pool of readers, and a write-ahead log.
//!
//! A commit reaches the log without an `fsync`, so it survives the daemon's death but not yet a
//! power cut. [`Sqlite::sync`] then syncs the log without holding up the writer.

mod backup;
mod checkpoint;
mod files;
mod format;
mod packed;
mod reserve;
mod scrub;

use std::fmt::Display;
use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use parking_lot::Mutex;
use rusqlite::config::DbConfig;
use rusqlite::{Connection, ErrorCode, OpenFlags};

pub use self::backup::{IsInterrupted, back_up, restore};
pub use self::files::sync;
use self::files::{DRAFT, Files};
pub use self::format::{FORMAT, Table};
use self::format::{Format, check_pages, number};
pub use self::reserve::RESERVE_BYTES;
use self::reserve::Reserve;
use crate::sql::Tx;
use ctxfs_core::error::{Cause, Context, Error, Result};

/// A larger store is checked only where that costs the same at any size.
const FULLY_CHECKED_BYTES: i64 = 16 << 20;
pub const REPAIR_ADVICE: &str = "Bring back a backup with `ctxfs backup --restore FILE`, \
                                 or move the store.db* files elsewhere to start empty";
const IDLE_READERS: usize = 8;
/// About what the log grows to between checkpoints.
const LOG_BYTES: u64 = 40 << 20;
/// Kept free of content: for the log, for records, and for deleting.
const SPARE_BYTES: u64 = 64 << 20;
/// With less than this free on its disk, content may be refused.
pub const NEEDED_FREE_BYTES: u64 = SPARE_BYTES + LOG_BYTES;

/// A checkpoint holds up the writer, so it hardly waits for readers.
const CHECKPOINT_PATIENCE: Duration = Duration::from_millis(5);

pub struct Sqlite {
    path: PathBuf,
    readers: Mutex<Vec<Connection>>,
    database: Arc<Database>,
    checkpoints: Option<JoinHandle<()>>,
    disk_bytes: u64,
    page_bytes: u64,
}

/// What the thread for checkpoints has too.
struct Database {
    /// Its lock is taken before the writer's.
    checkpointer: Mutex<Connection>,
    writer: Mutex<Connection>,
    progress: Arc<checkpoint::Progress>,
    reserve: Reserve,
    /// SQLite holds no lock on the log, so a second descriptor cannot release one.
    log: File,
    /// Closing this one does release its locks, so it comes after the connections.
    file: File,
}

impl Drop for Sqlite {
    fn drop(&mut self) {
        self.database.progress.close();
        self.checkpoints.take().map(JoinHandle::join);
    }
}

impl Sqlite {
    pub fn open(data_dir: &Path, format: &Format) -> Result<Self> {
        let files = Files::within(data_dir);
        Self::open_or_create(&files, format).map_err(|error| {
            let opening = format!("cannot open the store {}: {error}", files.database.display());
            if error.is(Cause::StoreCorrupt) {
                return error.reworded(format!("{opening}. It was left as it is. {REPAIR_ADVICE}"));
            }
            error.reworded(opening)
        })
    }

    pub fn open_existing(data_dir: &Path) -> Result<Self> {
        Files::within(data_dir).check_present()?;
        Self::open(data_dir, &FORMAT)
    }

    fn open_or_create(files: &Files, format: &Format) -> Result<Self> {
        let reserve = Reserve::open(files);
        if files.check_length()? {
            check(&files.database, format)?;
        } else {
            create(files, format)?;
        }
        files.remove_drafts();
        let file = File::options().read(true).write(true).open(&files.database)?;
        let open = || {
            let connection = connect(&files.database, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
            let settings = "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;
                            PRAGMA journal_size_limit = 67108864;";
            connection.execute_batch(settings).map_err(sqlite_error)?;
            Ok::<_, Error>(connection)
        };
        let mut writer = open()?;
        format.migrate(&writer)?;
        let checkpointer = open()?;
        checkpointer.busy_timeout(CHECKPOINT_PATIENCE).map_err(sqlite_error)?;
        let progress = Arc::<checkpoint::Progress>::default();
        let noted = progress.clone();
        // It takes the place of SQLite's own checkpoints.
        let hook = move |_: &mut _, pages: i32| {
            noted.note(pages.unsigned_abs().into());
            Ok(())
        };
        writer.wal_hook(Some(hook)).map_err(sqlite_error)?;
        let page_bytes = number(&writer, "page_size")?.cast_unsigned();
        let log = File::open(&files.log)?;
        sync(&files.folder)?;
        _ = reserve.fill();
        let disk = rustix::fs::fstatvfs(&log)?;
        let database = Arc::new(Database {
            checkpointer: checkpointer.into(),
            writer: writer.into(),
            progress,
            reserve,
            log,
            file,
        });
        let shared = database.clone();
        let checkpoints = thread::Builder::new().name("checkpoints".into());
        Ok(Self {
            path: files.database.clone(),
            readers: Mutex::default(),
            checkpoints: Some(checkpoints.spawn(move || checkpoint::run(&shared))?),
            database,
            disk_bytes: disk.f_blocks * disk.f_frsize,
            page_bytes,
        })
    }

    /// Each statement sees all that was committed before it began.
    pub fn read<T>(&self, work: impl FnOnce(Tx) -> Result<T>) -> Result<T> {
        let idle = self.readers.lock().pop();
        let reader =
            idle.map_or_else(|| connect(&self.path, OpenFlags::SQLITE_OPEN_READ_WRITE), Ok)?;
        let result = work(Tx::Sqlite(&reader));
        let mut readers = self.readers.lock();
        if readers.len() < IDLE_READERS {
            readers.push(reader);
        }
        result
    }

    /// For a row or two. Each commit empties the readers' caches, but not the writer's.
    pub fn glance<T>(&self, work: impl FnOnce(Tx) -> Result<T>) -> Result<T> {
        match self.database.writer.try_lock() {
            Some(writer) => work(Tx::Sqlite(&writer)),
            None => self.read(work),
        }
    }

    /// Commits all of `work`, or none of it.
    pub fn write<T>(&self, mut work: impl FnMut(Tx) -> Result<T>) -> Result<T> {
        let mut has_no_log = false;
        let mut attempt = |has_no_log: &mut bool| {
            let Database { writer, reserve, file, .. } = &*self.database;
            let writer = writer.lock();
            let tx = Tx::Sqlite(&writer);
            tx.run("BEGIN IMMEDIATE", &[])?;
            let _rollback = RollbackUnlessCommitted(&writer);
            let value = work(tx)?;
            let pages = tx.first("PRAGMA page_count", &[], |row| row.int::<u64>(0))?;
            reserve.allocate(file, pages.unwrap_or(0) * self.page_bytes)?;
            tx.run("COMMIT", &[]).inspect_err(|error| *has_no_log = error.errno == libc::ENOSPC)?;
            Ok(value)
        };
        match attempt(&mut has_no_log) {
            // The log cannot grow, but it can start over.
            Err(_) if has_no_log => {
                self.database.checkpoint(&self.database.checkpointer.lock(), "RESTART")?;
                attempt(&mut has_no_log)
            }
            outcome => outcome,
        }
    }

    pub fn keep_pace(&self) {
        self.database.checkpoint_if_due();
    }

    pub fn with_reserve<T>(&self, floor: u64, mut work: impl FnMut() -> Result<T>) -> Result<T> {
        let is_full = |outcome: &Result<T>| {
            outcome.as_ref().is_err_and(|it| it.errno == libc::ENOSPC && !it.is(Cause::OverShare))
        };
        let mut outcome = work();
        if is_full(&outcome) {
            let drawing = self.database.reserve.draw();
            _ = self.database.checkpoint(&self.database.checkpointer.lock(), "RESTART");
            outcome = work();
            while is_full(&outcome) && drawing.take_step(floor) {
                outcome = work();
            }
        }
        outcome
    }

    pub fn disk_bytes(&self) -> u64 {
        self.disk_bytes
    }

    /// Asks the database only when the disk is nearly full.
    pub fn has_free_bytes(&self, bytes: u64) -> Result<bool> {
        Ok(self.free_on_disk()? >= bytes + NEEDED_FREE_BYTES || self.free_bytes()? >= bytes)
    }

    /// How much the data can grow, into the disk and into the pages that deleting has freed.
    pub fn free_bytes(&self) -> Result<u64> {
        let free = self.free_on_disk()? + self.database.log.metadata()?.len().min(LOG_BYTES);
        if free < LOG_BYTES {
            return Ok(0);
        }
        let sql = "SELECT (page_count - freelist_count) * page_size
                   FROM pragma_page_count, pragma_freelist_count, pragma_page_size";
        let live = self.read(|tx| tx.first(sql, &[], |row| row.int::<u64>(0)))?.unwrap_or(0);
        Ok((free + self.database.file.metadata()?.blocks() * 512)
            .saturating_sub(live + SPARE_BYTES))
    }

    fn free_on_disk(&self) -> Result<u64> {
        let disk = rustix::fs::fstatvfs(&self.database.log)?;
        Ok(disk.f_bavail * disk.f_frsize)
    }

    pub fn sync(&self) -> Result<()> {
        self.database.log.sync_data().context(|| "cannot sync the store")
    }

    /// Moves the log into the database, unless a backup is reading it.
    pub fn settle(&self) -> Result<()> {
        self.database.empty_log(Duration::from_millis(200))
    }
}

/// Fills a new store, which then takes the place of the folder's. Gives where that was set aside.
pub fn replace<T>(
    data_dir: &Path,
    fill: impl FnMut(Tx) -> Result<T>,
) -> Result<(T, Option<PathBuf>)> {
    let draft = tempfile::Builder::new().prefix(DRAFT).tempdir_in(data_dir)?;
    let store = Sqlite::open(draft.path(), &FORMAT)?;
    let value = store.write(fill)?;
    store.settle()?;
    let files = Files::within(data_dir);
    let filled = store.path.clone();
    drop(store);
    sync(&filled)?;
    let aside = files.set_aside(&[])?;
    std::fs::rename(filled, &files.database)?;
    sync(data_dir)?;
    Ok((value, aside))
}

/// Checks every page of the folder's store, which another process may be using, and gives its
/// size. `None` if there is none yet.
pub fn examine(data_dir: &Path) -> Result<Option<u64>> {
    let files = Files::within(data_dir);
    // A checkpoint between its readings of the file and of the log looks like a lost end.
    if !files.check_length().or_else(|_| files.check_length())? {
        return Ok(None);
    }
    rustix::fs::access(&files.database, rustix::fs::Access::WRITE_OK)?;
    let store = FORMAT.inspect(&files.database)?;
    FORMAT.check_tables(&store)?;
    check_pages(&store)?;
    Ok(Some(size(&store)?.cast_unsigned()))
}

fn size(store: &Connection) -> Result<i64> {
    Ok(number(store, "page_count")? * number(store, "page_size")?)
}

fn check(path: &Path, format: &Format) -> Result<()> {
    let store = format.inspect(path)?;
    format.check_tables(&store)?;
    if size(&store)? <= FULLY_CHECKED_BYTES {
        check_pages(&store)?;
    }
    Ok(())
}

/// The store appears whole or not at all, so that an empty file is always a damaged one.
fn create(files: &Files, format: &Format) -> Result<()> {
    let draft = tempfile::Builder::new().prefix(DRAFT).tempfile_in(&files.folder)?;
    let store = connect(draft.path(), OpenFlags::SQLITE_OPEN_READ_WRITE)?;
    store.execute_batch("PRAGMA synchronous = OFF").map_err(sqlite_error)?;
    format.create(&store)?;
    store.execute_batch("PRAGMA journal_mode = WAL").map_err(sqlite_error)?;
    drop(store);
    draft.as_file().sync_all()?;
    draft.persist_noclobber(&files.database).map_err(|failure| failure.error)?;
    Ok(())
}

pub fn damaged(how: impl Display) -> Error {
    corrupt(format!("it is damaged ({how})"))
}

pub fn connect(path: &Path, access: OpenFlags) -> Result<Connection> {
    let connection = Connection::open_with_flags(path, access | OpenFlags::SQLITE_OPEN_NO_MUTEX)
        .map_err(sqlite_error)?;
    connection.busy_timeout(Duration::from_secs(10)).map_err(sqlite_error)?;
    connection.set_prepared_statement_cache_capacity(192);
    connection.execute_batch("PRAGMA secure_delete = ON").map_err(sqlite_error)?;
    // Otherwise a statement whose plan might depend on its values is parsed again for each.
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true).map_err(sqlite_error)?;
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

pub fn sqlite_error(error: rusqlite::Error) -> Error {
    match error.sqlite_error_code() {
        Some(ErrorCode::OperationInterrupted) => Error::new(libc::EINTR, "it was interrupted"),
        Some(ErrorCode::DiskFull) => crate::disk::disk_full(),
        Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) => {
            corrupt(format!("the store is damaged ({error})"))
        }
        _ => Error::io(format!("the store failed: {error}")),
    }
}

fn corrupt(message: impl Into<String>) -> Error {
    Error::new(libc::EUCLEAN, message).because(Cause::StoreCorrupt)
}
