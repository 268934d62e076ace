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
    dirty: bool,
    handles: usize,
}

#[derive(Default)]
pub struct Model {
    pub names: BTreeMap<PathBuf, Item>,
    pub saved: Vec<Vec<u8>>,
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
        let (moved, replaced) = (self.find(from)?.ok_or(libc::ENOENT)?, self.find(to)?);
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
        if let Some(copy) = self.copies.get_mut(&hold).filter(|copy| !copy.dirty) {
            copy.data = self.saved[hold.1].clone();
        }
    }

    pub fn content(&self, hold: Hold) -> &[u8] {
        &self.copies[&hold].data
    }

    pub fn change(&mut self, hold: Hold) -> &mut Vec<u8> {
        let copy = self.copies.get_mut(&hold).unwrap();
        copy.dirty = true;
        &mut copy.data
    }

    pub fn publish(&mut self, hold: Hold) {
        if let Some(copy) = self.copies.get_mut(&hold).filter(|copy| copy.dirty) {
            (self.saved[hold.1], copy.dirty) = (copy.data.clone(), false);
        }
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
