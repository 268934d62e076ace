//! `knowledge/<source>/`

use std::sync::{Arc, Weak};

use super::generated::{Contents, folder};
use super::resources;
use super::tools::Toolbox;
use crate::call::Caller;
use ctxfs_core::error::Result;
use ctxfs_core::node::{Entry, Kind, NodeRef};
use ctxfs_sources::Registry;

pub fn root(sources: Arc<Registry>, toolbox: Arc<Toolbox>, caller: Weak<dyn Caller>) -> NodeRef {
    folder("knowledge", Collections { sources, toolbox, caller })
}

struct Collections {
    sources: Arc<Registry>,
    toolbox: Arc<Toolbox>,
    caller: Weak<dyn Caller>,
}

impl Collections {
    fn collection(&self, name: &str) -> Option<NodeRef> {
        let documents = self.sources.documents(name, self.caller.upgrade()?.agent());
        documents.or_else(|| resources::root(&self.toolbox, &self.caller, name))
    }
}

impl Contents for Collections {
    fn entries(&self) -> Result<Vec<Entry>> {
        let mut names: Vec<_> = self.sources.all().iter().map(|slot| slot.name.clone()).collect();
        names.retain(|name| self.collection(name).is_some());
        Ok(names.iter().map(|name| Entry::new(&**name, Kind::Folder)).collect())
    }

    fn child(&self, name: &str) -> Result<Option<NodeRef>> {
        Ok(self.collection(name))
    }
}
