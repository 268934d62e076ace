//! Bringing versions back, as new ones.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::{Version, numbered, of_tree};
use crate::edit::Edit;
use crate::sql::params;
use crate::{Actor, Draft, Inode, SaveId, Space, Store};
use ctxfs_core::error::{Error, Result};
use ctxfs_core::node::{Kind, NewNode};
use ctxfs_core::record::{Record, RecordPath, Restore, Write};

#[derive(Clone, Copy)]
pub enum Wanted {
    Number(u64),
    At(SystemTime),
}

pub struct Restoration<'a> {
    pub path: &'a Path,
    pub wanted: Wanted,
    /// The person who decides, if it is not the agent.
    pub by: Option<&'a str>,
    /// Also removes what was not there at the time.
    pub exact: bool,
    /// Is asked before a name is made or removed. A refusal undoes the whole restoration.
    pub may_name: &'a dyn Fn(&Path) -> Result<()>,
    /// A path for which it is false is left as it is.
    pub is_visible: &'a dyn Fn(&Path) -> bool,
    /// Versions that ended before then may have expired.
    pub cutoff: Option<SystemTime>,
}

impl Store {
    /// Restores all or nothing, and gives the paths that changed; `None` if no version fits.
    pub fn restore(
        &self,
        by: &Actor,
        space: &Space,
        what: &Restoration,
    ) -> Result<Option<Vec<PathBuf>>> {
        self.make_room(space, &by.agent)?;
        self.edit(&by.saving(SaveId::unique()), space, |edit| {
            let Some(changed) = edit.restore(what)? else { return Ok(None) };
            let changed = changed.into_iter().map(|(path, _)| path).collect();
            edit.record(|edit| {
                let path = RecordPath::new(edit.shown(what.path.to_owned()));
                Ok(Record::Restore(match what.wanted {
                    Wanted::Number(number) => Restore {
                        path,
                        from_version: Some(number),
                        at: None,
                        by: what.by.map(Into::into),
                    },
                    Wanted::At(time) => {
                        let at = jiff::Timestamp::try_from(time).ok().map(|time| time.to_string());
                        Restore { path, from_version: None, at, by: what.by.map(Into::into) }
                    }
                }))
            })?;
            Ok(Some(changed))
        })
    }

    /// Each path that [`Self::restore`] would change, and whether it would be deleted.
    pub fn preview_restore(
        &self,
        by: &Actor,
        space: &Space,
        what: &Restoration,
    ) -> Result<Option<Vec<(PathBuf, bool)>>> {
        let mut outcome = None;
        // The error rolls it back.
        let failure = self.edit(by, space, |edit| -> Result<()> {
            outcome = Some(edit.restore(what)?);
            Err(Error::plain(libc::ECANCELED))
        });
        outcome.map_or_else(|| failure.map(|()| None), Ok)
    }
}

impl Edit<'_> {
    fn restore(&mut self, what: &Restoration) -> Result<Option<Vec<(PathBuf, bool)>>> {
        let versions = self.wanted(what)?;
        if versions.is_empty() {
            return Ok(None);
        }
        let removed = if what.exact { self.remove_others(what, &versions)? } else { Vec::new() };
        let mut changed: Vec<_> = removed.into_iter().map(|path| (path, true)).collect();
        for version in versions.iter().filter(|version| version.ended.is_some()) {
            if self.bring_back(version, what)? {
                changed.push((version.path.clone(), false));
            }
        }
        Ok(Some(changed))
    }

    fn wanted(&self, what: &Restoration) -> Result<Vec<Version>> {
        match what.wanted {
            Wanted::Number(number) => match numbered(self.tx, self.space, what.path, number)? {
                Some(version) if version.kind == Kind::Folder => Err(Error::invalid(
                    "it is a folder, whose files each have their own numbers; give --at TIME",
                )),
                version => Ok(Vec::from_iter(version)),
            },
            Wanted::At(time) => {
                if let Some(since) =
                    self.known_since(what.path)?.max(what.cutoff).filter(|since| time < *since)
                {
                    let since = jiff::Timestamp::try_from(since).unwrap_or_default();
                    return Err(Error::new(
                        libc::ERANGE,
                        format!(
                            "versions from that time may have expired, so nothing was changed. Give a time \
                         after {since:.6}, or one file's --version"
                        ),
                    ));
                }
                let mut versions = of_tree(self.tx, self.space, what.path)?;
                versions.retain(|version| {
                    !self.space.name.is_episode(&version.path)
                        && (what.is_visible)(&version.path)
                        && version.saved <= time
                        && version.ended.is_none_or(|ended| time < ended)
                });
                Ok(versions)
            }
        }
    }

    fn remove_others(&mut self, what: &Restoration, versions: &[Version]) -> Result<Vec<PathBuf>> {
        let first_folders = self.space.name.first_folders().iter();
        let mut kept: HashSet<_> = first_folders.map(|name| (Path::new(name), true)).collect();
        for version in versions {
            kept.insert((&*version.path, version.kind == Kind::Folder));
            kept.extend(version.path.ancestors().skip(1).map(|folder| (folder, true)));
        }
        let mut removed = Vec::new();
        for (path, inode) in self.tree(what.path)?.into_iter().rev() {
            if !kept.contains(&(&*path, inode.is_folder()))
                && !self.space.name.is_episode(&path)
                && (what.is_visible)(&path)
            {
                (what.may_name)(&path)?;
                self.remove_at(&path, inode.is_folder())?;
                removed.push(path);
            }
        }
        Ok(removed)
    }

    /// Says whether anything changed.
    fn bring_back(&mut self, version: &Version, what: &Restoration) -> Result<bool> {
        let path = &*version.path;
        let inode = match self.inode_at(path)? {
            Some(found) if found.is_folder() != (version.kind == Kind::Folder) => {
                return Err(Error::invalid(format!(
                    "{} was a {} and is now a {}; move it away, or give --exact to remove it",
                    self.shown(path.to_owned()).display(),
                    version.kind.name(),
                    found.kind.name()
                )));
            }
            Some(found) if found.is_folder() && found.mode == version.mode => return Ok(false),
            Some(found) if found.is_folder() => found,
            // Writing in place would change a hard link's other names too.
            Some(found)
                if found.kind == Kind::File && version.kind == Kind::File && found.links == 1 =>
            {
                found
            }
            found => self.make_again(version, found.is_some(), what)?,
        };
        self.fill(inode, version).map(|()| true)
    }

    /// Gives an inode of a version's kind that version's mode and content. Were the text dated now,
    /// it would pass for newer than what has contradicted it.
    pub(super) fn fill(&mut self, inode: Inode, version: &Version) -> Result<()> {
        let mut inode = Inode { mode: version.mode, marks: inode.marks | version.marks, ..inode };
        self.update(&mut inode)?;
        if inode.kind == Kind::File {
            let credit =
                version.content.credit(self.tx)?.unwrap_or_else(|| (*version.credit).clone());
            let draft = Draft {
                modified: credit.written,
                marks: version.marks,
                basis: Some(version.basis.restored(self.now)),
                ..self.copy_of(version.content, inode.content())?
            };
            let file = self.apply(inode, &draft)?;
            self.written(&file, |write| Write { from_version: Some(version.number), ..write })?;
            file.content().set_credit(self.tx, &credit)?;
            let sql = "UPDATE versions SET source = ?3 WHERE inode = ?1 AND revision = ?2";
            self.tx.run(sql, params![file.id, file.revision, version.content.inode])?;
        } else {
            self.mode_changed(&inode)?;
            let sql = "UPDATE versions SET marks = ?2 WHERE inode = ?1 AND ended IS NULL";
            self.tx.run(sql, params![inode.id, inode.marks])?;
        }
        Ok(())
    }

    fn make_again(
        &mut self,
        version: &Version,
        is_taken: bool,
        what: &Restoration,
    ) -> Result<Inode> {
        let path = &*version.path;
        (what.may_name)(path)?;
        for folder in path.ancestors().skip(1) {
            if self.inode_at(folder)?.is_none() {
                (what.may_name)(folder)?;
            }
        }
        if is_taken {
            self.remove_at(path, false)?;
        }
        self.make_like(version)
    }

    /// Puts an inode of a version's kind at its path, which is vacant. [`Self::fill`] completes it.
    pub(super) fn make_like(&mut self, version: &Version) -> Result<Inode> {
        let path = &*version.path;
        let (folder, name) = path.parent().zip(path.file_name()).ok_or(Error::not_found())?;
        let slot = (self.make_folders(folder)?, name);
        let old = Inode::load(self.tx, version.content.inode)?;
        if old.kind == Kind::Symlink {
            // The same inode, so that it stays the work of whoever wrote it.
            return self.link(slot, old);
        }
        let new = self.make(slot, &NewNode::new(old.kind, version.mode))?;
        Ok(Inode { uid: old.uid, gid: old.gid, communal: old.communal, ..new })
    }
}
