//! Does each operation twice, to the store and to the model, and compares.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use fastrand::Rng;

use super::super::Session;
use super::ledger::Ledger;
use super::model::{Change, FileId, Hold, Item, Model, Outcome};
use ctxfs_core::error::{Error, Result};
use ctxfs_core::node::{AttrChange, Handle, Kind, NewNode, NodeRef, OpenMode, Opened, RenameMode};
use ctxfs_store::{Actor, CHUNK_BYTES, SpaceName, Store};

const AGENTS: [&str; 2] = ["ann", "bob"];
const UPDATE: OpenMode = OpenMode { write: true, ..OpenMode::READ };
const OVERWRITE: OpenMode = OpenMode { read: false, write: true, truncate: true, ..OpenMode::READ };
const APPEND: OpenMode = OpenMode { append: true, ..UPDATE };
const CHUNK: usize = CHUNK_BYTES as usize;

struct OpenFile {
    hold: Hold,
    node: NodeRef,
    handle: Arc<dyn Handle>,
}

pub struct World {
    store: Arc<Store>,
    space: SpaceName,
    roots: [NodeRef; 2],
    open: Vec<OpenFile>,
    model: Model,
    ledger: Ledger,
    random: Rng,
}

impl World {
    pub fn new(store: Arc<Store>, space: SpaceName, seed: u64) -> Self {
        let roots = AGENTS.map(|agent| root(&store, &space, agent));
        Self {
            store,
            space,
            roots,
            open: Default::default(),
            model: Default::default(),
            ledger: Default::default(),
            random: Rng::with_seed(seed),
        }
    }

    /// No file is closed first.
    pub fn restart(self, reopen: impl FnOnce() -> Arc<Store>) -> Self {
        println!("restart");
        let Self { store, space, roots, open, mut model, ledger, mut random } = self;
        drop((open, roots, store));
        model.crash();
        Self { model, ledger, ..Self::new(reopen(), space, random.u64(..)) }
    }

    pub fn step(&mut self) {
        let agent = self.random.usize(..AGENTS.len());
        let path = self.path();
        let space = self.store.space(self.space.clone()).unwrap();
        match (self.random.u8(..11), self.model.file(&path)) {
            (10, _) => self.ledger.restore(&self.store, &space, &mut self.model, &mut self.random),
            (0, _) => {
                println!("sweep");
                self.store.sweep_without_grace().unwrap();
            }
            (1..4, _) if !self.open.is_empty() => self.use_handle(),
            (4..8, Some(file)) => self.change_content((agent, file), &path),
            _ => self.change_names(agent, &path),
        }
        if !self.space.is_scratch() {
            self.ledger.note(&self.store, &space, &self.model);
        }
    }

    fn change_names(&mut self, agent: usize, path: &Path) {
        let to = self.path();
        let root = self.roots[agent].clone();
        let here = slot(&root, path);
        let make = |kind| {
            let (folder, name) = here.clone()?;
            folder.make(name, NewNode::new(kind, 0o755)).map(drop)
        };
        let (what, expected, got): (_, Outcome, Result<()>) =
            match (self.random.u8(..10), self.model.file(path)) {
                (0, _) => ("mkdir", self.model.add(path, Item::Folder), make(Kind::Folder)),
                (choice @ (1 | 2), _) => {
                    let got = here.and_then(|(folder, name)| folder.remove(name, choice == 1));
                    ("remove", self.model.remove(path, choice == 1), got)
                }
                (3 | 4, _) => {
                    let got = here.and_then(|(folder, name)| {
                        let (target, new_name) = slot(&root, &to)?;
                        folder.rename(name, &*target, new_name, RenameMode::Replace)
                    });
                    ("rename", self.model.rename(agent, path, &to), got)
                }
                (5 | 6, Some(file)) => {
                    let got = slot(&root, &to)
                        .and_then(|(folder, name)| folder.link(name, &*find(&root, path)?));
                    ("link", self.model.link(agent, file, &to), got)
                }
                _ => ("create", self.model.create(path), make(Kind::File)),
            };
        println!("{} {what} {path:?} {to:?}: {expected:?}", AGENTS[agent]);
        assert_eq!(got.map_err(|error| error.errno), expected);
    }

    fn change_content(&mut self, hold: Hold, path: &Path) {
        let node = find(&self.roots[hold.0], path).unwrap();
        let data = self.data();
        let mode = self.random.choice([OVERWRITE, APPEND, UPDATE, UPDATE]).unwrap();
        println!("{} opens {path:?} as {hold:?}, {mode:?}, {} bytes", AGENTS[hold.0], data.len());
        let file = OpenFile { hold, handle: open(&node, mode), node };
        self.model.open(hold);
        if mode == UPDATE {
            return self.open.push(file);
        }
        file.handle.write(0, &data).unwrap();
        if mode == APPEND {
            self.model.append(hold, &data);
        } else {
            self.model.change(hold, Change::Resize(0));
            self.model.change(hold, Change::Write(0, data));
        }
        self.close(file);
    }

    fn use_handle(&mut self) {
        let file = self.open.swap_remove(self.random.usize(..self.open.len()));
        let hold = file.hold;
        let offset = self.offset();
        let data = self.data();
        assert!(read(&*file.handle) == self.model.content(hold), "{hold:?} reads wrongly");
        match self.random.u8(..8) {
            0..3 => {
                println!("{hold:?} writes {} bytes at {offset}", data.len());
                file.handle.write(offset as u64, &data).unwrap();
                self.model.change(hold, Change::Write(offset, data));
            }
            3 | 4 => {
                println!("{hold:?} truncates to {offset}");
                let change = AttrChange { size: Some(offset as u64), ..AttrChange::default() };
                file.node.set_attr(change).unwrap();
                self.model.refresh(hold);
                self.model.change(hold, Change::Resize(offset));
            }
            5 => {
                println!("{hold:?} flushes");
                file.handle.flush().unwrap();
                self.model.publish(hold);
            }
            _ => return self.close(file),
        }
        self.open.push(file);
    }

    fn close(&mut self, file: OpenFile) {
        println!("{:?} closes", file.hold);
        file.handle.flush().and(file.handle.release()).unwrap();
        self.model.close(file.hold);
    }

    /// Looks through a view of its own, which disturbs no working copy.
    pub fn compare(&self) {
        self.ledger.compare(&self.store);
        let root = root(&self.store, &self.space, "observer");
        let mut found = BTreeSet::new();
        let mut folders = vec![PathBuf::new()];
        while let Some(folder) = folders.pop() {
            for entry in find(&root, &folder).unwrap().list().unwrap() {
                let path = folder.join(entry.name);
                folders.extend((entry.kind == Kind::Folder).then(|| path.clone()));
                found.insert(path);
            }
        }
        assert_eq!(found, self.model.names.keys().cloned().collect());
        for path in &found {
            let node = find(&root, path).unwrap();
            assert_eq!(node.attr().unwrap().links as usize, self.model.links(path), "{path:?}");
            if let Some(file) = self.model.file(path) {
                self.compare_file(path, &node, file);
            }
        }
    }

    fn compare_file(&self, path: &Path, node: &NodeRef, file: FileId) {
        let saved = &self.model.saved[file];
        assert_eq!(node.attr().unwrap().size, saved.len() as u64, "{path:?}");
        assert!(read(&*open(node, OpenMode::READ)) == *saved, "{path:?} holds the wrong bytes");
    }

    /// Mostly one that exists, or one beside or below that.
    fn path(&mut self) -> PathBuf {
        let known = self.random.choice(self.model.names.keys()).cloned().unwrap_or_default();
        let name = self.random.choice(["a", "b", "c"]).unwrap();
        match self.random.u8(..6) {
            0..3 if self.model.names.contains_key(&known) => known,
            3 => known.join(name),
            _ => known.with_file_name(name),
        }
    }

    /// Mostly at or next to the edge of a chunk.
    fn offset(&mut self) -> usize {
        let within = [0, 1, CHUNK - 1, self.random.usize(..CHUNK)];
        self.random.usize(..3) * CHUNK + self.random.choice(within).unwrap()
    }

    fn data(&mut self) -> Vec<u8> {
        let length = match self.random.u8(..100) {
            // Enough for the next write to stage it.
            0 => 65 * CHUNK,
            1..50 => self.offset().max(1),
            _ => self.random.usize(1..100),
        };
        let mut pattern = [0; 251];
        self.random.fill(&mut pattern);
        pattern.repeat(length / pattern.len() + 1)[..length].to_vec()
    }
}

fn root(store: &Arc<Store>, space: &SpaceName, agent: &str) -> NodeRef {
    Session::new(store.clone(), Actor::outside_views(agent)).root_of(space.clone()).unwrap()
}

fn find(root: &NodeRef, path: &Path) -> Result<NodeRef> {
    path.iter().try_fold(root.clone(), |folder, name| folder.lookup(name))
}

fn slot<'a>(root: &NodeRef, path: &'a Path) -> Result<(NodeRef, &'a OsStr)> {
    let above = path.parent().unwrap();
    let name = path.file_name().unwrap();
    // By its listing, since asking a file for its attributes would refresh it.
    if let Some((outer, last)) = above.parent().zip(above.file_name()) {
        let entries = find(root, outer)?.list()?;
        if !entries.iter().any(|entry| entry.name == last && entry.kind == Kind::Folder) {
            return Err(Error::not_found());
        }
    }
    Ok((find(root, above)?, name))
}

fn open(node: &NodeRef, mode: OpenMode) -> Arc<dyn Handle> {
    match node.clone().open(mode).unwrap() {
        Opened::Cached { handle, .. } | Opened::Direct(handle) => handle,
        _ => panic!("a stored file is local"),
    }
}

fn read(handle: &dyn Handle) -> bytes::Bytes {
    handle.read(0, usize::MAX).unwrap()
}
