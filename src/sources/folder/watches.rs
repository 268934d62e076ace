//! Which folders inotify watches, and so how long the kernel may cache what lies in them.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ops::Bound;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use rustix::fs::inotify::{self, WatchFlags};
use rustix::fs::{OFlags, fstatfs};

use super::path::{ServedPath, proc_path};
use ctxfs_core::node::Cache;

const EVENTS: WatchFlags = WatchFlags::CREATE
    .union(WatchFlags::DELETE)
    .union(WatchFlags::MOVE)
    .union(WatchFlags::MODIFY)
    .union(WatchFlags::ATTRIB)
    .union(WatchFlags::EXCL_UNLINK);

/// Filesystems that can change without this kernel's knowledge, by their `statfs` type.
const REMOTE_FILESYSTEMS: [u32; 8] = [
    0x0000_6969, // NFS
    0x00C3_6400, // Ceph
    0x0102_1997, // 9P
    0x0BD0_0BD0, // Lustre
    0x6573_5546, // FUSE and virtiofs
    0x786F_4256, // VirtualBox shared folders
    0xFE53_4D42, // SMB 2
    0xFF53_4D42, // CIFS
];

#[derive(Default)]
pub struct Watches {
    /// `None` while nothing reads events.
    table: Mutex<Option<Table>>,
}

struct Table {
    inotify: Arc<OwnedFd>,
    /// `None` for a folder that cannot be watched.
    by_path: BTreeMap<PathBuf, Option<i32>>,
    /// A folder has two paths while its rename is still among the unread events.
    by_watch: HashMap<i32, Vec<Arc<ServedPath>>>,
    /// On folders that are not served, but hold ignore rules.
    for_rules: HashSet<i32>,
}

impl Watches {
    pub fn start(&self, inotify: Arc<OwnedFd>) {
        *self.table.lock() = Some(Table {
            inotify,
            by_path: Default::default(),
            by_watch: Default::default(),
            for_rules: Default::default(),
        });
    }

    pub fn stop(&self) {
        *self.table.lock() = None;
    }

    /// Watches the folder if it can, and says for how long it and its entries may be cached.
    pub fn ensure(&self, folder: &Arc<ServedPath>) -> Cache {
        match self.table.lock().as_mut().and_then(|table| table.ensure(folder)) {
            Some(_) => Cache::UntilAnnounced,
            None => Cache::Briefly,
        }
    }

    /// Watches a folder that is not served for changes to the ignore rules in it.
    pub fn ensure_for_rules(&self, folder: &OwnedFd) {
        if let Some(table) = self.table.lock().as_mut() {
            let watch = table.add(folder);
            table.for_rules.extend(watch);
        }
    }

    pub fn is_for_rules(&self, watch: i32) -> bool {
        self.table.lock().as_ref().is_some_and(|table| table.for_rules.contains(&watch))
    }

    pub fn places(&self, watch: i32) -> Vec<Arc<ServedPath>> {
        let table = self.table.lock();
        table.as_ref().and_then(|table| table.by_watch.get(&watch)).cloned().unwrap_or_default()
    }

    /// Ends the watches at and below a path that now leads elsewhere. Says if there were any.
    pub fn forget(&self, path: &Path) -> bool {
        self.table.lock().as_mut().is_some_and(|table| table.forget(path))
    }
}

impl Table {
    fn ensure(&mut self, folder: &Arc<ServedPath>) -> Option<i32> {
        if let Some(&known) = self.by_path.get(&folder.path) {
            return known;
        }
        // Only the watch above a folder learns that it was renamed.
        if let Some(parent) = &folder.parent {
            self.ensure(parent)?;
        }
        let watch = self.add(&folder.open(OFlags::PATH | OFlags::DIRECTORY).ok()?);
        self.by_path.insert(folder.path.clone(), watch);
        self.by_watch.entry(watch?).or_default().push(folder.clone());
        watch
    }

    fn add(&self, folder: &OwnedFd) -> Option<i32> {
        if REMOTE_FILESYSTEMS.contains(&(fstatfs(folder).ok()?.f_type as u32)) {
            return None;
        }
        inotify::add_watch(&self.inotify, proc_path(folder), EVENTS).ok()
    }

    fn forget(&mut self, top: &Path) -> bool {
        let from_top = self.by_path.range::<Path, _>((Bound::Included(top), Bound::Unbounded));
        let gone: Vec<_> =
            from_top.map(|(path, _)| path).take_while(|p| p.starts_with(top)).cloned().collect();
        for path in &gone {
            let Some(watch) = self.by_path.remove(path).flatten() else { continue };
            let places = self.by_watch.entry(watch).or_default();
            places.retain(|served| served.path != *path);
            if places.is_empty() {
                self.by_watch.remove(&watch);
                // This fails if the folder was deleted, which ends its watch too.
                _ = inotify::remove_watch(&self.inotify, watch);
            }
        }
        !gone.is_empty()
    }
}
