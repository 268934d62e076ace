//! One change to one space: its rows and its record commit together, and only then is it announced.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::atomic::Ordering;
use std::time::SystemTime;

use super::engine::WriteLock;
use super::history::Chain;
use super::pieces::Pieces;
use super::pinned_memory::check_unpinned;
use super::sql::{Tx, params};
use super::{Actor, Inode, InodeId, Revision, Space, Store};
use ctxfs_core::error::Result;
use ctxfs_core::event::Change;
use ctxfs_core::record::{Record, RecordPath};

pub struct Edit<'a> {
    pub tx: Tx<'a>,
    pub space: &'a Space,
    pub now: SystemTime,
    /// The caller has reserved room for whatever this adds.
    pub reserved: bool,
    pub by: &'a Actor,
    pub pieces: Pieces<'a>,
    /// Revisions that have lost chunks.
    pub superseded: Vec<Revision>,
    pub store: &'a Store,
    /// It has saved a fact that will expire.
    pub sets_expiry: bool,
    changes: Vec<Change>,
    began_day: bool,
    left_garbage: bool,
}

impl Store {
    pub(super) fn edit<T>(
        &self,
        by: &Actor,
        space: &Space,
        mut work: impl FnMut(&mut Edit) -> Result<T>,
    ) -> Result<T> {
        self.edit_all(by, std::slice::from_ref(space), |edits| work(&mut edits[0]))
    }

    /// One transaction for several spaces. `work` gets their edits in the same order.
    pub(super) fn edit_all<T>(
        &self,
        by: &Actor,
        spaces: &[Space],
        work: impl FnMut(&mut [Edit]) -> Result<T>,
    ) -> Result<T> {
        self.edit_spaces(by, spaces, spaces.iter().any(|space| !space.name.is_scratch()), work)
    }

    /// For a change that is recorded even in a pad.
    pub(super) fn edit_on_record<T>(
        &self,
        by: &Actor,
        space: &Space,
        mut work: impl FnMut(&mut Edit) -> Result<T>,
    ) -> Result<T> {
        self.edit_spaces(by, std::slice::from_ref(space), true, |edits| work(&mut edits[0]))
    }

    fn edit_spaces<T>(
        &self,
        by: &Actor,
        spaces: &[Space],
        is_recorded: bool,
        mut work: impl FnMut(&mut [Edit]) -> Result<T>,
    ) -> Result<T> {
        // Always in one order, so that two such changes cannot wait for each other.
        let ids: BTreeSet<_> = spaces.iter().map(|space| space.id).collect();
        let chain = is_recorded.then_some(WriteLock::Chain(&by.agent));
        let locks: Vec<_> = ids.into_iter().map(WriteLock::Space).chain(chain).collect();
        self.write_backlog_of(&by.agent);
        let mut growth = Vec::new();
        let mut sets_expiry = false;
        let unreserve = |growth: &mut Vec<(&Space, u64)>| {
            growth.drain(..).for_each(|(space, bytes)| self.unreserve(&space.name, bytes));
        };
        let outcome = self.engine.write(&locks, |tx| {
            unreserve(&mut growth);
            let before: Vec<_> = spaces.iter().map(|it| it.totals(tx)).collect::<Result<_>>()?;
            let mut edits: Vec<_> = spaces.iter().map(|it| Edit::new(self, tx, by, it)).collect();
            let value = work(&mut edits)?;
            let mut effects = Vec::new();
            for ((space, mut edit), before) in spaces.iter().zip(edits).zip(before) {
                edit.finish()?;
                sets_expiry |= edit.sets_expiry;
                let after = space.totals(tx)?;
                if !edit.reserved {
                    let grown = after.used.saturating_sub(before.used);
                    growth.push((space, self.admit_growth(tx, space, grown)?));
                }
                edit.changes.iter().for_each(|change| tx.notify(|| change.into()));
                effects.push((after, edit.changes, edit.began_day, edit.left_garbage));
            }
            Ok((value, effects))
        });
        unreserve(&mut growth);
        let (value, effects) = outcome?;
        if sets_expiry {
            self.new_expiry.notify_one();
        }
        self.advance_epoch();
        for (space, (totals, changes, began_day, left_garbage)) in spaces.iter().zip(effects) {
            for change in &changes {
                self.feed.announce(change, by.view);
            }
            if began_day {
                self.announce_new_day();
            }
            if self.note_totals(space, totals) || left_garbage {
                self.pins.ask_for_sweep();
            }
        }
        Ok(value)
    }

    /// For work that looks around as a change would, and makes none. It holds up no writer.
    pub(super) fn survey<T>(
        &self,
        by: &Actor,
        space: &Space,
        work: impl FnOnce(&Edit) -> Result<T>,
    ) -> Result<T> {
        self.engine.read(|tx| work(&Edit::new(self, tx, by, space)))
    }

    /// Gives back the bytes, which it has reserved.
    fn admit_growth(&self, tx: Tx, space: &Space, bytes: u64) -> Result<u64> {
        if bytes > 0 {
            self.check_disk(bytes)?;
            self.reserve_written(tx, &space.name, bytes)?;
        }
        Ok(bytes)
    }

    pub(super) fn advance_epoch(&self) {
        self.epoch.fetch_add(1, Ordering::SeqCst);
    }
}

impl<'a> Edit<'a> {
    fn new(store: &'a Store, tx: Tx<'a>, by: &'a Actor, space: &'a Space) -> Self {
        Self {
            tx,
            space,
            now: SystemTime::now(),
            reserved: false,
            by,
            pieces: Pieces::new(tx, space.id),
            superseded: Vec::new(),
            store,
            sets_expiry: false,
            changes: Vec::new(),
            began_day: false,
            left_garbage: false,
        }
    }

    fn finish(&mut self) -> Result<()> {
        for old in std::mem::take(&mut self.superseded) {
            // A version keeps every chunk of its revision, which leaves nothing to sweep.
            if !old.has_version(self.tx)? {
                self.leave_garbage(&Inode::load(self.tx, old.inode)?)?;
            }
        }
        self.pieces.save_growth().map(drop)
    }

    /// Writes an inode back, as changed just now.
    pub fn update(&mut self, inode: &mut Inode) -> Result<()> {
        check_unpinned(self.tx, self.by, self.space, inode.id)?;
        inode.changed = self.now;
        inode.touched = self.now;
        self.sets_expiry |= inode.basis.expires.is_some();
        self.changes.push(Change::Node(inode.id.into()));
        inode.update(self.tx)
    }

    /// Notes that `name` changed in `folder`, which thereby gained `subfolders` (or lost some).
    pub fn entry_changed(&mut self, folder: InodeId, name: &OsStr, subfolders: i64) -> Result<()> {
        self.announce_entry(folder, name);
        let sql = "UPDATE inodes SET links = links + ?2, modified = ?3, changed = ?3, touched = ?3
                   WHERE id = ?1";
        self.tx.run(sql, params![folder, subfolders, self.now]).map(drop)
    }

    pub fn announce_entry(&mut self, folder: InodeId, name: &OsStr) {
        self.changes.push(Change::Entry { folder: folder.into(), name: name.to_owned() });
    }

    /// Leaves it to the sweeper to free what `inode` no longer needs, as a view may still read it.
    pub fn leave_garbage(&mut self, inode: &Inode) -> Result<()> {
        self.left_garbage = true;
        let sql = "INSERT INTO garbage VALUES (?1, ?2, ?3) ON CONFLICT (inode)
                   DO UPDATE SET revision = excluded.revision, mark = excluded.mark";
        self.tx.run(sql, params![inode.id, inode.revision, fastrand::i64(..)]).map(drop)
    }

    /// The path of an inode within its space; `None` once it has no name.
    pub fn path_of(&self, mut id: InodeId) -> Result<Option<PathBuf>> {
        let mut names = Vec::new();
        while id != self.space.root() {
            let sql =
                "SELECT folder, name FROM entries WHERE inode = ?1 ORDER BY folder, name LIMIT 1";
            let entry = self.tx.first(sql, params![id], |row| {
                Ok((InodeId(row.int(0)?), OsStr::from_bytes(row.bytes(1)?).to_owned()))
            })?;
            let Some((folder, name)) = entry else { return Ok(None) };
            names.push(name);
            id = folder;
        }
        Ok(Some(names.into_iter().rev().collect()))
    }

    /// The path of `name` in `folder`, as the actor sees it.
    pub fn shown_path(&self, folder: InodeId, name: &OsStr) -> Result<PathBuf> {
        Ok(self.shown(self.path_in((folder, name))?))
    }

    pub fn shown(&self, within: PathBuf) -> PathBuf {
        self.space.name.path_for(&self.by.agent).iter().chain(&within).collect()
    }

    /// Adds to the actor's history, unless the space is scratch.
    pub fn record(&mut self, record: impl FnOnce(&Self) -> Result<Record>) -> Result<()> {
        if self.space.name.is_scratch() {
            return Ok(());
        }
        self.record_anywhere(&record(self)?)
    }

    /// For a pad, the chain must have been locked by [`Store::edit_on_record`].
    pub fn record_anywhere(&mut self, record: &Record) -> Result<()> {
        let mut chain = Chain::load(self.tx, self.store, self.by)?;
        chain.append(record)?;
        self.began_day |= chain.began_day;
        Ok(())
    }

    /// Records a change to an inode under its present path. One without a name is nobody's memory.
    pub fn record_on(
        &mut self,
        id: InodeId,
        record: impl FnOnce(RecordPath) -> Record,
    ) -> Result<()> {
        if self.space.name.is_scratch() {
            return Ok(());
        }
        let Some(path) = self.path_of(id)? else { return Ok(()) };
        self.record(|edit| Ok(record(RecordPath::new(edit.shown(path)))))
    }
}
