//! The summaries of an agent's runs, in a folder of its memory that only ctxfs writes.

use std::path::Path;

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
            names.sort();
            for name in &names[..(names.len() + 1).saturating_sub(kept).min(names.len())] {
                edit.remove((episodes, name), false)?;
            }
            edit.put(&folder.join(name), text.as_bytes()).map(drop)
        })
    }

    /// An episode quotes its run's records, so it loses what they do, in every version. Gives how many did.
    pub(super) fn redact_episodes(&self, blanker: &Blanker, scope: &Scope) -> Result<usize> {
        let sql = "SELECT DISTINCT chunks.inode, pieces.id, data FROM versions
                   JOIN chunks ON chunks.inode = versions.inode JOIN pieces ON pieces.id = piece
                   WHERE space = ?1 AND path >= ?2 AND path < ?3";
        let from = format!("{EPISODES}/");
        let to = format!("{EPISODES}0");
        let mut count = 0;
        let is_wanted = |it: &SpaceName| matches!(it, SpaceName::Memory(of) if scope.has_agent(of));
        for space in self.spaces()?.iter().filter(|it| is_wanted(&it.name)) {
            count += self.edit(&Actor::outside_views(OPERATOR), space, |edit| {
                let found =
                    edit.tx.all(sql, params![space.id, from.as_bytes(), to.as_bytes()], |row| {
                        Ok((InodeId(row.int(0)?), row.int::<i64>(1)?, blanker.bytes(row.bytes(2)?)))
                    })?;
                let mut count = 0;
                for (inode, piece, blanked) in found {
                    let Some(blanked) = blanked else { continue };
                    edit.tx.run(
                        "UPDATE pieces SET data = ?2 WHERE id = ?1",
                        params![piece, &*blanked],
                    )?;
                    // A new revision, so that no view goes on serving what it has cached.
                    let old = Inode::load(edit.tx, inode)?;
                    edit.update(&mut Inode {
                        revision: old.revision + 1,
                        rewritten: old.revision + 1,
                        ..old
                    })?;
                    count += 1;
                }
                Ok(count)
            })?;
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

    #[test]
    fn the_newest_are_kept_whatever_the_quota() {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::open(folder.path(), None, Default::default()).unwrap();
        store.set_quotas(|_| Some(1));
        for name in ["1", "2", "3", "4"] {
            store.add_episode(&Actor::outside_views("a"), name, "text", 2).unwrap();
        }
        let root = store.space(SpaceName::Memory("a".into())).unwrap().root();
        let episodes = store.lookup((root, EPISODES.as_ref())).unwrap().id;
        let names: Vec<_> = store.list(episodes).unwrap().into_iter().map(|it| it.name).collect();
        assert_eq!(names, ["3", "4"]);
    }
}
