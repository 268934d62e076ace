//! When a stored file's working copy is refreshed from the store, and when it is published.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::{Duration, Instant, SystemTime};

use bytes::Bytes;

use super::Stored;
use super::working_copy::{WorkingCopy, check_size};
use crate::front_matter::{self, FrontMatter};
use ctxfs_core::error::{Error, Result};
use ctxfs_core::marks::Marks;
use ctxfs_core::node::{Attr, Cache, Handle, Kind, OpenMode, Opened};
use ctxfs_store::{Basis, Inode, Reservation, SaveId};

/// For this long after a file is opened, another view's overwrite does not show in it, so that a
/// program reading it straight through gets one content and not a mix.
const UNDISTURBED: Duration = Duration::from_millis(900);
/// Reading a pad file puts off its expiry, at the cost of one write in this time.
const TOUCH_INTERVAL: Duration = Duration::from_secs(60);

pub struct FileState {
    /// The store's row, and the store's epoch when it was known to be current.
    row: Inode,
    epoch: Option<u64>,
    /// The revision that this view's kernel knows of, and its [`Attr::stamp`].
    shown: u64,
    stamp: u64,
    open: Option<Open>,
    /// Whether its last save was this view's.
    pub is_own_work: bool,
}

struct Open {
    copy: WorkingCopy,
    /// For as much of the copy as the store does not count yet.
    quota: Reservation,
    handles: usize,
    writers: usize,
    last_opened: Instant,
    /// That of the writer who opened it last.
    save: SaveId,
    /// Nothing but `O_TRUNC` has changed the copy. A shell flushes such a file before its command
    /// writes, and publishing then would show other views an empty file.
    only_emptied: bool,
    /// What a writer that emptied the file has saved so far. Each child of `script > file` saves.
    begun: Option<WorkingCopy>,
    /// Why it could not be saved before its lock ended. To save it now could undo another's work.
    forfeited: Option<Error>,
    /// Those of every revision that the copy has had.
    marks: Marks,
}

fn new_stamp() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

impl FileState {
    pub fn new(row: Inode, epoch: Option<u64>) -> Self {
        Self { shown: row.revision, row, epoch, stamp: new_stamp(), open: None, is_own_work: false }
    }

    pub fn attr(&mut self, file: &Stored) -> Result<Attr> {
        // While the database is away, the root has to be listed all the same: `state` says why.
        let is_excused = || file.kind == Kind::Folder && !file.store().health().available;
        let is_current = match self.reload(file) {
            Err(_) if is_excused() => false,
            reloaded => reloaded.map(|()| true)?,
        };
        let disturbs = |open: &Open| {
            self.row.rewritten > open.copy.base().number && open.last_opened.elapsed() < UNDISTURBED
        };
        if !self.open.as_ref().is_some_and(disturbs) {
            self.refresh(file);
        }
        let row = &self.row;
        let copy = self.open.as_ref().map(|open| &open.copy);
        let unsaved = copy.and_then(WorkingCopy::modified);
        Ok(Attr {
            kind: row.kind,
            mode: row.mode,
            size: copy.map_or(row.size, WorkingCopy::size),
            links: row.links,
            uid: row.uid,
            gid: row.gid,
            communal: row.communal,
            device: row.device,
            accessed: row.accessed,
            modified: unsaved.unwrap_or(row.modified),
            changed: unsaved
                .map_or(row.changed, |time| time.min(SystemTime::now()).max(row.changed)),
            stamp: self.stamp,
            cache: if is_current && self.shown == row.revision {
                Cache::UntilAnnounced
            } else {
                Cache::Never
            },
        })
    }

    fn reload(&mut self, file: &Stored) -> Result<()> {
        let epoch = Some(file.store().epoch());
        if self.epoch != epoch {
            self.row = file.store().inode(file.inode)?;
            self.epoch = epoch;
        }
        Ok(())
    }

    /// Takes up the row's revision, unless the copy has changes of its own, which are merged when it is saved.
    fn refresh(&mut self, file: &Stored) {
        if self.shown == self.row.revision || self.is_dirty() {
            return;
        }
        self.shown = self.row.revision;
        self.stamp = new_stamp();
        self.is_own_work = false;
        if let Some(open) = &mut self.open {
            open.copy = file.working_copy(self.row.content());
            open.marks |= self.row.marks.content;
        }
    }

    pub fn catch_up(&mut self, file: &Stored) -> Result<()> {
        self.reload(file).map(|()| self.refresh(file))
    }

    pub fn marks(&mut self, file: &Stored) -> Result<Marks> {
        match &self.open {
            Some(open) => Ok(open.marks),
            None => self.reload(file).map(|()| self.row.marks.content),
        }
    }

    /// Up to `limit` bytes of what was last saved, with its marks.
    pub fn saved_start(&mut self, file: &Stored, limit: usize) -> Result<(Vec<u8>, Marks)> {
        self.reload(file)?;
        let mut bytes = vec![0; self.row.size.min(limit as u64) as usize];
        file.store().read(self.row.content(), 0, &mut bytes)?;
        Ok((bytes, self.row.marks.content))
    }

    pub fn basis(&self) -> &Basis {
        &self.row.basis
    }

    fn is_dirty(&self) -> bool {
        self.open.as_ref().is_some_and(|open| open.copy.modified().is_some())
    }

    fn acquire(&mut self, file: &Stored, writer: bool) -> Result<&mut Open> {
        self.catch_up(file)?;
        let open = self.open.get_or_insert_with(|| Open {
            copy: file.working_copy(self.row.content()),
            quota: file.store().reservation(&file.space),
            handles: 0,
            writers: 0,
            last_opened: Instant::now(),
            save: SaveId::unique(),
            only_emptied: false,
            begun: None,
            forfeited: None,
            marks: Marks::NONE,
        });
        open.marks |= self.row.marks.content;
        if writer || open.writers == 0 {
            open.save = SaveId::unique();
        }
        open.handles += 1;
        open.writers += usize::from(writer);
        open.last_opened = Instant::now();
        Ok(open)
    }

    /// In the same hold of the lock as its last save, or another could leave a change for it to save.
    fn stop_writing(&mut self) {
        if let Some(open) = &mut self.open {
            open.writers -= 1;
            open.begun.take_if(|_| open.writers == 0);
        }
    }

    fn let_go(&mut self) {
        if let Some(open) = &mut self.open {
            open.handles -= 1;
            if open.handles == 0 {
                if self.is_dirty() {
                    // The kernel has cached content that could not be saved.
                    self.stamp = new_stamp();
                }
                self.open = None;
            }
        }
    }

    fn opened(&mut self) -> Result<&mut Open> {
        self.open.as_mut().ok_or(Error::plain(libc::EBADF))
    }

    /// Takes the quota for `size` now, as shells lose errors at `close`.
    fn reserve(&mut self, file: &Stored, size: u64) -> Result<()> {
        check_size(size)?;
        if size <= self.opened()?.copy.size() {
            return Ok(());
        }
        self.reload(file)?;
        let uncounted = size.saturating_sub(self.row.charged_size());
        self.opened()?.quota.grow_to(uncounted)
    }

    fn change(
        &mut self,
        file: &Stored,
        end: u64,
        write: impl FnOnce(&mut WorkingCopy) -> Result<()>,
    ) -> Result<()> {
        self.reserve(file, end)?;
        let open = self.opened()?;
        open.only_emptied = false;
        write(&mut open.copy).inspect_err(|_| self.settle())
    }

    /// Gives back what the copy no longer needs of the quota.
    fn settle(&mut self) {
        if let Some(open) = &mut self.open {
            open.quota.shrink_to(open.copy.size().saturating_sub(self.row.charged_size()));
        }
    }

    pub fn publish(&mut self, file: &Stored) -> Result<()> {
        if self.is_dirty() {
            let open = self.opened()?;
            open.forfeited.clone().map_or(Ok(()), Err)?;
            let is_anew = open.copy.is_anew();
            open.copy.note(|start| file.basis_for(start))?;
            let (row, is_merged) = open.copy.publish(&file.actor().saving_opened(open.save))?;
            open.begun = is_anew.then(|| file.working_copy(row.content()));
            open.only_emptied = false;
            open.marks |= row.marks.content;
            self.is_own_work = !is_merged;
            self.shown = row.revision;
            self.row = row;
            self.epoch = None;
            if is_merged {
                self.stamp = new_stamp();
            }
            self.settle();
        }
        Ok(())
    }

    /// Only an append that ends the front matter notes anything. The others leave the old text as
    /// stale as it was.
    fn basis_after_append(&self, file: &Stored, data: &[u8]) -> Result<Option<Basis>> {
        let room = (front_matter::MAX_BYTES as u64).saturating_sub(self.row.size) as usize;
        let data = &data[..data.len().min(room)];
        if self.row.basis != Basis::default() || memchr::memmem::find(data, b"---").is_none() {
            return Ok(None);
        }
        let mut start = vec![0; self.row.size as usize];
        file.store().read(self.row.content(), 0, &mut start)?;
        let had_ended = FrontMatter::of(&start).is_some();
        Ok((!had_ended).then(|| file.basis_for(&[&start, data].concat())))
    }

    /// A writer that emptied the file goes on from its own content, not from another view's.
    fn resume_anew(&mut self) -> Result<()> {
        let is_dirty = self.is_dirty();
        let rewritten = self.row.rewritten;
        let open = self.opened()?;
        let is_replaced = |own: &mut WorkingCopy| !is_dirty && rewritten > own.base().number;
        let own = open.begun.take_if(is_replaced);
        if let Some(own) = own {
            open.copy = own;
            self.stamp = new_stamp();
        }
        self.opened().map(|open| open.copy.mark_anew())
    }

    pub fn publish_or_forfeit(&mut self, file: &Stored) -> Result<()> {
        let published = self.publish(file);
        if let Some(open) = &mut self.open {
            open.forfeited = published.clone().err();
        }
        published
    }

    pub fn resize(&mut self, file: &Stored, size: u64) -> Result<()> {
        if file.kind != Kind::File {
            return Err(Error::plain(libc::EINVAL));
        }
        if self.open.as_ref().is_none_or(|open| open.writers == 0) {
            file.check_unpinned()?;
        }
        let open = self.acquire(file, false)?;
        let no_flush_will_come = open.writers == 0;
        open.only_emptied = false;
        let mut result = self.reserve(file, size).and_then(|()| self.opened()?.copy.resize(size));
        self.settle();
        if no_flush_will_come {
            result = result.and_then(|()| self.publish(file));
        }
        if let Some(open) = self.open.as_mut().filter(|open| open.writers == 0) {
            open.begun = None;
        }
        self.let_go();
        result
    }

    /// Keeps a time that was just set from being replaced when the copy is published.
    pub fn keep_modified(&mut self, time: Option<SystemTime>) {
        if let (Some(open), Some(time)) = (&mut self.open, time) {
            open.copy.set_modified(time);
        }
    }
}

pub fn open(file: Arc<Stored>, mode: OpenMode) -> Result<Opened> {
    if mode.changes() {
        file.check_unpinned()?;
    }
    if mode.truncate {
        // Emptying a file must work even if there is no room.
        _ = file.make_room();
    }
    file.store().check_holdings(file.inode.space_id(), &file.actor().agent)?;
    let mut state = file.lock();
    let save = state.acquire(&file, mode.changes())?.save;
    let stamp = state.stamp;
    let touched = state.row.touched;
    drop(state);
    let handle =
        Arc::new(OpenFile { file: file.clone(), mode, save, is_writer: mode.changes().into() });
    if mode.truncate {
        let mut state = file.lock();
        let open = state.opened()?;
        open.copy.resize(0)?;
        open.only_emptied = true;
    } else if file.space.name.is_scratch()
        && touched.elapsed().is_ok_and(|idle| idle > TOUCH_INTERVAL)
        && let Err(error) = file.store().touch(file.inode)
    {
        tracing::warn!("cannot put off the expiry of a pad file: {error}");
    }
    // Through the page cache, the kernel would split an append and place it at a stale size.
    Ok(if handle.appends() { Opened::Direct(handle) } else { Opened::Cached { handle, stamp } })
}

struct OpenFile {
    file: Arc<Stored>,
    mode: OpenMode,
    save: SaveId,
    /// Until it is released.
    is_writer: AtomicBool,
}

impl OpenFile {
    fn appends(&self) -> bool {
        self.mode.append && self.mode.write
    }
}

impl Handle for OpenFile {
    fn read(&self, offset: u64, length: usize) -> Result<Bytes> {
        self.file.lock().opened()?.copy.read(offset, length).map(Bytes::from)
    }

    fn write(&self, offset: u64, data: &[u8]) -> Result<()> {
        let file = &*self.file;
        file.make_room()?;
        let mut state = self.file.lock();
        if self.appends() {
            state.publish(file)?;
            state.reload(file)?;
            if state.row.links == 0 {
                // The store does not count a file that has no name.
                let size = state.row.size + data.len() as u64;
                state.reserve(file, size)?;
            }
            let basis = state.basis_after_append(file, data)?;
            state.row = file.store().append(
                &file.actor().saving_opened(self.save),
                &file.space,
                file.inode,
                data,
                basis.as_ref(),
            )?;
            state.epoch = None;
            state.refresh(file);
            return Ok(());
        }
        if self.mode.truncate {
            state.resume_anew()?;
        }
        state.change(file, offset.saturating_add(data.len() as u64), |it| it.write(offset, data))
    }

    fn write_pages(&self, offset: u64, data: &[u8]) -> Result<()> {
        let end = offset.saturating_add(data.len() as u64);
        // Its program was told long ago that it had written this.
        _ = self.file.make_room();
        self.file.lock().change(&self.file, end, |copy| copy.write_pages(offset, data))
    }

    fn extend(&self, size: u64) -> Result<()> {
        self.file.make_room()?;
        let mut state = self.file.lock();
        state.catch_up(&self.file)?;
        if size <= state.opened()?.copy.size() {
            return Ok(());
        }
        state.resize(&self.file, size)
    }

    fn flush(&self) -> Result<()> {
        let mut state = self.file.lock();
        if !self.mode.changes() || state.opened()?.only_emptied {
            return Ok(());
        }
        state.publish(&self.file)
    }

    fn sync(&self) -> Result<()> {
        self.file.lock().publish(&self.file)?;
        self.file.store().sync()
    }

    fn release(&self) -> Result<()> {
        let mut state = self.file.lock();
        let open = state.opened()?;
        if !self.is_writer.swap(false, Ordering::Relaxed) {
            return Ok(());
        }
        let is_left_to_another = open.only_emptied && open.writers > 1;
        let saved = if is_left_to_another { Ok(()) } else { state.publish(&self.file) };
        state.stop_writing();
        saved
    }
}

impl Drop for OpenFile {
    fn drop(&mut self) {
        let mut state = self.file.lock();
        if *self.is_writer.get_mut() {
            state.stop_writing();
        }
        state.let_go();
    }
}
