//! `memory/`: the agent's own space, with the ways into the others laid over its root.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::sync::Arc;

use super::generated::{Contents, folder};
use super::stored::{Overlay, Session};
use ctxfs_core::error::Result;
use ctxfs_core::node::{Entry, Kind, NodeRef};
use ctxfs_store::SpaceName;

/// The spaces that the config names, which exist whether or not they have been used.
pub type Declared = Arc<dyn Fn() -> Vec<SpaceName> + Send + Sync>;

pub fn root(session: &Arc<Session>, declared: Declared) -> Result<NodeRef> {
    let spaces = |name: &'static str, space: fn(Arc<str>) -> SpaceName| {
        let contents = Spaces { session: session.clone(), declared: declared.clone(), space };
        (OsStr::new(name), folder(format!("memory/{name}"), contents))
    };
    let versions = super::versions::root(session.store().clone(), session.agent().clone());
    let over = vec![
        spaces("shared", SpaceName::Shared),
        spaces("agents", SpaceName::Memory),
        (OsStr::new(".versions"), versions),
    ];
    let own = session.root_of(SpaceName::Memory(session.agent().clone()))?;
    Ok(Arc::new(Overlay::new(own, over)))
}

/// All the spaces of one kind, but for the agent's own.
struct Spaces {
    session: Arc<Session>,
    declared: Declared,
    space: fn(Arc<str>) -> SpaceName,
}

impl Spaces {
    fn names(&self) -> Result<BTreeSet<Arc<str>>> {
        let own = SpaceName::Memory(self.session.agent().clone());
        let used = self.session.store().spaces()?.into_iter().map(|space| space.name);
        let all = used.chain((self.declared)()).filter(|space| *space != own);
        Ok(all
            .filter(|space| (self.space)(space.owner().clone()) == *space)
            .map(|space| space.owner().clone())
            .collect())
    }
}

impl Contents for Spaces {
    fn entries(&self) -> Result<Vec<Entry>> {
        Ok(self.names()?.iter().map(|name| Entry::new(&**name, Kind::Folder)).collect())
    }

    fn child(&self, name: &str) -> Result<Option<NodeRef>> {
        let Some(name) = self.names()?.take(name) else { return Ok(None) };
        Ok(Some(self.session.root_of((self.space)(name))?))
    }
}
