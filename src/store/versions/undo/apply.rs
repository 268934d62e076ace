//! Carries out the plan for one space.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use super::{PathState, PathUndo};
use crate::edit::Edit;
use crate::sql::params;
use crate::versions::{Version, latest};
use crate::{Inode, InodeId};
use ctxfs_core::error::{Error, Result};
use ctxfs_core::node::Kind;
use ctxfs_core::past_run::UndoVerdict;
use ctxfs_core::record::Record;

/// The paths that are to change.
type Changing<'a> = HashMap<&'a Path, &'a PathUndo>;

impl Edit<'_> {
    pub(super) fn apply_undo(&mut self, plan: &[PathUndo]) -> Result<()> {
        let plan: Vec<_> = plan.iter().filter(|it| it.verdict == UndoVerdict::Undone).collect();
        let changing: Changing = plan.iter().map(|it| (&*it.path, *it)).collect();
        let mut moving = HashSet::new();
        for version in plan.iter().filter_map(|it| it.source.as_ref()) {
            if self.may_move_back(version, &changing)? {
                moving.insert(&*version.path);
            }
        }
        for it in plan.iter().rev() {
            let Some(present) = it.present.content() else { continue };
            let stays = it.before.is_folder() && it.present.is_folder()
                || it.before.content().is_some_and(|before| before.inode == present.inode);
            if !stays {
                self.remove_at(&it.path, it.present.is_folder())?;
            }
        }
        let mut rewritten = HashSet::new();
        for it in plan {
            match &it.source {
                Some(version) => {
                    let may_move = moving.contains(&*it.path);
                    self.put_back(version, may_move, &changing, &mut rewritten)?;
                }
                None => {
                    if let PathState::Held { mode, .. } = it.before {
                        let folder = self.make_folders(&it.path)?;
                        self.set_mode(Inode::load(self.tx, folder)?, mode)?;
                    }
                }
            }
        }
        Ok(())
    }

    /// Whether the file itself can take the name again, which makes no hard link that was none.
    fn may_move_back(&self, version: &Version, changing: &Changing) -> Result<bool> {
        if version.kind != Kind::File {
            return Ok(false);
        }
        let names = self.paths_of(version.content.inode)?;
        for name in &names {
            let was_linked =
                latest(self.tx, self.space, name)?.is_some_and(|it| Some(it.saved) < version.ended);
            if !changing.contains_key(&**name) && !was_linked {
                return Ok(false);
            }
        }
        Ok(!names.is_empty())
    }

    fn put_back(
        &mut self,
        version: &Version,
        may_move: bool,
        changing: &Changing,
        rewritten: &mut HashSet<InodeId>,
    ) -> Result<()> {
        let path = &*version.path;
        let Some(found) = self.inode_at(path)? else { return self.name_again(version, may_move) };
        if rewritten.contains(&found.id) {
            return Ok(());
        }
        if found.is_folder() || found.content() == version.content {
            return self.set_mode(found, version.mode);
        }
        // Writing in place changes a hard link's other names too.
        let is_wanted_there = |name: &Path| {
            changing.get(name).is_some_and(|it| it.before.content() == Some(version.content))
        };
        if self.paths_of(found.id)?.iter().all(|name| is_wanted_there(name)) {
            rewritten.insert(found.id);
            return self.fill(found, version);
        }
        self.remove_at(path, false)?;
        self.name_again(version, false)
    }

    fn name_again(&mut self, version: &Version, may_move: bool) -> Result<()> {
        let old = Inode::load(self.tx, version.content.inode)?;
        if may_move && (old.content(), old.mode) == (version.content, version.mode) {
            let path = &version.path;
            let (folder, name) = path.parent().zip(path.file_name()).ok_or(Error::not_found())?;
            let slot = (self.make_folders(folder)?, name);
            return self.link(slot, Inode { marks: version.marks, ..old }).map(drop);
        }
        // A symlink that is back where its author put it means what it did.
        let author = params![old.id, &*version.agent];
        let sql = "SELECT 1 FROM link_authors WHERE inode = ?1 AND agent = ?2";
        let is_authors =
            old.kind == Kind::Symlink && old.links == 0 && self.tx.exists(sql, author)?;
        let new = self.make_like(version)?;
        if is_authors {
            self.tx
                .run("INSERT INTO link_authors VALUES (?1, ?2) ON CONFLICT DO NOTHING", author)?;
        }
        self.fill(new, version)
    }

    fn set_mode(&mut self, inode: Inode, mode: u32) -> Result<()> {
        if inode.mode == mode {
            return Ok(());
        }
        let mut inode = Inode { mode, ..inode };
        self.update(&mut inode)?;
        self.mode_changed(&inode)?;
        self.record_on(inode.id, |path| Record::Attr { path, mode: format!("{mode:04o}") })
    }
}
