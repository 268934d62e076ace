//! The files of a SQLite store, and what has to be known of them before SQLite opens them.

use std::collections::HashSet;
use std::fs::{self, DirBuilder, File};
use std::io::ErrorKind;
use std::os::unix::fs::{DirBuilderExt, FileExt};
use std::path::{Path, PathBuf};

use super::damaged;
use ctxfs_core::error::{Error, Result};

const MAGIC: &[u8] = b"SQLite format 3\0";
/// SQLite never writes the page that holds this byte.
const LOCK_BYTE: u64 = 1 << 30;

/// How the name of a store that is being made begins.
pub const DRAFT: &str = ".new-store-";

pub struct Files {
    pub folder: PathBuf,
    pub database: PathBuf,
    pub log: PathBuf,
    pub reserve: PathBuf,
    pub archive: PathBuf,
    /// A folder in which a backup is made ready to become the store.
    pub incoming: PathBuf,
}

impl Files {
    pub fn within(folder: &Path) -> Self {
        Self {
            folder: folder.to_owned(),
            database: folder.join("store.db"),
            log: folder.join("store.db-wal"),
            reserve: folder.join("reserve"),
            archive: folder.join("archive"),
            incoming: folder.join("store.db.restoring"),
        }
    }

    /// What a killed restore or migration left. The caller holds the folder's lock, and has found the store.
    pub fn remove_drafts(&self) {
        let entries = fs::read_dir(&self.folder).into_iter().flatten().flatten();
        let drafts = entries.filter(|it| it.file_name().to_string_lossy().starts_with(DRAFT));
        for draft in drafts.map(|entry| entry.path()).chain([self.incoming.clone()]) {
            _ = fs::remove_dir_all(&draft).or_else(|_| fs::remove_file(&draft));
        }
    }

    pub fn check_present(&self) -> Result<()> {
        if self.database.exists() {
            return Ok(());
        }
        Err(Error::invalid(format!(
            "there is no store in {}; name the project with --config or --data",
            self.folder.display()
        )))
    }

    /// Says whether there is a store. SQLite itself would take an emptied one for new and delete
    /// its log, and beside a log it does not notice a lost end.
    ///
    /// Call it before connecting: closing a file drops the process's locks on it.
    pub fn check_length(&self) -> Result<bool> {
        let file = match File::open(&self.database) {
            Err(error) if error.kind() == ErrorKind::NotFound => return self.check_no_remains(),
            file => file?,
        };
        let length = file.metadata()?.len();
        let mut header = [0; 100];
        let cut_short = || damaged(format!("it is cut short, at {length} bytes"));
        file.read_exact_at(&mut header, 0).map_err(|_| cut_short())?;
        if !header.starts_with(MAGIC) {
            return Err(damaged("it does not begin as a SQLite file does"));
        }
        // 1 stands for 65536.
        let page_bytes = u64::from(header[16]) << 8 | u64::from(header[17]) << 16;
        let present = length.checked_div(page_bytes).ok_or(damaged("its pages have no size"))?;
        let mut absent = (present + 1..=big_endian(&header[28..32]))
            .filter(|page| *page != LOCK_BYTE / page_bytes + 1)
            .peekable();
        // After a crash in the middle of a checkpoint, the log has them.
        if absent.peek().is_some() {
            let logged = self.logged_pages(page_bytes).unwrap_or_default();
            if absent.any(|page| !logged.contains(&page)) {
                return Err(cut_short());
            }
        }
        Ok(true)
    }

    fn check_no_remains(&self) -> Result<bool> {
        if self.incoming.exists() {
            return Err(damaged("a restore was cut off"));
        }
        if self.log.metadata().is_ok_and(|log| log.len() > 0) {
            return Err(damaged("it is missing, though its log is there"));
        }
        Ok(false)
    }

    /// See "WAL File Format" in <https://sqlite.org/fileformat.html>.
    fn logged_pages(&self, page_bytes: u64) -> Result<HashSet<u64>> {
        let log = File::open(&self.log)?;
        let mut header = [0; 32];
        let mut frame = [0; 24];
        log.read_exact_at(&mut header, 0)?;
        let mut pages = HashSet::new();
        let mut offset = header.len() as u64;
        // A frame with another salt is left over from the log's previous use.
        while log.read_exact_at(&mut frame, offset).is_ok() && frame[8..16] == header[16..24] {
            pages.insert(big_endian(&frame[..4]));
            offset += frame.len() as u64 + page_bytes;
        }
        Ok(pages)
    }

    /// Moves whatever there is of the database, and of `others`, into a new folder, and gives that.
    pub fn set_aside(&self, others: &[&str]) -> Result<Option<PathBuf>> {
        // The database goes first, so that it is never found here without its log.
        let names = ["store.db", "store.db-wal", "store.db-shm", "store.db-journal"];
        let present: Vec<_> = names
            .iter()
            .chain(others)
            .filter(|name| self.folder.join(name).symlink_metadata().is_ok())
            .collect();
        if present.is_empty() {
            return Ok(None);
        }
        let now = jiff::Timestamp::now().strftime("%Y%m%d-%H%M%S%.3f");
        let aside = self.folder.join(format!("replaced-{now}"));
        DirBuilder::new().mode(0o700).create(&aside)?;
        for name in present {
            fs::rename(self.folder.join(name), aside.join(name))?;
        }
        sync(&aside)?;
        sync(&self.folder)?;
        Ok(Some(aside))
    }
}

/// Makes a file's content, or a folder's names, survive a power cut.
pub fn sync(path: &Path) -> Result<()> {
    Ok(File::open(path)?.sync_all()?)
}

fn big_endian(bytes: &[u8]) -> u64 {
    bytes.iter().fold(0, |number, &byte| number << 8 | u64::from(byte))
}
