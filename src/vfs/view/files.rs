//! The file operations of a view.

use std::ffi::OsStr;
use std::path::{Component, Path};
use std::sync::Arc;

use bytes::Bytes;

use super::grants::unless_absent;
use super::{Miss, View, channel};
use crate::shares::FileKind;
use ctxfs_core::blocking;
use ctxfs_core::error::{Error, Result};
use ctxfs_core::node::{
    Attr, AttrChange, Entry, Kind, MAX_NAME_BYTES, NewNode, NodeRef, OpenMode, Opened, RenameMode,
    reading,
};
use ctxfs_core::policy::Access;
use ctxfs_core::record::{Denied, Record, RecordPath};
use ctxfs_core::share::Claim;
use ctxfs_sources::folder::has_twin;

/// A mirrored document is held in memory while it is inspected and read.
pub(super) const MAX_INSPECTED_BYTES: u64 = 64 << 20;

pub(super) const MAX_SYMLINKS: usize = 40;

/// A node, and the path from the mount's root by which it was reached.
#[derive(Clone)]
pub struct PathNode {
    pub path: Arc<Path>,
    pub node: NodeRef,
}

impl PathNode {
    fn child_path(&self, name: &OsStr) -> Result<Arc<Path>> {
        if name.len() > MAX_NAME_BYTES {
            return Err(Error::plain(libc::ENAMETOOLONG));
        }
        Ok(self.path.join(name).into())
    }
}

impl View {
    pub fn root(&self) -> PathNode {
        PathNode { path: Path::new("").into(), node: self.root.clone() }
    }

    pub fn lookup(&self, folder: &PathNode, name: &OsStr) -> Result<PathNode> {
        let path = folder.child_path(name)?;
        let access =
            self.admit(&path).inspect_err(|error| self.errors.add_failure("use", &path, error))?;
        let node = match folder.node.lookup(name) {
            found if access == Access::OnTheWay => {
                unless_absent(&path, found)?.ok_or(Error::not_found())
            }
            found => found,
        };
        match node.map(|node| PathNode { path, node }) {
            Ok(place) if self.names_the_hidden(&place) => Err(Error::not_found()),
            Ok(place) if self.hides_version(folder, || Some(place.node.attr().ok()?.kind)) => {
                Err(Error::not_found())
            }
            Ok(place) if access != Access::OnTheWay || self.leads_anywhere(&place)? => Ok(place),
            Err(error) => Err(error),
            Ok(_) => Err(Error::not_found()),
        }
    }

    /// A lookup that the agent asked for, so that a failure is a miss.
    pub fn seek_in(&self, folder: &PathNode, name: &OsStr) -> Result<PathNode> {
        self.lookup(folder, name).inspect_err(|error| {
            if error.is_not_found() {
                self.recorder.note_miss(Miss::Path(folder.path.join(name)));
            }
        })
    }

    /// Walks a path of plain names from the root. It follows no symlink.
    pub fn resolve(&self, path: &Path) -> Result<PathNode> {
        path.iter().try_fold(self.root(), |folder, name| self.lookup(&folder, name))
    }

    /// Finds a path that a user gave, absolute or relative to the root, as the kernel would.
    pub fn find(&self, path: &Path) -> Result<PathNode> {
        self.walk(path, Self::lookup)
    }

    /// The same, where a failure is a miss.
    pub fn seek(&self, path: &Path) -> Result<PathNode> {
        self.walk(path, Self::seek_in)
    }

    fn walk(
        &self,
        path: &Path,
        step: fn(&Self, &PathNode, &OsStr) -> Result<PathNode>,
    ) -> Result<PathNode> {
        let mut place = self.root();
        let mut rest = self.relative(path)?.to_owned();
        let mut links = 0;
        loop {
            let mut components = rest.components();
            let Some(next) = components.next() else { return Ok(place) };
            let mut remaining = components.as_path().to_owned();
            match next {
                Component::Normal(name) => {
                    let child = step(self, &place, name)?;
                    if self.attr(&child)?.kind != Kind::Symlink {
                        place = child;
                    } else if links == MAX_SYMLINKS {
                        return Err(Error::plain(libc::ELOOP));
                    } else {
                        let target = self.read_link(&child)?;
                        place = if target.is_absolute() { self.root() } else { place };
                        remaining = self.relative(&target)?.join(remaining);
                        links += 1;
                    }
                }
                Component::ParentDir => {
                    place = self.resolve(place.path.parent().ok_or_else(|| self.outside())?)?
                }
                _ => {}
            }
            rest = remaining;
        }
    }

    /// Takes the view's own path off the front of an absolute one.
    pub fn relative<'a>(&self, path: &'a Path) -> Result<&'a Path> {
        if path.is_relative() {
            Ok(path)
        } else {
            path.strip_prefix(&self.path).map_err(|_| self.outside())
        }
    }

    fn outside(&self) -> Error {
        Error::invalid(format!(
            "it leads outside {}; give a path such as memory/facts",
            self.path.display()
        ))
    }

    pub fn attr(&self, place: &PathNode) -> Result<Attr> {
        let access = self.admit(&place.path)?;
        let mut attr = place.node.attr()?;
        if access != Access::Write && attr.kind != Kind::Symlink {
            attr.mode &= !0o222;
            if attr.kind == Kind::Folder {
                // These would count what is hidden.
                attr.links = 1;
                attr.size = 0;
            }
        }
        Ok(attr)
    }

    pub fn list(&self, folder: &PathNode) -> Result<Vec<Entry>> {
        self.admit(&folder.path)?;
        let mut shown = Vec::new();
        for entry in folder.node.list()? {
            if self.shows(folder, &entry)? {
                shown.push(entry);
            }
        }
        Ok(shown)
    }

    pub fn is_writable(&self, place: &PathNode) -> bool {
        self.check_writable(&place.path).is_ok()
    }

    /// Hold it for as long as the file is open.
    pub fn claim_to_open(&self, place: &PathNode) -> Result<Claim> {
        let kind = match &place.path {
            path if path.starts_with("knowledge") => FileKind::Document,
            path if channel::is_call(path) => FileKind::Call,
            _ => FileKind::Other,
        };
        self.attempt("open", &place.path, || self.shares.open(kind))
    }

    pub fn open(&self, place: &PathNode, mode: OpenMode) -> Result<Opened> {
        let opened = self.attempt("open", &place.path, || {
            if mode.changes() {
                self.check_writable(&place.path)?;
            } else {
                self.admit(&place.path)?;
            }
            if mode.read {
                self.recorder.check_read(&place.path)?;
                self.guard_read(place)?;
            }
            place.node.clone().open(mode)
        })?;
        let opened = if mode.read { self.observe(place, mode, opened)? } else { opened };
        if has_twin(&*place.node) {
            *self.last_document.lock() = Some(place.clone());
        }
        let opened = match opened {
            Opened::Cached { handle, .. }
                if self.needs_inspection(&place.path) && self.is_mirrored(&place.path) =>
            {
                let size = place.node.attr()?.size;
                Opened::Fetched(Box::pin(blocking::run(move || match size {
                    ..=MAX_INSPECTED_BYTES => handle.read(0, size as usize),
                    _ => Err(Error::denied("it is too large to be inspected")),
                })))
            }
            opened => opened,
        };
        Ok(match opened {
            Opened::Fetched(content) if self.needs_inspection(&place.path) => {
                let inspector = self.inspector.clone();
                let path = place.path.clone();
                Opened::Fetched(Box::pin(async move {
                    inspector.inspect_document(&path, content.await).await
                }))
            }
            opened => opened,
        })
    }

    pub(super) fn is_mirrored(&self, path: &Path) -> bool {
        let source =
            path.strip_prefix("knowledge").ok().and_then(|it| it.iter().next()).unwrap_or_default();
        self.services
            .sources
            .all()
            .iter()
            .any(|it| source == &*it.name && it.capabilities.is_mirror())
    }

    /// A source that has gone meanwhile has declared no exemption.
    fn needs_inspection(&self, path: &Path) -> bool {
        let source = path.iter().nth(1).unwrap_or_default();
        let slots = self.services.sources.all();
        let slot = slots.iter().find(|slot| source == &*slot.name);
        self.inspector.is_configured()
            && slot.is_none_or(|slot| slot.capabilities.needs_document_inspection())
    }

    /// Up to `limit` bytes of a local file, for the daemon's own use. It is not recorded as a read.
    pub fn read_start(&self, place: &PathNode, limit: usize) -> Result<Bytes> {
        self.admit(&place.path)?;
        reading(place.node.clone(), |file| file.read(0, limit))
    }

    pub fn set_attr(&self, place: &PathNode, change: AttrChange) -> Result<()> {
        self.attempt("change", &place.path, || {
            self.check_writable(&place.path)?;
            place.node.set_attr(change)
        })
    }

    pub fn make(&self, folder: &PathNode, name: &OsStr, new: NewNode) -> Result<PathNode> {
        let path = folder.child_path(name)?;
        self.recorder.retract_miss(&path);
        let node = self.attempt("create", &path, || {
            self.check_nameable(folder, &path)?;
            folder.node.make(name, new)
        })?;
        Ok(PathNode { path, node })
    }

    pub fn link(&self, folder: &PathNode, name: &OsStr, existing: &PathNode) -> Result<PathNode> {
        let path = folder.child_path(name)?;
        self.recorder.retract_miss(&path);
        self.attempt("link", &path, || {
            self.check_nameable(folder, &path)?;
            // A second name must not make a file writable that was not.
            self.check_writable(&existing.path).map_err(|_| Error::plain(libc::EXDEV))?;
            self.observe_new_name(&existing.path, &path);
            folder.node.link(name, &*existing.node)
        })?;
        Ok(PathNode { path, node: existing.node.clone() })
    }

    /// `rmdir` if `is_folder` is set, and otherwise `unlink`.
    pub fn remove(&self, folder: &PathNode, name: &OsStr, is_folder: bool) -> Result<()> {
        let path = folder.child_path(name)?;
        self.attempt("remove", &path, || {
            self.check_removable(folder, &path)?;
            folder.node.remove(name, is_folder)
        })
    }

    pub fn rename(
        &self,
        from: (&PathNode, &OsStr),
        to: (&PathNode, &OsStr),
        mode: RenameMode,
    ) -> Result<()> {
        let old = from.0.child_path(from.1)?;
        let new = to.0.child_path(to.1)?;
        self.recorder.retract_miss(&new);
        self.attempt("rename", &old, || {
            self.check_removable(from.0, &old)?;
            self.check_nameable(to.0, &new)?;
            if mode == RenameMode::Exchange {
                self.check_nameable(from.0, &old)?;
                self.check_movable(to, &new)?;
            }
            self.check_movable(from, &old)?;
            self.observe_rename(from, &new)?;
            if mode == RenameMode::Exchange {
                self.observe_rename(to, &old)?;
            }
            from.0.node.rename(from.1, &*to.0.node, to.1, mode)
        })
    }

    pub(super) fn attempt<T>(
        &self,
        verb: &str,
        path: &Path,
        work: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        work().inspect_err(|error| self.note_failure(verb, path, error))
    }

    /// Logs an error that has words of its own. A refusal also goes into the history.
    pub fn note_failure(&self, verb: &str, path: &Path, error: &Error) {
        self.errors.add_failure(verb, path, error);
        if error.is_explained() && error.errno == libc::EACCES && !path.starts_with("pad") {
            let denied = Denied::File {
                path: RecordPath::new(path),
                operation: verb.to_owned(),
                reason: error.to_string(),
            };
            if let Err(error) = self.recorder.record(Record::Denied(denied)) {
                tracing::warn!("cannot record a refusal: {error}");
            }
        }
    }

    fn check_movable(&self, (folder, name): (&PathNode, &OsStr), path: &Path) -> Result<()> {
        if self.policy().pins(path) && folder.node.lookup(name)?.attr()?.kind == Kind::Folder {
            return Err(Error::denied("this agent may not move that folder; copy it instead"));
        }
        Ok(())
    }
}
