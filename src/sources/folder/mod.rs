//! A folder of the host, served as read-only documents.

mod links;
mod node;
mod place;
mod root;
#[cfg(test)]
mod tests;
mod watcher;
mod watches;

use std::sync::Arc;

use self::node::Document;
use self::place::Place;
use self::root::Root;
use self::watcher::Watcher;
use self::watches::Watches;
use super::{Host, Source};
use crate::config::FolderSettings;
use crate::error::{Context, Result};
use crate::node::NodeRef;

struct Folder {
    top: Arc<Place>,
    node: NodeRef,
    /// Ends its thread when the source is dropped.
    _watcher: Option<Watcher>,
}

pub fn load(name: &str, settings: &FolderSettings, host: &Host) -> Result<Arc<dyn Source>> {
    let serving = || format!("cannot serve `dir` {}", settings.dir.display());
    let top =
        Root::find(name, &settings.dir, &host.data_dir).and_then(Place::top).context(serving)?;
    let watches = Arc::new(Watches::default());
    let watcher = Watcher::start(&top, &watches, &host.feed)
        .inspect_err(|why| tracing::warn!("knowledge/{name} is not watched, so is slower: {why}"))
        .ok();
    let node = Document::new(top.probe().context(serving)?, watches);
    Ok(Arc::new(Folder { top, node, _watcher: watcher }))
}

impl Source for Folder {
    fn documents(&self, _agent: &Arc<str>) -> Option<NodeRef> {
        Some(self.node.clone())
    }

    fn fault(&self) -> Option<String> {
        let is_there = self.top.probe().is_ok_and(|found| found.stat.st_nlink > 0);
        (!is_there).then(|| format!("{} is gone or unreadable", self.top.root.path.display()))
    }
}
