//! Who wrote each symlink, for as long as nobody else has moved it.

use super::edit::Edit;
use super::sql::params;
use super::{Inode, InodeId, Store};
use ctxfs_core::error::Result;
use ctxfs_core::node::Kind;

impl Store {
    pub fn is_link_author(&self, link: InodeId, agent: &str) -> Result<bool> {
        let sql = "SELECT 1 FROM link_authors WHERE inode = ?1 AND agent = ?2";
        self.engine.read(|tx| tx.exists(sql, params![link, agent]))
    }
}

impl Edit<'_> {
    pub(super) fn note_link_author(&self, made: &Inode) -> Result<()> {
        if made.kind == Kind::Symlink {
            let sql = "INSERT INTO link_authors VALUES (?1, ?2)";
            self.tx.run(sql, params![made.id, &*self.by.agent])?;
        }
        Ok(())
    }

    /// A link means something else in another place, so others' links at or below `moved` stop
    /// being theirs.
    pub(super) fn disown_moved_links(&self, moved: &Inode) -> Result<()> {
        if matches!(moved.kind, Kind::Symlink | Kind::Folder) && !self.space.name.is_scratch() {
            let sql = "WITH RECURSIVE below (id) AS (
                           SELECT CAST(?1 AS BIGINT)
                           UNION SELECT inode FROM entries JOIN below ON folder = id)
                       DELETE FROM link_authors
                       WHERE agent <> ?2 AND inode IN (SELECT id FROM below)";
            self.tx.run(sql, params![moved.id, &*self.by.agent])?;
        }
        Ok(())
    }
}
