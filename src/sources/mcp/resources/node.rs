//! The folders and files of one agent's [`Reader`].

use std::ffi::OsStr;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;

use super::index::{Found, join};
use super::path::README;
use super::reader::Reader;
use ctxfs_core::error::{Error, Result};
use ctxfs_core::node::{Attr, Cache, Entry, Kind, Node, NodeId, NodeRef, OpenMode, Opened};

pub fn root(reader: Arc<Reader>, timeout: Duration) -> NodeRef {
    Arc::new(Folder { reader, timeout, path: String::new() })
}

struct Folder {
    timeout: Duration,
    reader: Arc<Reader>,
    path: String,
}

impl Node for Folder {
    fn id(&self) -> NodeId {
        NodeId::of((self.reader.home(), &self.path, Kind::Folder))
    }

    fn attr(&self) -> Result<Attr> {
        Ok(Attr::read_only_folder(self.reader.made))
    }

    fn lookup(&self, name: &OsStr) -> Result<NodeRef> {
        let name = name.to_str().ok_or(Error::not_found())?;
        let reader = self.reader.clone();
        let timeout = self.timeout;
        let path = join(&self.path, name);
        if path == README {
            return Ok(Arc::new(Readme(reader)));
        }
        Ok(match reader.find(&self.path, name).ok_or(Error::not_found())? {
            Found::Folder => Arc::new(Folder { reader, timeout, path }),
            Found::Listed(uri) => Arc::new(File { reader, timeout, path, uri, is_listed: true }),
            Found::Unlisted(uri) => Arc::new(File { reader, timeout, path, uri, is_listed: false }),
        })
    }

    fn list(&self) -> Result<Vec<Entry>> {
        let readme = self.path.is_empty().then(|| Entry::new(README, Kind::File));
        let entries = self.reader.entries(&self.path).into_iter();
        Ok(readme.into_iter().chain(entries.map(|(name, kind)| Entry::new(name, kind))).collect())
    }
}

struct Readme(Arc<Reader>);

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
    reader: Arc<Reader>,
    path: String,
    uri: String,
    is_listed: bool,
}

impl Node for File {
    fn id(&self) -> NodeId {
        NodeId::of((self.reader.home(), &self.path))
    }

    fn attr(&self) -> Result<Attr> {
        let (size, modified) = self.reader.last_seen(&self.uri);
        Ok(Attr { cache: Cache::Never, ..Attr::read_only_file(size, modified) })
    }

    fn open(self: Arc<Self>, _mode: OpenMode) -> Result<Opened> {
        Ok(Opened::Fetched(Box::pin(async move {
            if self.is_listed {
                self.reader.read_listed(&self.uri, self.timeout).await
            } else {
                self.reader.read(&self.uri, self.timeout).await
            }
        })))
    }
}
