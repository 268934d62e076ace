//! What each version held when it was last current, which it has to hold from then on.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use fastrand::Rng;

use super::model::{Item, Model};
use ctxfs_store::{Actor, Restoration, Revision, Space, Store, Wanted};

#[derive(Default)]
pub struct Ledger(BTreeMap<(PathBuf, u64), (Revision, Vec<u8>)>);

impl Ledger {
    /// Call it after every step. Each file has to have a current version.
    pub fn note(&mut self, store: &Store, space: &Space, model: &Model) {
        // A save that is still going on amends its version, perhaps in the step that ends it.
        self.0.retain(|(path, number), (noted, _)| {
            let version = store.version(space, path, *number).unwrap();
            let now = version.unwrap_or_else(|| panic!("{path:?} lost version {number}")).content;
            assert_eq!(now.inode, noted.inode, "version {number} of {path:?}");
            now == *noted
        });
        for path in model.names.keys() {
            let Some(file) = model.file(path) else { continue };
            let number = store.current_version(space, path).unwrap().expect("a current version");
            let revision = store.version(space, path, number).unwrap().unwrap().content;
            let entry = self.0.entry((path.clone(), number));
            let (_, held) = entry.or_insert_with(|| (revision, model.saved[file].clone()));
            assert!(*held == model.saved[file], "{path:?} changed, and its version did not");
        }
    }

    pub fn compare(&self, store: &Store) {
        for (version, (revision, expected)) in &self.0 {
            let mut content = vec![0; revision.size as usize];
            store.read(*revision, 0, &mut content).unwrap();
            assert!(content == *expected, "{version:?} holds the wrong bytes");
        }
    }

    /// Brings back some past version of a file, if its folder is there and no folder is in its way.
    pub fn restore(&self, store: &Store, space: &Space, model: &mut Model, random: &mut Rng) {
        let Some(((path, number), (_, content))) = random.choice(&self.0) else { return };
        let last = |path: &Path| store.versions(space, path).unwrap().pop().unwrap().number;
        if store.current_version(space, path) == Ok(Some(*number))
            || model.names.get(path) == Some(&Item::Folder)
            || model.create(path) == Err(libc::ENOENT)
        {
            return;
        }
        println!("restore version {number} of {path:?}");
        let before = last(path);
        let wanted = Wanted::Number(*number);
        let what = Restoration {
            by: None,
            path,
            wanted,
            exact: false,
            may_name: &|_| Ok(()),
            is_visible: &|_| true,
            cutoff: None,
        };
        let changed = store.restore(&Actor::outside_views("ann"), space, &what);
        assert_eq!(changed, Ok(Some(vec![path.clone()])));
        assert!(last(path) >= before && last(path) > *number, "a restore makes a new version");
        if model.links(path) > 1 {
            model.remove(path, false).and_then(|()| model.create(path)).unwrap();
        }
        let file = model.file(path).unwrap();
        model.replace(file, content.clone());
    }
}
