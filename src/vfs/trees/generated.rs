//! Read-only folders and files that ctxfs makes up, each identified by its path.

use std::ffi::OsStr;
use std::path::Path;
use std::sync::{Arc, LazyLock, OnceLock};
use std::time::SystemTime;

use bytes::Bytes;

use ctxfs_core::error::{Error, Result};
use ctxfs_core::node::{
    Attr, Cache, Entry, Kind, Node, NodeId, NodeRef, OpenMode, Opened, fingerprint,
};

static STARTED: LazyLock<SystemTime> = LazyLock::new(SystemTime::now);

/// What a [`Folder`] holds. It is asked anew each time, so it may change.
pub trait Contents: Send + Sync + 'static {
    fn entries(&self) -> Result<Vec<Entry>>;
    fn child(&self, name: &str) -> Result<Option<NodeRef>>;
}

pub struct Folder<C> {
    id: NodeId,
    contents: C,
}

pub fn folder(path: impl AsRef<Path>, contents: impl Contents) -> NodeRef {
    Arc::new(Folder { id: NodeId::of_folder(path.as_ref()), contents })
}

impl<C: Contents> Node for Folder<C> {
    fn id(&self) -> NodeId {
        self.id
    }

    fn attr(&self) -> Result<Attr> {
        Ok(Attr::read_only_folder(*STARTED))
    }

    fn lookup(&self, name: &OsStr) -> Result<NodeRef> {
        self.contents.child(name.to_str().ok_or(Error::not_found())?)?.ok_or(Error::not_found())
    }

    fn list(&self) -> Result<Vec<Entry>> {
        self.contents.entries()
    }
}

/// Fixed contents. Names that begin with a dot are unlisted.
pub type Layout = Vec<(&'static str, Kind, NodeRef)>;

impl Contents for Layout {
    fn entries(&self) -> Result<Vec<Entry>> {
        let listed = self.iter().filter(|(name, ..)| !name.starts_with('.'));
        Ok(listed.map(|(name, kind, _)| Entry::new(name, *kind)).collect())
    }

    fn child(&self, name: &str) -> Result<Option<NodeRef>> {
        Ok(self.iter().find(|child| child.0 == name).map(|child| child.2.clone()))
    }
}

/// A file that is rendered when first needed. When its subject changes, a new node replaces it.
pub struct Page<R> {
    id: NodeId,
    mode: u32,
    render: R,
    rendered: OnceLock<(Bytes, u64)>,
}

pub(crate) fn page<T: Into<Bytes>>(
    path: impl AsRef<Path>,
    mode: u32,
    render: impl Fn() -> T + Send + Sync + 'static,
) -> NodeRef {
    let id = NodeId::of(path.as_ref());
    let render = move || render().into();
    Arc::new(Page { id, mode, render, rendered: OnceLock::new() })
}

impl<R: Fn() -> Bytes> Page<R> {
    fn rendered(&self) -> &(Bytes, u64) {
        self.rendered.get_or_init(|| {
            let content = (self.render)();
            let stamp = fingerprint(&content);
            (content, stamp)
        })
    }
}

impl<R: Fn() -> Bytes + Send + Sync + 'static> Node for Page<R> {
    fn id(&self) -> NodeId {
        self.id
    }

    fn attr(&self) -> Result<Attr> {
        let (content, stamp) = self.rendered();
        Ok(Attr {
            mode: self.mode,
            stamp: *stamp,
            ..Attr::read_only_file(content.len() as u64, *STARTED)
        })
    }

    fn open(self: Arc<Self>, _mode: OpenMode) -> Result<Opened> {
        let (content, stamp) = self.rendered().clone();
        Ok(Opened::Cached { handle: Arc::new(content), stamp })
    }
}

/// A file that is rendered for every `stat` and `open`, and so always has its exact size.
pub struct LivePage<R> {
    id: NodeId,
    render: R,
}

pub(crate) fn live_page(
    path: impl AsRef<Path>,
    render: impl Fn() -> Result<String> + Send + Sync + 'static,
) -> NodeRef {
    telling_page(path, move |_| render())
}

/// The same, where `render` is told whether the text is about to be shown, or only measured.
pub(crate) fn telling_page(
    path: impl AsRef<Path>,
    render: impl Fn(bool) -> Result<String> + Send + Sync + 'static,
) -> NodeRef {
    Arc::new(LivePage { id: NodeId::of(path.as_ref()), render })
}

impl<R: Fn(bool) -> Result<String> + Send + Sync + 'static> Node for LivePage<R> {
    fn id(&self) -> NodeId {
        self.id
    }

    fn attr(&self) -> Result<Attr> {
        let size = (self.render)(false)?.len() as u64;
        Ok(Attr { cache: Cache::Never, ..Attr::read_only_file(size, *STARTED) })
    }

    fn open(self: Arc<Self>, _mode: OpenMode) -> Result<Opened> {
        Ok(Opened::Direct(Arc::new(Bytes::from((self.render)(true)?))))
    }
}
