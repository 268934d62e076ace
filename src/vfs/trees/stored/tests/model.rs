//! What one space should do, said as simply as possible.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

/// An errno, if it fails.
pub type Outcome<T = ()> = Result<T, i32>;
pub type FileId = usize;
/// An agent's hold on a file.
pub type Hold = (usize, FileId);

#[derive(Clone, Copy, PartialEq)]
pub enum Item {
    Folder,
    File(FileId),
}

/// What all of one agent's handles on a file share.
#[derive(Default)]
struct WorkingCopy {
    data: Vec<u8>,
    /// Since it was last in step with the saved file.
    changes: Vec<Change>,
    base_length: usize,
    base_rewrites: usize,
    handles: usize,
}

pub enum Change {
    Write(usize, Vec<u8>),
    Resize(usize),
}

impl WorkingCopy {
    /// Its changes, made to what another agent has rewritten since.
    fn replayed_on(&self, theirs: &[u8]) -> Vec<u8> {
        let mut own = Vec::<Option<u8>>::new();
        let mut length = self.base_length;
        let mut kept = theirs.len();
        for change in &self.changes {
            match *change {
                Change::Write(offset, ref data) => {
                    length = length.max(offset + data.len());
                    own.resize(own.len().max(offset + data.len()), None);
                    own[offset..].iter_mut().zip(data).for_each(|(to, byte)| *to = Some(*byte));
                }
                Change::Resize(to) if to == length && to > 0 => {}
                Change::Resize(to) => {
                    kept = if to <= length { kept.min(to) } else { kept };
                    own.resize(to, None);
                    length = to;
                }
            }
        }
        own.resize(own.len().max(kept), None);
        let byte = |(at, own): (usize, Option<u8>)| own.or(theirs[..kept].get(at).copied());
        own.into_iter().enumerate().map(|it| byte(it).unwrap_or(0)).collect()
    }
}

#[derive(Default)]
pub struct Model {
    pub names: BTreeMap<PathBuf, Item>,
    pub saved: Vec<Vec<u8>>,
    /// How often each file was changed other than by an append.
    rewrites: HashMap<FileId, usize>,
    copies: HashMap<Hold, WorkingCopy>,
}

impl Model {
    /// `None` if only the last name is missing.
    fn find(&self, path: &Path) -> Outcome<Option<Item>> {
        match path.parent().filter(|folder| *folder != "").map(|folder| self.names.get(folder)) {
            None | Some(Some(Item::Folder)) => Ok(self.names.get(path).copied()),
            Some(_) => Err(libc::ENOENT),
        }
    }

    pub fn file(&self, path: &Path) -> Option<FileId> {
        match self.names.get(path)? {
            Item::File(file) => Some(*file),
            Item::Folder => None,
        }
    }

    pub fn links(&self, path: &Path) -> usize {
        let links = |(other, item): &(&PathBuf, &Item)| match self.names[path] {
            Item::Folder => other.parent() == Some(path) && **item == Item::Folder,
            file => **item == file,
        };
        self.names.iter().filter(links).count() + if self.file(path).is_some() { 0 } else { 2 }
    }

    pub fn add(&mut self, path: &Path, item: Item) -> Outcome {
        if self.find(path)?.is_some() {
            return Err(libc::EEXIST);
        }
        self.names.insert(path.to_owned(), item);
        Ok(())
    }

    pub fn create(&mut self, path: &Path) -> Outcome {
        self.saved.push(Vec::new());
        self.add(path, Item::File(self.saved.len() - 1))
    }

    pub fn link(&mut self, agent: usize, file: FileId, to: &Path) -> Outcome {
        self.find(to)?;
        self.publish((agent, file));
        self.add(to, Item::File(file))
    }

    pub fn remove(&mut self, path: &Path, folder: bool) -> Outcome {
        match self.find(path)?.ok_or(libc::ENOENT)? {
            Item::File(_) if folder => Err(libc::ENOTDIR),
            Item::Folder if !folder => Err(libc::EISDIR),
            _ if self.names.keys().any(|name| name.parent() == Some(path)) => Err(libc::ENOTEMPTY),
            _ => self.names.remove(path).map(drop).ok_or(libc::ENOENT),
        }
    }

    pub fn rename(&mut self, agent: usize, from: &Path, to: &Path) -> Outcome {
        let moved = self.find(from)?.ok_or(libc::ENOENT)?;
        let replaced = self.find(to)?;
        if let Item::File(file) = moved {
            self.publish((agent, file));
        }
        if from == to || moved != Item::Folder && replaced == Some(moved) {
            return Ok(());
        }
        let before = self.names.clone();
        if replaced.is_some() {
            self.remove(to, moved == Item::Folder)?;
        }
        if to.starts_with(from) {
            self.names = before;
            return Err(libc::EINVAL);
        }
        let renamed = |path: PathBuf| match path.strip_prefix(from) {
            Ok(rest) => to.iter().chain(rest).collect(),
            Err(_) => path,
        };
        let names = std::mem::take(&mut self.names);
        self.names = names.into_iter().map(|(path, item)| (renamed(path), item)).collect();
        Ok(())
    }

    pub fn open(&mut self, hold: Hold) {
        self.copies.entry(hold).or_default().handles += 1;
        self.refresh(hold);
    }

    pub fn refresh(&mut self, hold: Hold) {
        if let Some(copy) = self.copies.get_mut(&hold).filter(|copy| copy.changes.is_empty()) {
            copy.data = self.saved[hold.1].clone();
            copy.base_length = copy.data.len();
            copy.base_rewrites = *self.rewrites.entry(hold.1).or_default();
        }
    }

    pub fn content(&self, hold: Hold) -> &[u8] {
        &self.copies[&hold].data
    }

    pub fn change(&mut self, hold: Hold, change: Change) {
        let copy = self.copies.get_mut(&hold).unwrap();
        match change {
            Change::Write(offset, ref data) => {
                copy.data.resize(copy.data.len().max(offset + data.len()), 0);
                copy.data[offset..][..data.len()].copy_from_slice(data);
            }
            Change::Resize(to) => copy.data.resize(to, 0),
        }
        copy.changes.push(change);
    }

    pub fn append(&mut self, hold: Hold, data: &[u8]) {
        self.publish(hold);
        self.saved[hold.1].extend(data);
        self.refresh(hold);
    }

    pub fn replace(&mut self, file: FileId, content: Vec<u8>) {
        self.saved[file] = content;
        *self.rewrites.entry(file).or_default() += 1;
    }

    pub fn publish(&mut self, hold: Hold) {
        let Some(copy) = self.copies.get_mut(&hold).filter(|copy| !copy.changes.is_empty()) else {
            return;
        };
        let theirs = &self.saved[hold.1];
        let merged = match copy.base_rewrites == self.rewrites[&hold.1] {
            true => [&copy.data[..], &theirs[copy.base_length..]].concat(),
            false => copy.replayed_on(theirs),
        };
        copy.changes.clear();
        self.replace(hold.1, merged);
        self.refresh(hold);
    }

    pub fn close(&mut self, hold: Hold) {
        self.publish(hold);
        self.copies.entry(hold).and_modify(|copy| copy.handles -= 1);
        self.copies.retain(|_, copy| copy.handles > 0);
    }

    /// What was not published is gone.
    pub fn crash(&mut self) {
        self.copies.clear();
    }
}
