//! The folder's files, folders and symlinks as nodes.

use std::any::Any;
use std::ffi::OsStr;
use std::fs::File;
use std::os::fd::BorrowedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use bytes::Bytes;
use parking_lot::Mutex;
use rustix::fs::{Access, AtFlags, Dir, FileType, OFlags, Stat, StatxFlags, fstat, statx};

use super::credentials::withheld;
use super::path::{Resolved, is_served_name, left_out};
use super::twins::{Twin, Twins, original_of};
use super::watches::Watches;
use ctxfs_core::error::{Error, Result};
use ctxfs_core::node::{
    Attr, Cache, Entry, Handle, Kind, Node, NodeId, NodeRef, OpenMode, Opened, fingerprint,
    read_only,
};

/// How long what a lookup saw may answer the `attr` that follows it.
const LOOKUP_STAYS_FRESH: Duration = Duration::from_millis(1);

pub struct Document {
    id: NodeId,
    found: Resolved,
    watches: Arc<Watches>,
    twins: Arc<Twins>,
    seen: Mutex<LastSeen>,
}

/// A file or symlink as it last was.
struct LastSeen {
    stat: Stat,
    /// Set until `attr` has reported it.
    looked_up: Option<Instant>,
}

/// Whether it is a document that has a twin.
pub fn has_twin(node: &dyn Node) -> bool {
    (node as &dyn Any).downcast_ref::<Document>().is_some_and(|Document { found, .. }| {
        found.kind == Kind::File && found.served.root.twin_name(&found.served.path).is_some()
    })
}

impl Document {
    pub fn new(found: Resolved, watches: Arc<Watches>, twins: Arc<Twins>) -> Arc<Self> {
        let seen = Mutex::new(LastSeen { stat: found.stat, looked_up: Some(Instant::now()) });
        Arc::new(Self { id: found.id(), found, watches, twins, seen })
    }

    /// Every look at a folder starts here, so that its watch misses no later change.
    fn watch(&self) -> Result<Cache> {
        match self.found.kind {
            Kind::Folder => Ok(self.watches.ensure(&self.found.served)),
            _ => Err(Error::plain(libc::ENOTDIR)),
        }
    }

    fn child(&self, name: &OsStr) -> Result<Arc<Self>> {
        Ok(Self::new(self.found.served.find(name)?, self.watches.clone(), self.twins.clone()))
    }

    fn twin(&self, name: &OsStr) -> Result<NodeRef> {
        let original = original_of(name.as_ref()).ok_or_else(Error::not_found)?;
        let original = self.child(original.as_os_str())?;
        if !has_twin(&*original) {
            return Err(Error::not_found());
        }
        Ok(Twin::new(original.found.served.clone(), original, self.twins.clone()))
    }

    fn folder_attr(&self) -> Result<Attr> {
        let cache = self.watch()?;
        match self.found.served.probe()? {
            Resolved { kind: Kind::Folder, stat, .. } => Ok(self.describe(&stat, cache)),
            _ => Err(Error::plain(libc::ESTALE)),
        }
    }

    fn leaf_attr(&self) -> Result<Attr> {
        let served = &self.found.served;
        let cache = served.parent.as_ref().map_or(Cache::Briefly, |up| self.watches.ensure(up));
        let mut seen = self.seen.lock();
        if seen.looked_up.take().is_none_or(|time| time.elapsed() > LOOKUP_STAYS_FRESH) {
            match served.probe() {
                Ok(now) if now.id() == self.id => seen.stat = now.stat,
                Err(error) if !error.is_not_found() => return Err(error),
                // It has lost its name, but whoever holds it open may go on reading.
                _ => return Ok(self.describe(&seen.stat, Cache::Never)),
            }
        }
        // A change through another hard link raises no event here.
        Ok(self.describe(&seen.stat, if seen.stat.st_nlink > 1 { Cache::Briefly } else { cache }))
    }

    fn describe(&self, stat: &Stat, cache: Cache) -> Attr {
        let modified = time(stat.st_mtime, stat.st_mtime_nsec);
        let attr = match (self.found.kind, &self.found.target) {
            (Kind::Folder, _) => Attr::read_only_folder(modified),
            (kind, Some(target)) => {
                let size = target.as_os_str().len() as u64;
                Attr { kind, mode: 0o777, ..Attr::read_only_file(size, modified) }
            }
            _ => Attr::read_only_file(stat.st_size as u64, modified),
        };
        Attr { changed: time(stat.st_ctime, stat.st_ctime_nsec), stamp: stamp(stat), cache, ..attr }
    }

    /// Settles the common entry with one system call, which never waits for a FUSE server.
    fn is_plainly_readable_file(&self, folder: BorrowedFd, name: &OsStr) -> bool {
        let flags = AtFlags::SYMLINK_NOFOLLOW | AtFlags::NO_AUTOMOUNT | AtFlags::STATX_DONT_SYNC;
        statx(folder, name, flags, StatxFlags::MODE | StatxFlags::UID).is_ok_and(|stat| {
            self.found.served.plainly_may(Access::READ_OK, stat.stx_mode.into(), stat.stx_uid)
        })
    }
}

impl Node for Document {
    fn id(&self) -> NodeId {
        self.id
    }

    fn attr(&self) -> Result<Attr> {
        if self.found.kind == Kind::Folder { self.folder_attr() } else { self.leaf_attr() }
    }

    fn lookup(&self, name: &OsStr) -> Result<NodeRef> {
        self.watch()?;
        match self.child(name) {
            Err(error) if error.is_not_found() => self.twin(name),
            found => Ok(found?),
        }
    }

    fn list(&self) -> Result<Vec<Entry>> {
        self.watch()?;
        let served = &self.found.served;
        let mut folder = Dir::new(served.open(OFlags::DIRECTORY).map_err(left_out)?)?;
        let rules = served.rules()?;
        let mut entries = Vec::new();
        while let Some(entry) = folder.read().transpose()? {
            let name = OsStr::from_bytes(entry.file_name().to_bytes());
            let is_file = entry.file_type() == FileType::RegularFile && is_served_name(name);
            let is_plain = is_file && !served.root.may_withhold(&served.path.join(name));
            if is_plain && self.is_plainly_readable_file(folder.fd()?, name) {
                if !rules.ignore(name, false) {
                    entries.push(Entry::new(name, Kind::File));
                }
                continue;
            }
            match served.find(name) {
                Ok(found) => entries.push(Entry::new(name, found.kind)),
                Err(error) if error.is_not_found() => {}
                Err(error) => return Err(error),
            }
        }
        let files = entries.iter().filter(|entry| entry.kind == Kind::File);
        let twins: Vec<_> =
            files.filter_map(|file| served.root.twin_name(&served.path.join(&file.name))).collect();
        entries.extend(twins.into_iter().map(|name| Entry::new(name, Kind::File)));
        // The sort is stable, so a real name comes before a twin's and stays.
        entries.sort_by(|a, b| a.name.cmp(&b.name));
        entries.dedup_by(|later, earlier| later.name == earlier.name);
        Ok(entries)
    }

    fn read_link(&self) -> Result<PathBuf> {
        self.found.target.clone().ok_or(Error::plain(libc::EINVAL))
    }

    /// Opens the host's file at once. A true stamp needs a descriptor anyway, and a reader keeps
    /// its file when an editor replaces it.
    fn open(self: Arc<Self>, mode: OpenMode) -> Result<Opened> {
        match self.found.kind {
            Kind::Folder => return Err(Error::plain(libc::EISDIR)),
            _ if mode.changes() => return Err(read_only()),
            _ => {}
        }
        // Not blocking, in case a FIFO has taken the name.
        let file = self.found.served.open(OFlags::NONBLOCK | OFlags::NOCTTY).map_err(left_out)?;
        let stat = fstat(&file)?;
        if !FileType::from_raw_mode(stat.st_mode).is_file() || stat.st_ino != self.found.stat.st_ino
        {
            return Err(Error::plain(libc::ESTALE));
        }
        // It may have gained a key since it was looked up.
        if withheld(&self.found.served, stat.st_size as u64).is_some() {
            return Err(Error::not_found());
        }
        *self.seen.lock() = LastSeen { stat, looked_up: None };
        Ok(Opened::Cached {
            handle: Arc::new(OpenFile { file: file.into(), start: 0 }),
            stamp: stamp(&stat),
        })
    }
}

pub struct OpenFile {
    pub file: File,
    /// Where in the file its content begins.
    pub start: u64,
}

impl Handle for OpenFile {
    fn read(&self, offset: u64, length: usize) -> Result<Bytes> {
        self.file.read(offset.saturating_add(self.start), length)
    }
}

pub fn stamp(stat: &Stat) -> u64 {
    let times = (stat.st_mtime, stat.st_mtime_nsec, stat.st_ctime, stat.st_ctime_nsec);
    fingerprint((times, stat.st_size))
}

/// A time before 1970 is shown as 1970.
fn time(seconds: i64, nanoseconds: u64) -> SystemTime {
    let since = Duration::from_secs(seconds.max(0) as u64) + Duration::from_nanos(nanoseconds);
    SystemTime::UNIX_EPOCH.checked_add(since).unwrap_or(SystemTime::UNIX_EPOCH)
}
