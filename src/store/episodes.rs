//! The summaries of an agent's runs, in a folder of its memory that only ctxfs writes.

use std::path::Path;

use super::edit::Edit;
use super::pieces;
use super::sql::params;
use super::{Actor, Blanker, Inode, InodeId, Scope, SpaceName, Store};
use ctxfs_core::error::Result;
use ctxfs_core::policy::{EPISODES, OPERATOR};

impl Store {
    /// Saves one, also over the quota, and removes the oldest beyond `kept`. Names sort by time.
    pub fn add_episode(&self, by: &Actor, name: &str, text: &str, kept: usize) -> Result<()> {
        let space = self.space(SpaceName::Memory(by.agent.clone()))?;
        let folder = Path::new(EPISODES);
        self.edit(by, &space, |edit| {
            edit.reserved = true;
            let episodes = edit.make_folders(folder)?;
            let mut names: Vec<_> = edit.entries(episodes)?.into_iter().map(|it| it.0).collect();
            names.retain(|other| other != name);
            names.sort();
            for name in &names[..(names.len() + 1).saturating_sub(kept).min(names.len())] {
                edit.remove((episodes, name), false)?;
            }
            edit.put(&folder.join(name), text.as_bytes()).map(drop)
        })
    }

    /// An episode quotes its run's records, so it loses what they do, in every version. Gives how many did.
    pub(super) fn redact_episodes(&self, blanker: &Blanker, scope: &Scope) -> Result<usize> {
        let sql = "SELECT DISTINCT chunks.inode, slot, born, piece FROM versions
                   JOIN chunks ON chunks.inode = versions.inode
                   WHERE space = ?1 AND path >= ?2 AND path < ?3";
        let from = format!("{EPISODES}/");
        let to = format!("{EPISODES}0");
        let mut count = 0;
        let is_wanted = |it: &SpaceName| matches!(it, SpaceName::Memory(of) if scope.has_agent(of));
        for space in self.spaces()?.iter().filter(|it| is_wanted(&it.name)) {
            let chunks = self.engine.read(|tx| {
                tx.all(sql, params![space.id, from.as_bytes(), to.as_bytes()], |row| {
                    Ok((InodeId(row.int(0)?), row.int::<u64>(1)?, row.int::<u64>(2)?, row.int(3)?))
                })
            })?;
            for (inode, slot, born, piece) in chunks {
                let text = self.engine.read(|tx| pieces::content(tx, piece))?;
                let Some(blanked) = blanker.bytes(&text) else { continue };
                let replace = |edit: &mut Edit| {
                    edit.reserved = true;
                    // A new piece, since a copy of the episode may share the old one.
                    let new = edit.pieces.add(&blanked)?;
                    let sql = "UPDATE chunks SET piece = ?5
                               WHERE inode = ?1 AND slot = ?2 AND born = ?3 AND piece = ?4";
                    if edit.tx.run(sql, params![inode, slot, born, piece, new])? == 0 {
                        return edit.pieces.release(new);
                    }
                    edit.pieces.release(piece)?;
                    // A new revision, so that no view goes on serving what it has cached.
                    let old = Inode::load(edit.tx, inode)?;
                    let revision = old.revision + 1;
                    edit.update(&mut Inode { revision, rewritten: revision, ..old })
                };
                self.freeing(|| self.edit(&Actor::outside_views(OPERATOR), space, replace))?;
                count += 1;
            }
        }
        Ok(count)
    }
}

impl SpaceName {
    pub(super) fn is_episode(&self, path: &Path) -> bool {
        matches!(self, Self::Memory(_)) && path.starts_with(EPISODES)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    struct OneByte;

    impl crate::Bounds for OneByte {
        fn quota(&self, _: &SpaceName) -> Option<u64> {
            Some(1)
        }
    }

    #[test]
    fn the_newest_are_kept_whatever_the_quota() {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::open(folder.path(), None, Default::default()).unwrap();
        store.set_bounds(OneByte);
        for name in ["1", "2", "3", "4"] {
            store.add_episode(&Actor::outside_views("a"), name, "text", 2).unwrap();
        }
        let root = store.space(SpaceName::Memory("a".into())).unwrap().root();
        let episodes = store.lookup((root, EPISODES.as_ref())).unwrap().id;
        let names: Vec<_> = store.list(episodes).unwrap().into_iter().map(|it| it.name).collect();
        assert_eq!(names, ["3", "4"]);
    }
}
