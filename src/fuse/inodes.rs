//! The inodes that the kernel holds, and what it may have cached about each.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use ctxfs_core::error::{Error, Result};
use ctxfs_core::node::NodeId;
use ctxfs_vfs::view::PathNode;

const MIN_CAPACITY: usize = 1024;

pub struct Inodes(HashMap<NodeId, KnownInode>);

pub struct KnownInode {
    pub place: PathNode,
    pub folder: NodeId,
    lookups: u64,
    pub first_seen: Instant,
    /// The count of others' renames when the path last led here.
    pub verified_at: u64,
    /// The stamp in the attributes that the kernel was last given.
    pub stamp: u64,
    /// The kernel may hold pages of an earlier stamp.
    pub pages_are_stale: bool,
    pub open_handles: usize,
    /// Notices about it that are queued or under way.
    pub notices_due: usize,
    /// The kernel may have ignored the last notice.
    pub needs_repeat: bool,
}

/// Where a rename has put a node.
pub struct Move {
    pub id: NodeId,
    pub folder: NodeId,
    pub path: Arc<Path>,
    pub is_folder: bool,
}

impl Inodes {
    pub fn new(root: PathNode) -> Self {
        let mut inodes = Self(HashMap::new());
        inodes.remember(NodeId::ROOT, root, 0, 0);
        inodes
    }

    pub fn get(&mut self, id: NodeId) -> Result<&mut KnownInode> {
        self.0.get_mut(&id).ok_or(Error::plain(libc::ESTALE))
    }

    /// Counts one more lookup.
    pub fn remember(&mut self, folder: NodeId, place: PathNode, stamp: u64, verified_at: u64) {
        match self.0.entry(place.node.id()) {
            Entry::Occupied(entry) => {
                let known = entry.into_mut();
                known.place = place;
                known.folder = folder;
                known.verified_at = verified_at;
                known.lookups += 1;
            }
            Entry::Vacant(entry) => {
                entry.insert(KnownInode {
                    place,
                    folder,
                    lookups: 1,
                    first_seen: Instant::now(),
                    verified_at,
                    stamp,
                    pages_are_stale: false,
                    open_handles: 0,
                    notices_due: 0,
                    needs_repeat: false,
                });
            }
        }
    }

    pub fn forget(&mut self, id: NodeId, lookups: u64) {
        let Some(known) = self.0.get_mut(&id) else { return };
        known.lookups = known.lookups.saturating_sub(lookups);
        if known.lookups == 0 && id != NodeId::ROOT {
            self.0.remove(&id);
            if self.0.capacity() > MIN_CAPACITY.max(self.0.len() * 8) {
                self.0.shrink_to(self.0.len() * 2);
            }
        }
    }

    /// The inodes at or below a path, each with its folder.
    pub fn under(&self, path: &Path) -> Vec<(NodeId, PathNode)> {
        let found = self.0.values().filter(|known| known.place.path.starts_with(path));
        found.map(|known| (known.folder, known.place.clone())).collect()
    }

    /// Follows renames that happened together.
    pub fn renamed(&mut self, moves: &[Move]) {
        let mut folders = Vec::new();
        for Move { id, folder, path, is_folder } in moves {
            if let Some(known) = self.0.get_mut(id) {
                let old = std::mem::replace(&mut known.place.path, path.clone());
                known.folder = *folder;
                folders.extend(is_folder.then_some((old, path)));
            }
        }
        if folders.is_empty() {
            return;
        }
        let others = self.0.iter_mut().filter(|(id, _)| moves.iter().all(|it| it.id != **id));
        for (_, known) in others {
            let moved = |(old, new): &(Arc<Path>, &Arc<Path>)| {
                Some(new.join(known.place.path.strip_prefix(old).ok()?))
            };
            if let Some(path) = folders.iter().find_map(moved) {
                known.place.path = path.into();
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use ctxfs_vfs::trees::generated::{Layout, folder};

    fn place(path: &str) -> PathNode {
        PathNode { path: Path::new(path).into(), node: folder(path, Layout::new()) }
    }

    #[test]
    fn an_inode_leaves_with_its_last_lookup_and_the_table_shrinks() {
        let mut inodes = Inodes::new(place(""));
        let places: Vec<_> = (0..20_000).map(|number| place(&number.to_string())).collect();
        for place in places.iter().chain(&places[..1]) {
            inodes.remember(NodeId::ROOT, place.clone(), 0, 0);
        }
        places.iter().for_each(|place| inodes.forget(place.node.id(), 1));
        assert_eq!(inodes.under(Path::new("")).len(), 2);
        assert!(inodes.0.capacity() <= MIN_CAPACITY);
    }

    #[test]
    fn what_lies_in_a_renamed_folder_moves_with_it() {
        let mut inodes = Inodes::new(place(""));
        let [a, inside, beside] = ["a", "a/x", "ab"].map(place);
        for place in [&a, &inside, &beside] {
            inodes.remember(NodeId::ROOT, place.clone(), 0, 0);
        }
        let path = Path::new("b").into();
        inodes.renamed(&[Move { id: a.node.id(), folder: NodeId::ROOT, path, is_folder: true }]);
        let mut path_of =
            |place: &PathNode| inodes.get(place.node.id()).unwrap().place.path.clone();
        assert_eq!(
            [&a, &inside, &beside].map(&mut path_of),
            ["b", "b/x", "ab"].map(|path| Path::new(path).into())
        );
    }
}
