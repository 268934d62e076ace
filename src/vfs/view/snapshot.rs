//! A private copy of memory as it was at some time. What is written to it is thrown away.

use std::fs;
use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;

use tempfile::TempDir;

use super::Services;
use ctxfs_core::error::{Context, Result};
use ctxfs_core::policy::Policy;
use ctxfs_search::{Collection, Key, Search};
use ctxfs_store::{Actor, SpaceName, Store};

/// In the data folder.
const FOLDER: &str = "snapshots";

pub struct MemorySnapshot {
    pub store: Arc<Store>,
    /// Whether no version that it should hold has expired.
    pub is_whole: bool,
    id: u64,
    search: Arc<Search>,
    _folder: TempDir,
}

impl MemorySnapshot {
    /// Of the spaces that `policy` shows something of. It waits for the store.
    pub fn take(services: &Services, policy: &Policy, time: SystemTime) -> Result<Self> {
        let parent = services.data_dir.join(FOLDER);
        let made = fs::create_dir_all(&parent).and_then(|()| TempDir::new_in(&parent));
        let folder = made.context(|| format!("cannot copy memory into {}", parent.display()))?;
        let store = Store::open(folder.path(), None, services.feed.clone())?;
        let agent = policy.agent();
        let by = Actor::outside_views(agent);
        let mut is_whole = true;
        for space in services.store.spaces()? {
            let is_wanted = match &space.name {
                SpaceName::Pad(owner) => owner == agent,
                name => !policy.hides(&name.path_for(agent)),
            };
            if is_wanted {
                is_whole &= services.store.copy_space(&by, &space, time, &store)?;
            }
        }
        Ok(Self {
            store,
            is_whole,
            id: fastrand::u64(..),
            search: services.search.clone(),
            _folder: folder,
        })
    }

    /// Removes those that a daemon's crash has left.
    pub fn clear_up(data_dir: &Path) {
        _ = fs::remove_dir_all(data_dir.join(FOLDER));
    }

    pub(super) fn collection(
        &self,
        services: &Services,
        space: &SpaceName,
    ) -> Option<Arc<Collection>> {
        services.collection_in(&self.store, space, |key| Key::Copy {
            owner: self.id,
            space: key.into(),
        })
    }
}

impl Drop for MemorySnapshot {
    fn drop(&mut self) {
        self.search.forget_copies(self.id);
    }
}
