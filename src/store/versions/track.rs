//! Keeps the versions in step with each change, in the same transaction.

use std::path::Path;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use super::{Version, below, key, latest, numbered, row_bytes, select_versions, temporary};
use crate::Inode;
use crate::edit::Edit;
use crate::names::Slot;
use crate::sql::params;
use ctxfs_core::error::Result;
use ctxfs_core::node::Kind;
use ctxfs_core::record::{Record, RecordPath, Write};

/// The longest that one save is taken to last. A file that stays open, such as a log or a
/// database, gets a new version this often.
pub(super) const ONE_SAVE: Duration = Duration::from_secs(60);

impl Edit<'_> {
    /// Makes a file's new content a version under each of its names, and records the write.
    pub(crate) fn written(
        &mut self,
        file: &Inode,
        details: impl FnOnce(Write) -> Write,
    ) -> Result<()> {
        if self.space.name.is_scratch() {
            return Ok(());
        }
        let mut numbered = Vec::new();
        for path in self.paths_of(file.id)? {
            let number = match latest(self.tx, self.space, &path)? {
                Some(last) if self.continues(&last, file) => Some(self.amend(&last, file)?),
                _ => self.begin_version(&path, file)?,
            };
            numbered.push((path, number));
        }
        // A file without a name is nobody's memory.
        let Some((path, number)) = numbered.into_iter().next() else { return Ok(()) };
        self.record(|edit| {
            Ok(Record::Write(details(Write {
                path: RecordPath::new(edit.shown(path)),
                size: file.size,
                appended: None,
                partial: false,
                from_version: None,
                version: number,
            })))
        })
    }

    /// Notes that an inode, with all that it holds, has come to a name. Gives its version there.
    pub(crate) fn arrived(&mut self, slot: Slot, inode: &Inode) -> Result<Option<u64>> {
        if self.space.name.is_scratch() {
            return Ok(None);
        }
        let path = self.path_in(slot)?;
        for (path, inode) in self.descendants(&path, inode)? {
            self.begin_version(&path, &inode)?;
        }
        self.begin_version(&path, inode)
    }

    /// Notes that an inode, with all that it holds, has left a name, perhaps for another.
    pub(crate) fn left(&mut self, slot: Slot, inode: &Inode, to: Option<Slot>) -> Result<()> {
        if self.space.name.is_scratch() {
            return Ok(());
        }
        let path = self.path_in(slot)?;
        let last = latest(self.tx, self.space, &path)?;
        last.map_or(Ok(()), |last| self.end(&last))?;
        if inode.is_folder() {
            let sql = "UPDATE versions SET ended = ?4
                       WHERE space = ?1 AND path >= ?2 AND path < ?3 AND ended IS NULL";
            let (from, to) = below(&path);
            self.tx.run(sql, params![self.space.id, &from[..], &to[..], self.moment()])?;
            return Ok(());
        }
        let loses_nothing = to.is_some() || inode.links > 0 || inode.size == 0;
        if loses_nothing && temporary::is_staging(slot.1, to.map(|to| to.1)) {
            self.forget_if_new(&path, inode)?;
        }
        Ok(())
    }

    /// A change of mode is no save: editors make one after writing. It amends the present version,
    /// unless that is another run's, since an undo would then not know the mode that it had.
    pub(crate) fn mode_changed(&mut self, inode: &Inode) -> Result<()> {
        let mode = inode.kind.mode_bits() | inode.mode;
        let sql =
            select_versions!("WHERE inode = ?1 AND revision = ?2 AND ended IS NULL AND mode <> ?3");
        for last in self.tx.all(sql, params![inode.id, inode.revision, mode], Version::from_row)? {
            let is_own = last.run.as_deref() == self.by.run.as_deref()
                && (last.run.is_some() || last.save == self.by.save);
            if is_own {
                let sql =
                    "UPDATE versions SET mode = ?4 WHERE space = ?1 AND path = ?2 AND number = ?3";
                self.tx.run(sql, params![self.space.id, key(&last.path), last.number, mode])?;
            } else {
                self.begin_version(&last.path, inode)?;
            }
        }
        Ok(())
    }

    /// Removes a version, and leaves what only it needed to the sweeper. Says whether it was there.
    pub(super) fn forget(&mut self, version: &Version) -> Result<bool> {
        let sql =
            "DELETE FROM versions WHERE space = ?1 AND path = ?2 AND number = ?3 AND inode = ?4";
        let Version { path, number, content, kind, .. } = version;
        let was_there =
            self.tx.run(sql, params![self.space.id, key(path), *number, content.inode])? > 0;
        if was_there {
            self.pieces.count(-row_bytes(path, *kind, content.size, &version.basis));
            self.leave_garbage(&Inode::load(self.tx, content.inode)?)?;
        }
        Ok(was_there)
    }

    /// Forgets that a file was at `path`, if this run has only just made it, in one save.
    fn forget_if_new(&mut self, path: &Path, file: &Inode) -> Result<()> {
        let mut versions = super::of_inode(self.tx, file.id)?;
        let is_new = versions.iter().all(|version| self.is_own_and_recent(version));
        versions.retain(|version| version.path == path);
        let ([only], true) = (&versions[..], is_new) else { return Ok(()) };
        // Nothing else would say who replaced what was there.
        let earlier = numbered(self.tx, self.space, path, only.number - 1)?;
        if earlier.is_some_and(|it| it.ended == Some(only.saved)) {
            return Ok(());
        }
        self.forget(only).map(drop)
    }

    fn begin_version(&mut self, path: &Path, inode: &Inode) -> Result<Option<u64>> {
        let is_kept = match inode.kind {
            Kind::Folder => true,
            Kind::File | Kind::Symlink => !path.file_name().is_some_and(temporary::is_side_file),
            _ => false,
        };
        if !is_kept {
            return Ok(None);
        }
        let last = latest(self.tx, self.space, path)?;
        last.as_ref().map_or(Ok(()), |last| self.end(last))?;
        let number = 1 + match last {
            Some(last) if last.ended.is_none() => last.number,
            last => self.last_expired(path)?.max(last.map_or(0, |last| last.number)),
        };
        self.insert(path, number, inode, self.moment())?;
        self.pieces.count(row_bytes(path, inode.kind, inode.size, &inode.basis));
        self.expire_surplus(path, number)?;
        Ok(Some(number))
    }

    /// Whether a write belongs to the same save as the last version, or fills a file just made.
    fn continues(&self, last: &Version, file: &Inode) -> bool {
        let same_save = last.save.is_some() && last.save == self.by.save && self.is_recent(last);
        last.ended.is_none()
            && last.content.inode == file.id
            && (same_save || last.content.number == 0 && self.is_own_and_recent(last))
    }

    fn amend(&mut self, last: &Version, file: &Inode) -> Result<u64> {
        let space = self.space.id;
        let path = key(&last.path);
        let sql = "DELETE FROM versions WHERE space = ?1 AND path = ?2 AND number = ?3";
        self.tx.run(sql, params![space, path, last.number])?;
        // The version before it lasts until the save is complete, so that no moment has neither.
        let sql = "UPDATE versions SET ended = ?5
                   WHERE space = ?1 AND path = ?2 AND number = ?3 AND ended = ?4";
        let values = params![space, path, last.number - 1, last.saved, self.moment()];
        if last.number > 1 && self.tx.run(sql, values)? == 0 {
            let sql =
                "UPDATE expiries SET until = ?4 WHERE space = ?1 AND path = ?2 AND until = ?3";
            self.tx.run(sql, params![space, path, last.saved, self.moment()])?;
        }
        let began = if last.content.number == 0 { self.moment() } else { last.began };
        self.insert(&last.path, last.number, file, began)?;
        self.pieces.count(file.basis.sources.len() as i64 - last.basis.sources.len() as i64);
        Ok(last.number)
    }

    fn insert(&self, path: &Path, number: u64, inode: &Inode, began: SystemTime) -> Result<()> {
        let sql = "INSERT INTO versions
                   VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12, NULL, NULL, ?13, ?14, ?15,
                           ?16, NULL)";
        let values = params![
            self.space.id,
            key(path),
            number,
            inode.id,
            inode.revision,
            inode.size,
            inode.kind.mode_bits() | inode.mode,
            &*self.by.agent,
            self.by.run.as_deref(),
            self.by.save.map(|save| save.0),
            began,
            self.moment(),
            inode.marks,
            &*inode.basis.sources,
            inode.basis.expiry_at(path),
            inode.modified,
        ];
        self.tx.run(sql, values).map(drop)
    }

    fn end(&self, version: &Version) -> Result<()> {
        let sql = "UPDATE versions SET ended = ?4
                   WHERE space = ?1 AND path = ?2 AND number = ?3 AND ended IS NULL";
        let values = params![self.space.id, key(&version.path), version.number, self.moment()];
        self.tx.run(sql, values).map(drop)
    }

    fn is_own_and_recent(&self, version: &Version) -> bool {
        self.is_recent(version) && version.run.as_deref() == self.by.run.as_deref()
    }

    fn is_recent(&self, version: &Version) -> bool {
        self.now.duration_since(version.began).is_ok_and(|age| age < ONE_SAVE)
    }

    /// Now, in whole microseconds, so that a time as `versions` prints it finds its version.
    fn moment(&self) -> SystemTime {
        let nanos = self.now.duration_since(UNIX_EPOCH).map_or(0, |since| since.subsec_nanos());
        self.now - Duration::from_nanos((nanos % 1000).into())
    }
}
