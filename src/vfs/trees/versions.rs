//! `memory/.versions`: a folder for every path that memory has held, with a file for each version.
//!
//! Nothing announces changes here, so the kernel caches none of it.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use bytes::Bytes;

use ctxfs_core::error::{Error, Result};
use ctxfs_core::marks::Marks;
use ctxfs_core::node::{Attr, Cache, Entry, Handle, Kind, Node, NodeId, NodeRef, OpenMode, Opened};
use ctxfs_store::{Pin, Revision, Space, Store, Version};

pub const FOLDER: &str = "memory/.versions";

pub fn root(store: Arc<Store>, agent: Arc<str>) -> NodeRef {
    Arc::new(VersionsFolder { store, agent, path: "memory".into() })
}

/// The past of one path of the view.
struct VersionsFolder {
    store: Arc<Store>,
    agent: Arc<str>,
    path: PathBuf,
}

impl VersionsFolder {
    fn place(&self) -> Result<Option<(Space, PathBuf)>> {
        self.store.locate(&self.agent, &self.path)
    }

    /// The names here that are spaces, or lead to some.
    fn ways_to_spaces(&self) -> Result<Vec<Entry>> {
        let ways = self.store.spaces()?.into_iter().filter_map(|space| {
            let path = space.name.path_for(&self.agent);
            Some(Entry::new(path.strip_prefix(&self.path).ok()?.iter().next()?, Kind::Folder))
        });
        Ok(ways.collect())
    }

    fn version(&self, name: &OsStr) -> Result<Option<Version>> {
        let number = name.to_str().and_then(|name| name.parse::<u64>().ok());
        let number = number.filter(|number| *name == *number.to_string());
        let Some(((space, path), number)) = self.place()?.zip(number) else { return Ok(None) };
        Ok(self.store.version(&space, &path, number)?.filter(has_content))
    }
}

fn has_content(version: &Version) -> bool {
    version.kind != Kind::Folder
}

impl Node for VersionsFolder {
    fn id(&self) -> NodeId {
        NodeId::of((FOLDER, &self.path))
    }

    fn attr(&self) -> Result<Attr> {
        Ok(Attr { cache: Cache::Never, ..Attr::read_only_folder(SystemTime::now()) })
    }

    fn lookup(&self, name: &OsStr) -> Result<NodeRef> {
        let store = self.store.clone();
        let path = self.path.join(name);
        if let Some(version) = self.version(name)? {
            return Ok(file_of(store, self.agent.clone(), &path, version));
        }
        let child = Self { store, agent: self.agent.clone(), path };
        let exists = match child.place()? {
            Some((space, path)) => {
                path == Path::new("") || self.store.has_versions(&space, &path)?
            }
            None => !child.ways_to_spaces()?.is_empty(),
        };
        if exists { Ok(Arc::new(child)) } else { Err(Error::not_found()) }
    }

    fn list(&self) -> Result<Vec<Entry>> {
        let mut entries = self.ways_to_spaces()?;
        if let Some((space, path)) = self.place()? {
            let versions = self.store.versions(&space, &path)?.into_iter().filter(has_content);
            entries
                .extend(versions.map(|version| Entry::new(version.number.to_string(), Kind::File)));
            let names = self.store.versioned_names(&space, &path)?;
            entries.extend(
                names
                    .into_iter()
                    .map(|(name, marks)| Entry { marks, ..Entry::new(name, Kind::Folder) }),
            );
        }
        // As in `lookup`, a version wins over a name that is the same number.
        entries.sort_by(|a, b| a.name.cmp(&b.name));
        entries.dedup_by(|a, b| a.name == b.name);
        Ok(entries)
    }
}

/// One version. That of a symlink is a plain file holding its target, and so leads nowhere.
struct VersionFile {
    id: NodeId,
    store: Arc<Store>,
    agent: Arc<str>,
    version: Version,
}

pub fn file_of(store: Arc<Store>, agent: Arc<str>, path: &Path, version: Version) -> NodeRef {
    let id = NodeId::of((FOLDER, path, version.content.inode, version.content.number));
    Arc::new(VersionFile { id, store, agent, version })
}

impl Node for VersionFile {
    fn id(&self) -> NodeId {
        self.id
    }

    fn attr(&self) -> Result<Attr> {
        let Version { content, saved, .. } = self.version;
        Ok(Attr { cache: Cache::Never, ..Attr::read_only_file(content.size, saved) })
    }

    fn marks(&self) -> Result<Marks> {
        Ok(self.version.marks.content)
    }

    fn open(self: Arc<Self>, _mode: OpenMode) -> Result<Opened> {
        let store = self.store.clone();
        let content = self.version.content;
        let handle: Arc<dyn Handle> = match self.version.kind {
            Kind::Symlink => Arc::new(Bytes::from(
                store.symlink_target(content.inode)?.into_os_string().into_vec(),
            )),
            _ => {
                Arc::new(Reader { _pin: store.pin_version(&self.agent, content)?, store, content })
            }
        };
        Ok(Opened::Cached { handle, stamp: 0 })
    }
}

struct Reader {
    store: Arc<Store>,
    content: Revision,
    _pin: Pin,
}

impl Handle for Reader {
    fn read(&self, offset: u64, length: usize) -> Result<Bytes> {
        let mut buffer =
            vec![0; self.content.size.saturating_sub(offset).min(length as u64) as usize];
        self.store.read(self.content, offset, &mut buffer)?;
        Ok(buffer.into())
    }
}
