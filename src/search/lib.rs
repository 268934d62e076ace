//! Indexes and ranks. All that it keeps on disk can be made again from the files.
//!
//! Each knowledge folder, memory space, tool source and history is a [`Collection`] with an index
//! of its own. A search covers the [`Part`]s of them that its caller can see.

mod action;
mod background;
mod collection;
mod corpus;
mod dates;
mod directory;
mod excerpt;
mod index;
mod key;
mod links;
pub mod models;
mod outline;
mod passages;
mod rank;
mod request;
mod scope;
mod setting;
mod snapshot;
mod text_index;
mod usage;
mod vector;
mod vectors;
mod words;

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;

use parking_lot::{Mutex, RwLock};

pub use self::action::ActionFacts;
use self::background::Wakeups;
pub use self::collection::Collection;
pub use self::corpus::{Annotations, Content, Corpus, ListedDocument, Listing, Origin, Passage};
pub use self::excerpt::Excerpts;
pub use self::key::Key;
pub use self::passages::{MAX_PASSAGE_BYTES, cut_up};
pub use self::scope::{Part, Scope};
pub use self::setting::Setting;
pub use self::snapshot::Snapshot;
pub use self::usage::Usage;
use self::vectors::Vectors;
pub use self::words::spelt_as_words;
use crate::models::Models;
use ctxfs_core::citation::Source;
use ctxfs_core::error::{Error, Result};
use ctxfs_core::event::{Change, Listener, ViewId};
use ctxfs_core::marks::Marks;
use ctxfs_core::os::prune;
use ctxfs_core::reports::Progress;

pub struct Query {
    pub text: String,
    pub limit: usize,
    pub rerank: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Hit {
    /// From the mount's root.
    pub path: PathBuf,
    pub line: u32,
    pub last_line: u32,
    /// Counts the passages of its file.
    pub ordinal: usize,
    pub score: f32,
    /// The whole passage, or an action's summary.
    pub text: String,
    pub setting: Setting,
    pub marks: Marks,
    /// That of a memory.
    pub origin: Option<Origin>,
    /// A newer memory says nearly the same.
    pub is_older: bool,
    /// Those of its origin, for the caller to fill in as its reader finds them.
    pub sources: Vec<Source>,
}

#[derive(Default)]
pub struct SearchResults {
    /// Best first.
    pub hits: Vec<Hit>,
    /// Why the hits may be worse than they could be.
    pub notes: Vec<String>,
}

pub struct Search {
    folder: PathBuf,
    pub models: Models,
    collections: RwLock<BTreeMap<Key, Arc<Collection>>>,
    vectors: Vectors,
    wakeups: Arc<Wakeups>,
    /// Why embedding last stopped short.
    failure: Mutex<Option<Error>>,
    /// When someone last asked how far embedding has got.
    awaited_at: Mutex<Option<Instant>>,
}

/// Where the index of a data folder lies.
pub fn folder(data_dir: &Path) -> PathBuf {
    data_dir.join("search")
}

impl Search {
    pub fn new(data_dir: &Path) -> Arc<Self> {
        let folder = folder(data_dir);
        let vectors = Vectors::new(folder.join("vectors"));
        Arc::new(Self {
            folder,
            models: Default::default(),
            collections: Default::default(),
            vectors,
            wakeups: Default::default(),
            failure: Default::default(),
            awaited_at: Default::default(),
        })
    }

    /// Finds a collection, making it on first use.
    pub fn collection(
        &self,
        key: Key,
        corpus: impl FnOnce() -> Box<dyn Corpus>,
    ) -> Arc<Collection> {
        if let Some(known) = self.collections.read().get(&key) {
            return known.clone();
        }
        let new = Collection::new(key.clone(), &self.folder, corpus(), self.wakeups.clone());
        self.collections.write().entry(key).or_insert(new).clone()
    }

    /// One that lasts only as long as its caller holds it. `key` has to be a copy's.
    pub fn passing_collection(&self, key: Key, corpus: Box<dyn Corpus>) -> Arc<Collection> {
        Collection::new(key, &self.folder, corpus, Arc::default())
    }

    /// Forgets the sources that are gone, on disk too.
    pub fn keep_sources(&self, exists: impl Fn(&str) -> bool) {
        self.collections.write().retain(|key, _| match key {
            Key::Knowledge(source) | Key::Tools { source, .. } => exists(source),
            _ => true,
        });
        prune::folders(&self.folder.join("knowledge"), exists);
    }

    pub fn forget_copies(&self, of: u64) {
        self.collections
            .write()
            .retain(|key, _| !matches!(key, Key::Copy { owner, .. } if *owner == of));
    }

    /// Leaves no trace of what these no longer have. Every collection must have been made.
    pub fn scrub(&self, collections: &[Arc<Collection>]) -> Result<()> {
        for collection in collections {
            collection.distrust();
            collection.update()?;
        }
        // Vectors that no open collection needs are dropped.
        for other in self.eager() {
            _ = other.update();
        }
        // Unless they are loaded, all of them go.
        if let Ok(Some(embedder)) = self.models.embedder() {
            drop(self.vectors.table(&embedder));
        }
        self.vectors.keep_only(|| self.gists())
    }

    /// Those that are kept up to date unasked, in the order in which they are embedded.
    fn eager(&self) -> Vec<Arc<Collection>> {
        let collections = self.collections.read();
        collections.values().filter(|collection| collection.key.is_eager()).cloned().collect()
    }

    fn gists(&self) -> HashSet<u64> {
        let mut gists = HashSet::new();
        for collection in self.eager() {
            let snapshot = collection.snapshot();
            gists.extend(snapshot.rows.iter().flat_map(|row| snapshot.hashes(row)));
        }
        gists
    }
}

impl Listener for Search {
    fn changed(&self, change: &Change, _by: Option<ViewId>) {
        for collection in self.collections.read().values() {
            collection.corpus.changed(change);
        }
        self.wakeups.changes.notify();
    }
}
