//! The thread that turns the host's changes into announcements. It sleeps until there is one.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, PipeReader, PipeWriter};
use std::mem::{self, MaybeUninit};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, poll};
use rustix::fs::inotify::{self, CreateFlags, Event, ReadFlags, WatchFlags};
use rustix::io::{Errno, retry_on_intr};

use super::path::{ServedPath, is_served_name};
use super::twins::{Twins, twin_id};
use super::watches::Watches;
use ctxfs_core::error::Result;
use ctxfs_core::event::{Change, Feed};
use ctxfs_core::os::mount_table::{self, Mount};

/// Events that come within this time of the first are announced together, each change once.
const DEBOUNCE: Duration = Duration::from_millis(20);

/// Past this many changed subtrees in a burst, the whole folder is announced in their stead.
const MAX_TREES: usize = 16;

/// Bounds the work between announcements while events keep coming.
const MAX_EVENTS: usize = 16_384;

/// Dropping it hangs up on the thread, which then ends.
pub struct Watcher {
    _line: PipeWriter,
}

impl Watcher {
    pub fn start(
        top: &Arc<ServedPath>,
        watches: &Arc<Watches>,
        twins: &Arc<Twins>,
        feed: &Feed,
    ) -> Result<Self> {
        let inotify = Arc::new(inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)?);
        let arrivals = WatchFlags::CREATE | WatchFlags::MOVED_TO;
        let above = top.root.path.parent();
        let (hang_up, line) = io::pipe()?;
        let event_loop = EventLoop {
            above_top: above.and_then(|above| inotify::add_watch(&inotify, above, arrivals).ok()),
            mount_table: File::open(mount_table::TABLE)?,
            mounts: mounts_inside(top)?,
            inotify: inotify.clone(),
            hang_up,
            top: top.clone(),
            watches: watches.clone(),
            twins: twins.clone(),
            feed: feed.clone(),
            names: HashMap::new(),
            trees: Vec::new(),
        };
        watches.start(inotify);
        thread::Builder::new().name("folder-watcher".into()).spawn(move || event_loop.run())?;
        Ok(Self { _line: line })
    }
}

struct EventLoop {
    inotify: Arc<OwnedFd>,
    /// The watch that sees the top folder being replaced.
    above_top: Option<i32>,
    /// Mounts raise no inotify event, but they wake a `poll` of this.
    mount_table: File,
    mounts: Vec<Mount>,
    hang_up: PipeReader,
    top: Arc<ServedPath>,
    watches: Arc<Watches>,
    twins: Arc<Twins>,
    feed: Feed,
    /// What happened in this burst to each name of each watch. The empty name is the folder.
    names: HashMap<(i32, OsString), ReadFlags>,
    /// The subtrees that were replaced in this burst.
    trees: Vec<PathBuf>,
}

impl EventLoop {
    fn run(mut self) {
        if let Err(error) = self.relay_until_hang_up() {
            tracing::warn!("no longer watching {}: {error}", self.top.root.path.display());
            self.watches.stop();
            self.forget_rules();
            self.announce(Change::Tree(self.top.root.namespace_path()));
        }
    }

    fn relay_until_hang_up(&mut self) -> Result<()> {
        loop {
            let mut waits = [
                PollFd::new(&self.hang_up, PollFlags::IN),
                PollFd::new(&self.mount_table, PollFlags::PRI),
                PollFd::new(&self.inotify, PollFlags::IN),
            ];
            retry_on_intr(|| poll(&mut waits, None))?;
            let [hung_up, remounted, _] = waits.map(|wait| !wait.revents().is_empty());
            if hung_up {
                return Ok(());
            }
            thread::sleep(DEBOUNCE);
            if remounted {
                self.compare_mounts()?;
            }
            self.read_events()?;
            self.announce_burst();
        }
    }

    fn compare_mounts(&mut self) -> Result<()> {
        let now = mounts_inside(&self.top)?;
        if now != self.mounts {
            self.mounts = now;
            self.restart();
        }
        Ok(())
    }

    fn read_events(&mut self) -> Result<()> {
        let mut buffer = [MaybeUninit::uninit(); 16 << 10];
        let mut events = inotify::Reader::new(self.inotify.clone(), &mut buffer);
        let mut count = 0;
        while count < MAX_EVENTS || !events.is_buffer_empty() {
            match events.next() {
                Ok(event) => self.note(&event),
                Err(Errno::AGAIN) => break,
                Err(errno) => return Err(errno.into()),
            }
            count += 1;
        }
        Ok(())
    }

    fn note(&mut self, event: &Event) {
        let name = OsStr::from_bytes(event.file_name().unwrap_or_default().to_bytes());
        if self.changes_rules(event, name) {
            // A symlink anywhere may lead to what is now ignored.
            self.trees.push(PathBuf::new());
        }
        let top_was_replaced =
            Some(event.wd()) == self.above_top && Some(name) == self.top.root.path.file_name();
        if top_was_replaced || event.events().contains(ReadFlags::QUEUE_OVERFLOW) {
            self.restart();
        } else if name.is_empty() || is_served_name(name) {
            let flags = self.names.entry((event.wd(), name.into())).or_insert(ReadFlags::empty());
            *flags |= event.events();
        }
    }

    fn changes_rules(&self, event: &Event, name: &OsStr) -> bool {
        self.top.root.ignores.is_some()
            && match name.as_bytes() {
                b".gitignore" | b".git" => {
                    self.watches.is_for_rules(event.wd())
                        || !self.watches.places(event.wd()).is_empty()
                }
                b"info" | b"exclude" => self.watches.is_for_rules(event.wd()),
                _ => false,
            }
    }

    fn forget_rules(&self) {
        if let Some(ignores) = &self.top.root.ignores {
            ignores.forget();
        }
    }

    fn restart(&mut self) {
        // While no folder stands at the path, the last one stays.
        _ = self.top.reopen_top();
        self.watches.forget(Path::new(""));
        self.trees.push(PathBuf::new());
    }

    fn announce_burst(&mut self) {
        if !self.trees.is_empty() {
            self.forget_rules();
        }
        for ((watch, name), flags) in mem::take(&mut self.names) {
            for folder in self.watches.places(watch) {
                self.announce_name(&folder, &name, flags);
            }
        }
        let mut trees = mem::take(&mut self.trees);
        trees.sort();
        trees.dedup_by(|later, earlier| later.starts_with(earlier));
        if trees.len() > MAX_TREES {
            trees = vec![PathBuf::new()];
        }
        if !trees.is_empty() {
            self.twins.sweep_soon();
        }
        for tree in trees {
            let mut path = self.top.root.namespace_path();
            path.extend(&tree);
            self.announce(Change::Tree(path));
        }
    }

    fn announce_name(&mut self, folder: &Arc<ServedPath>, name: &OsStr, flags: ReadFlags) {
        if name.is_empty() {
            return self.announce(Change::Node(folder.folder_id()));
        }
        let moved =
            flags.intersects(ReadFlags::DELETE | ReadFlags::MOVED_FROM | ReadFlags::MOVED_TO);
        let path = folder.path.join(name);
        if moved && self.watches.forget(&path) {
            self.forget_rules();
            self.trees.push(path.clone());
        }
        let twin = self.top.root.twin_name(&path);
        if twin.is_some() {
            self.twins.drop_if_outdated(&path);
        }
        // New permissions can make a name appear or vanish too.
        if moved || flags.intersects(ReadFlags::CREATE | ReadFlags::ATTRIB) {
            for name in [name.into()].into_iter().chain(twin.clone()) {
                self.announce(Change::Entry { folder: folder.folder_id(), name });
            }
            self.announce(Change::Node(folder.folder_id()));
        }
        // Also for a new file, which may have been given its forerunner's inode number.
        if let Ok(found) = folder.find(name) {
            self.announce(Change::Node(found.id()));
            if twin.is_some() {
                self.announce(Change::Node(twin_id(found.id())));
            }
        }
    }

    fn announce(&self, change: Change) {
        self.feed.announce(&change, None);
    }
}

impl Drop for EventLoop {
    fn drop(&mut self) {
        self.watches.stop();
    }
}

fn mounts_inside(top: &ServedPath) -> Result<Vec<Mount>> {
    let mut mounts = mount_table::mounts()?;
    mounts.retain(|mount| mount.point.starts_with(&top.root.path));
    Ok(mounts)
}
