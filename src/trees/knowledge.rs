//! `knowledge/<source>/`

use std::sync::Arc;

use super::generated::{Contents, folder};
use crate::error::Result;
use crate::node::{Entry, Kind, NodeRef};
use crate::sources::Registry;

pub fn root(sources: Arc<Registry>, agent: Arc<str>) -> NodeRef {
    folder("knowledge", Collections { sources, agent })
}

struct Collections {
    sources: Arc<Registry>,
    agent: Arc<str>,
}

impl Contents for Collections {
    fn entries(&self) -> Result<Vec<Entry>> {
        let mut names: Vec<_> = self.sources.all().iter().map(|slot| slot.name.clone()).collect();
        names.retain(|name| self.sources.documents(name, &self.agent).is_some());
        Ok(names.iter().map(|name| Entry::new(&**name, Kind::Folder)).collect())
    }

    fn child(&self, name: &str) -> Result<Option<NodeRef>> {
        Ok(self.sources.documents(name, &self.agent))
    }
}
