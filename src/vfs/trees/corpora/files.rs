//! A tree of text files, followed through the feed.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::mem;
use std::ops::Bound;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use ctxfs_core::encoding::decode_document;
use ctxfs_core::error::Result;
use ctxfs_core::event::Change;
use ctxfs_core::node::{Cache, Kind, NodeId, NodeRef, fingerprint, reading};
use ctxfs_core::secret::Secrets;
use ctxfs_search::{Content, Corpus, ListedDocument, Listing, cut_up};
use ctxfs_sources::folder::{has_twin_type, is_being_converted, is_unconverted};

/// Of a larger file, only the start is indexed. That takes ten times its size in memory, and what
/// an agent writes at such length is data rather than prose.
const MAX_KNOWLEDGE_BYTES: u64 = 16 << 20;
const MAX_MEMORY_BYTES: u64 = 2 << 20;
/// Enough to tell a binary file, and all that most text files have.
const FIRST_BYTES: usize = 32 << 10;
/// A search looks again at what announces no changes, if the last look is older than this.
const LOOK_AGAIN_AFTER: Duration = Duration::from_secs(3);
/// Past this many changed paths, it is quicker to look at everything.
const MAX_CHANGED: usize = 10_000;

type Root = Box<dyn Fn() -> Result<NodeRef> + Send + Sync>;

pub struct Files {
    root: Root,
    /// Where a knowledge folder lies in the namespace. Only those have twins.
    folder: Option<PathBuf>,
    secrets: Secrets,
    seen: Mutex<Seen>,
}

#[derive(Default)]
struct Seen {
    ids: BTreeMap<Arc<Path>, NodeId>,
    paths: HashMap<NodeId, Vec<Arc<Path>>>,
    /// A change to one of these comes with the entries that it concerns.
    folders: HashSet<NodeId>,
    changed: BTreeSet<Arc<Path>>,
    /// The paths whose changes nothing announces, and when they were last looked at.
    silent: BTreeSet<Arc<Path>>,
    looked: Option<Instant>,
    /// The twins whose text is still to come, and since when there have been any.
    awaited: BTreeSet<Arc<Path>>,
    awaited_since: Option<Instant>,
}

impl Files {
    pub fn new(
        folder: Option<PathBuf>,
        secrets: Secrets,
        root: impl Fn() -> Result<NodeRef> + Send + Sync + 'static,
    ) -> Box<Self> {
        Box::new(Self { root: Box::new(root), folder, secrets, seen: Mutex::default() })
    }

    fn find(&self, path: &Path) -> Result<NodeRef> {
        path.iter().try_fold((self.root)()?, |folder, name| folder.lookup(name))
    }

    fn walk(&self, top: Arc<Path>) -> Listing {
        self.seen.lock().forget(&top);
        let mut documents = Vec::new();
        let mut todo = vec![(top.clone(), None::<NodeRef>)];
        while let Some((path, folder)) = todo.pop() {
            let node = match (folder, path.file_name()) {
                (Some(folder), Some(name)) => folder.lookup(name),
                _ => self.find(&path),
            };
            let visited = node.and_then(|node| {
                // First, so that no later change is missed.
                self.seen.lock().note(&path, node.id());
                let attr = node.attr()?;
                if attr.cache != Cache::UntilAnnounced {
                    self.seen.lock().note_silent(&path);
                }
                if attr.kind == Kind::Folder {
                    self.seen.lock().folders.insert(node.id());
                    let children = node.list()?.into_iter().rev();
                    todo.extend(children.map(|it| (path.join(it.name).into(), Some(node.clone()))));
                } else if is_being_converted(&*node, &attr) {
                    self.seen.lock().awaited.insert(path.clone());
                } else if attr.kind == Kind::File && !self.is_stood_in_for(&path) {
                    let stamp = fingerprint((node.id(), attr.size, attr.modified, attr.changed));
                    let name = path.clone();
                    let written = attr.modified;
                    documents.push(ListedDocument { name, piece: 0, stamp, written });
                }
                Ok(())
            });
            if visited.is_err_and(|error| ![libc::ENOENT, libc::ENOTDIR].contains(&error.errno)) {
                self.seen.lock().note_silent(&path);
            }
        }
        Listing { top, documents }
    }

    /// A twin stands in for its original, and a file for an editor's backup of it.
    fn is_stood_in_for(&self, path: &Path) -> bool {
        let name = path.file_name().unwrap_or_default();
        self.folder.is_some() && has_twin_type(name) || name.as_encoded_bytes().ends_with(b"~")
    }
}

impl Corpus for Files {
    fn changed(&self, change: &Change) {
        let Seen { paths, folders, changed, .. } = &mut *self.seen.lock();
        let paths_of = |id| paths.get(id).into_iter().flatten();
        match change {
            Change::Entry { folder, name } => {
                changed.extend(paths_of(folder).map(|folder| folder.join(name).into()));
            }
            Change::Node(id) if folders.contains(id) => {}
            Change::Node(id) => changed.extend(paths_of(id).cloned()),
            Change::Tree(tree) => match self.folder.as_ref() {
                Some(folder) if folder.starts_with(tree) => _ = changed.insert(everything()),
                Some(folder) => changed.extend(tree.strip_prefix(folder).map(Arc::from)),
                None if tree == Path::new("memory") => _ = changed.insert(everything()),
                None => {}
            },
        }
        if changed.len() > MAX_CHANGED {
            *changed = [everything()].into();
        }
    }

    fn has_news(&self) -> bool {
        let seen = self.seen.lock();
        !seen.changed.is_empty() || seen.is_due()
    }

    fn list(&self, whole: bool) -> Result<Vec<Listing>> {
        let mut seen = self.seen.lock();
        let mut tops = mem::take(&mut seen.changed);
        if seen.is_due() {
            tops.append(&mut seen.silent);
        }
        tops.extend(whole.then(everything));
        drop(seen);
        let mut tops = Vec::from_iter(tops);
        tops.dedup_by(|later, earlier| later.starts_with(earlier));
        let listings = tops.into_iter().map(|top| self.walk(top)).collect();
        let mut seen = self.seen.lock();
        let since = seen.awaited_since.unwrap_or_else(Instant::now);
        seen.awaited_since = (!seen.awaited.is_empty()).then_some(since);
        Ok(listings)
    }

    fn awaited_since(&self, matters: &dyn Fn(&Path) -> bool) -> Option<Instant> {
        let seen = self.seen.lock();
        let since = seen.awaited_since;
        let awaited = seen.awaited.clone();
        drop(seen);
        since.filter(|_| awaited.iter().any(|path| matters(path)))
    }

    fn read(&self, document: &ListedDocument) -> Result<Content> {
        let file = self.find(&document.name)?;
        let most = if self.folder.is_some() { MAX_KNOWLEDGE_BYTES } else { MAX_MEMORY_BYTES };
        let size = file.attr()?.size.min(most) as usize;
        let bytes = reading(file.clone(), |file| {
            let start = file.read(0, size.min(FIRST_BYTES))?;
            if size > FIRST_BYTES && decode_document(&start).is_some() {
                return file.read(0, size);
            }
            Ok(start)
        })?;
        let text = decode_document(&bytes).filter(|_| !is_unconverted(&*file));
        // Once it is cut in two, a secret is no longer recognised.
        Ok(text.map(|text| cut_up(&document.name, &self.secrets.mask(&text))).unwrap_or_default())
    }
}

fn everything() -> Arc<Path> {
    Path::new("").into()
}

impl Seen {
    fn is_due(&self) -> bool {
        !self.silent.is_empty() && self.looked.is_none_or(|time| time.elapsed() > LOOK_AGAIN_AFTER)
    }

    fn note(&mut self, path: &Arc<Path>, id: NodeId) {
        self.ids.insert(path.clone(), id);
        self.paths.entry(id).or_insert_with(|| Vec::with_capacity(1)).push(path.clone());
    }

    fn note_silent(&mut self, path: &Arc<Path>) {
        if self.silent.is_empty() {
            self.looked = Some(Instant::now());
        }
        self.silent.insert(path.clone());
    }

    fn forget(&mut self, top: &Path) {
        let from_top = self.ids.range::<Path, _>((Bound::Included(top), Bound::Unbounded));
        let below = from_top.take_while(|(path, _)| path.starts_with(top));
        for (path, id) in below.map(|(path, id)| (path.clone(), *id)).collect::<Vec<_>>() {
            self.ids.remove(&path);
            self.awaited.remove(&path);
            let paths = self.paths.entry(id).or_default();
            paths.retain(|other| *other != path);
            if paths.is_empty() {
                self.paths.remove(&id);
                self.folders.remove(&id);
            }
        }
    }
}
