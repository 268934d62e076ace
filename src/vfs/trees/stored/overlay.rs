//! A stored folder with a few names that lead elsewhere and cannot be changed.

use std::any::Any;
use std::ffi::OsStr;
use std::sync::Arc;

use super::Stored;
use ctxfs_core::error::{Error, Result};
use ctxfs_core::node::{Attr, AttrChange, Entry, Kind, NewNode, Node, NodeId, NodeRef, RenameMode};

pub struct Overlay {
    under: Arc<Stored>,
    /// Folders. Names that begin with a dot are unlisted.
    over: Vec<(&'static OsStr, NodeRef)>,
}

impl Overlay {
    pub fn new(under: Arc<Stored>, over: Vec<(&'static OsStr, NodeRef)>) -> Self {
        Self { under, over }
    }

    pub(super) fn under(&self) -> &Stored {
        &self.under
    }

    fn covering(&self, name: &OsStr) -> Option<&NodeRef> {
        self.over.iter().find(|(covered, _)| *covered == name).map(|(_, node)| node)
    }

    fn check_free(&self, name: &OsStr) -> Result<()> {
        match self.covering(name) {
            Some(_) => Err(Error::denied(format!(
                "the name `{}` is reserved here; choose another",
                name.display()
            ))),
            None => Ok(()),
        }
    }

    /// Refuses `name` if `folder` is an overlay that covers it.
    pub(super) fn check_target(folder: &dyn Node, name: &OsStr) -> Result<()> {
        (folder as &dyn Any)
            .downcast_ref::<Self>()
            .map_or(Ok(()), |overlay| overlay.check_free(name))
    }
}

impl Node for Overlay {
    fn id(&self) -> NodeId {
        self.under.id()
    }

    fn attr(&self) -> Result<Attr> {
        Ok(Attr { links: 1, ..self.under.attr()? })
    }

    fn lookup(&self, name: &OsStr) -> Result<NodeRef> {
        self.covering(name).map_or_else(|| self.under.lookup(name), |node| Ok(node.clone()))
    }

    fn list(&self) -> Result<Vec<Entry>> {
        let mut entries = self.under.list()?;
        entries.retain(|entry| self.covering(&entry.name).is_none());
        let listed =
            self.over.iter().filter(|(name, _)| !name.as_encoded_bytes().starts_with(b"."));
        entries.extend(listed.map(|(name, _)| Entry::new(name, Kind::Folder)));
        Ok(entries)
    }

    fn set_attr(&self, change: AttrChange) -> Result<()> {
        self.under.set_attr(change)
    }

    fn make(&self, name: &OsStr, new: NewNode) -> Result<NodeRef> {
        self.check_free(name)?;
        self.under.make(name, new)
    }

    fn link(&self, name: &OsStr, existing: &dyn Node) -> Result<()> {
        self.check_free(name)?;
        self.under.link(name, existing)
    }

    fn remove(&self, name: &OsStr, folder: bool) -> Result<()> {
        self.check_free(name)?;
        self.under.remove(name, folder)
    }

    fn rename(
        &self,
        name: &OsStr,
        to: &dyn Node,
        new_name: &OsStr,
        mode: RenameMode,
    ) -> Result<()> {
        self.check_free(name)?;
        self.under.rename(name, to, new_name, mode)
    }

    fn sync(&self) -> Result<()> {
        self.under.sync()
    }
}
