//! The summaries of an agent's runs, in a folder of its memory that only ctxfs writes.

use std::path::Path;

use super::{Actor, SpaceName, Store};
use crate::error::Result;
use crate::policy::EPISODES;

impl Store {
    /// Saves one, also over the quota, and removes the oldest beyond `kept`. Names sort by time.
    pub fn add_episode(&self, by: &Actor, name: &str, text: &str, kept: usize) -> Result<()> {
        let (space, folder) =
            (self.space(SpaceName::Memory(by.agent.clone()))?, Path::new(EPISODES));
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
