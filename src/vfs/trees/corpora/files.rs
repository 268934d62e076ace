//! A tree of text files, followed through the feed.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::mem;
use std::ops::Bound;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use parking_lot::Mutex;

use ctxfs_core::encoding::decode_document;
use ctxfs_core::error::Result;
use ctxfs_core::event::Change;
use ctxfs_core::node::{Cache, Handle, Kind, Node, NodeId, NodeRef, fingerprint, reading};
use ctxfs_core::secret::Secrets;
use ctxfs_search::{Content, Corpus, ListedDocument, Listing, cut_up};
use ctxfs_sources::folder::{NOT_TEXT, gap_in, has_twin, is_being_converted};

/// Of a larger file, the middle is left out, as indexing takes ten times its size in memory.
const MAX_KNOWLEDGE_BYTES: u64 = 32 << 20;
const MAX_MEMORY_BYTES: u64 = 16 << 20;
/// A larger memory is seldom prose, and any agent can write one.
const MEMORY_END_BYTES: u64 = 1 << 20;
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
                } else if attr.kind == Kind::File && !is_stood_in_for(&path, &*node) {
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
}

/// A twin stands in for its original, and a file for an editor's backup of it.
fn is_stood_in_for(path: &Path, node: &dyn Node) -> bool {
    has_twin(node) || path.as_os_str().as_encoded_bytes().ends_with(b"~")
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
        let (most, end) = match self.folder {
            Some(_) => (MAX_KNOWLEDGE_BYTES, MAX_KNOWLEDGE_BYTES / 2),
            None => (MAX_MEMORY_BYTES, MEMORY_END_BYTES),
        };
        let size = file.attr()?.size;
        let text_of = |file: &dyn Handle| {
            let start = file.read(0, FIRST_BYTES.min(size as usize))?;
            if size <= FIRST_BYTES as u64 || decode_document(&start).is_none() {
                Ok((start, None))
            } else if size <= most {
                Ok((file.read(0, size as usize)?, None))
            } else {
                both_ends(file, size, end).map(|(bytes, skip)| (bytes, Some(skip)))
            }
        };
        let ((bytes, skip), marks) =
            reading(file.clone(), |open| Ok((text_of(open)?, file.marks()?)))?;
        let gap = gap_in(&*file);
        let text = decode_document(&bytes).filter(|_| gap.as_ref().is_none_or(|it| it.is_partial));
        // Once it is cut in two, a secret is no longer recognised.
        let content = text.as_ref().map(|text| cut_up(&document.name, &self.secrets.mask(text)));
        let mut content = content.unwrap_or_default();
        content.annotations.marks = marks;
        content.annotations.unread = match (gap, &skip) {
            (Some(gap), _) => Some(gap.cause),
            (_, Some(_)) => {
                Some(format!("only its first and last {} MiB are searched; use grep", end >> 20))
            }
            _ => (text.is_none() && self.folder.is_some()).then(|| NOT_TEXT.to_owned()),
        };
        for passage in &mut content.passages {
            for line in [&mut passage.line, &mut passage.last_line] {
                *line = line
                    .saturating_add(skip.filter(|it| *line > it.after).map_or(0, |it| it.lines));
            }
        }
        Ok(content)
    }
}

/// The lines that were left out of a file.
#[derive(Clone, Copy)]
struct Skip {
    after: u32,
    lines: u32,
}

/// About `half` bytes from each end, in whole lines.
fn both_ends(file: &dyn Handle, size: u64, half: u64) -> Result<(Bytes, Skip)> {
    const STEP: u64 = 1 << 20;
    // Past this, counting them would hold up other work, and a file that is all holes has none.
    const MAX_COUNTED_BYTES: u64 = 4 << 30;
    let newlines = |bytes: &[u8]| bytes.iter().filter(|it| **it == b'\n').count() as u32;
    let start = file.read(0, half as usize)?;
    let end = file.read(size - half, half as usize)?;
    let kept = start.iter().rposition(|it| *it == b'\n').map_or(start.len(), |at| at + 1);
    let dropped = end.iter().position(|it| *it == b'\n').map_or(0, |at| at + 1);
    let mut lines = newlines(&end[..dropped]);
    for at in (half..MAX_COUNTED_BYTES.min(size - half)).step_by(STEP as usize) {
        lines =
            lines.saturating_add(newlines(&file.read(at, STEP.min(size - half - at) as usize)?));
    }
    Ok(([&start[..kept], &end[dropped..]].concat().into(), Skip { after: newlines(&start), lines }))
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
