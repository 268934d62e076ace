//! A tree of text files, followed through the feed.

use std::any::Any;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::mem;
use std::ops::Bound;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::text::{origin, read};
use crate::trees::stored::Stored;
use ctxfs_core::error::Result;
use ctxfs_core::event::Change;
use ctxfs_core::node::{Cache, Kind, Node, NodeId, NodeRef, fingerprint};
use ctxfs_core::secret::Secrets;
use ctxfs_search::{Content, Corpus, ListedDocument, Listing};
use ctxfs_sources::folder::{has_twin, is_being_converted};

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
                } else if attr.kind == Kind::File && !is_stood_in_for(&path, &*node) {
                    let stamp = fingerprint((node.id(), attr.size, attr.modified, attr.changed));
                    let name = path.clone();
                    // A program can set the first to any time.
                    let written = attr.modified.min(attr.changed);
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
}

/// A twin stands in for its original, and a file for an editor's backup of it.
fn is_stood_in_for(path: &Path, node: &dyn Node) -> bool {
    has_twin(node) || is_backup(path)
}

/// An editor's copy of the file beside it.
pub fn is_backup(path: &Path) -> bool {
    path.as_os_str().as_encoded_bytes().ends_with(b"~")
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
        let (mut content, start) =
            read(&file, &document.name, self.folder.is_some(), &self.secrets)?;
        if let Some(stored) = (&*file as &dyn Any).downcast_ref::<Stored>() {
            let row = stored.row()?;
            let author = stored.author(row.content())?;
            content.annotations.origin =
                Some(origin(&document.name, document.written, author, &row.basis, &start).into());
        }
        Ok(content)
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
