//! The folders and files of one agent's [`Shelf`].

use std::ffi::OsStr;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;

use super::index::{Found, join};
use super::path::README;
use super::shelf::Shelf;
use crate::error::{Error, Result};
use crate::node::{Attr, Cache, Entry, Kind, Node, NodeId, NodeRef, OpenMode, Opened};

pub fn root(shelf: Arc<Shelf>, timeout: Duration) -> NodeRef {
    Arc::new(Folder { shelf, timeout, path: String::new() })
}

struct Folder {
    timeout: Duration,
    shelf: Arc<Shelf>,
    path: String,
}

impl Node for Folder {
    fn id(&self) -> NodeId {
        NodeId::of((self.shelf.home(), &self.path, Kind::Folder))
    }

    fn attr(&self) -> Result<Attr> {
        Ok(Attr::read_only_folder(self.shelf.made))
    }

    fn lookup(&self, name: &OsStr) -> Result<NodeRef> {
        let name = name.to_str().ok_or(Error::not_found())?;
        let (shelf, timeout, path) = (self.shelf.clone(), self.timeout, join(&self.path, name));
        if path == README {
            return Ok(Arc::new(Readme(shelf)));
        }
        Ok(match shelf.find(&self.path, name).ok_or(Error::not_found())? {
            Found::Folder => Arc::new(Folder { shelf, timeout, path }),
            Found::Listed(uri) => Arc::new(File { shelf, timeout, path, uri, is_listed: true }),
            Found::Unlisted(uri) => Arc::new(File { shelf, timeout, path, uri, is_listed: false }),
        })
    }

    fn list(&self) -> Result<Vec<Entry>> {
        let readme = self.path.is_empty().then(|| Entry::new(README, Kind::File));
        let entries = self.shelf.entries(&self.path).into_iter();
        Ok(readme.into_iter().chain(entries.map(|(name, kind)| Entry::new(name, kind))).collect())
    }
}

struct Readme(Arc<Shelf>);

impl Node for Readme {
    fn id(&self) -> NodeId {
        NodeId::of((self.0.home(), README))
    }

    fn attr(&self) -> Result<Attr> {
        Ok(Attr::read_only_file(self.0.index().readme.len() as u64, self.0.made))
    }

    fn open(self: Arc<Self>, _mode: OpenMode) -> Result<Opened> {
        Ok(Opened::Direct(Arc::new(Bytes::from(self.0.index().readme.clone()))))
    }
}

struct File {
    timeout: Duration,
    shelf: Arc<Shelf>,
    path: String,
    uri: String,
    is_listed: bool,
}

impl Node for File {
    fn id(&self) -> NodeId {
        NodeId::of((self.shelf.home(), &self.path))
    }

    fn attr(&self) -> Result<Attr> {
        let (size, modified) = self.shelf.last_seen(&self.uri);
        Ok(Attr { cache: Cache::Never, ..Attr::read_only_file(size, modified) })
    }

    fn open(self: Arc<Self>, _mode: OpenMode) -> Result<Opened> {
        Ok(Opened::Fetched(Box::pin(async move {
            if self.is_listed {
                self.shelf.read_listed(&self.uri, self.timeout).await
            } else {
                self.shelf.read(&self.uri, self.timeout).await
            }
        })))
    }
}
